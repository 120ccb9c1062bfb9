// The result list: search results, or the newest entries if the query is empty.

import { api } from "rickhouse/api.js";
import {
  renderByline,
  renderEntryLink,
  renderFileLocation,
  renderLifecycleBadges,
  renderScoreRing,
  renderTagLinks,
} from "rickhouse/components.js";
import { MAX_PAGE_SIZE, MAX_RESULTS, RANKING } from "rickhouse/config.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { renderActionButton, renderEmptyState } from "rickhouse/feedback.js";
import { renderResultMarkers } from "rickhouse/markers.js";
import { getRelationLabel } from "rickhouse/relations.js";
import { canWrite } from "rickhouse/status.js";
import {
  formatCount,
  formatTitle,
  getFirstLine,
  hasExplicitTitle,
  stripTitleLine,
  toPlainText,
  toPreviewText,
} from "rickhouse/text.js";

const PAGE_SIZE = 20;
const WORD = /[\p{L}\p{M}\p{N}_]{3,}/gu;
// Like keyword search, this collator treats "Łódź" and "Lodz" as equal.
const BASE_LETTER_COLLATOR = new Intl.Collator("en", { sensitivity: "base" });
const STOP_WORDS = new Set(
  "the and are but can did does for from has have how not our that this was were what when where who why with".split(
    " ",
  ),
);

/**
 * A search with a higher limit may rank a new entry above those shown, so each page appends only its new entries.
 * A `count` of several pages repeats the search for each, which reproduces that order.
 */
export async function renderSearchResults(query, filters, signal, count) {
  const resultsById = new Map();
  let limit = 0;
  let reply;

  async function fetchNextPage() {
    const nextLimit = Math.min(limit + PAGE_SIZE, MAX_RESULTS);
    reply = await api.searchEntries({ ...filters, query, limit: nextLimit, ranking: RANKING }, signal);
    limit = nextLimit;
    const newResults = reply.results.filter(({ entry }) => !resultsById.has(entry.id));
    for (const result of newResults.slice(0, limit - resultsById.size)) resultsById.set(result.entry.id, result);
  }

  async function fetchRows(requestedCount) {
    while (limit < Math.min(requestedCount, MAX_RESULTS)) await fetchNextPage();
    const rows = [...resultsById.values()].map((result) =>
      renderResultRow(result, query, resultsById.get(result.parent_id)?.entry),
    );
    return { rows, hasMore: reply.results.length === limit && limit < MAX_RESULTS };
  }

  const content = await renderPagedList("results", fetchRows, roundUpToPageSize(count));
  const rendered = content
    ? { summary: `Best matches for “${query}”`, content }
    : await renderNoResults(filters, signal);
  return prependNotice(rendered, reply.message);
}

const roundUpToPageSize = (count) => Math.ceil((count || 1) / PAGE_SIZE) * PAGE_SIZE;

export async function renderRecentEntries({ expand_graph: _, expand_hops: __, ...filters }, signal, count) {
  let total = 0;
  let message;
  const content = await renderPagedList(
    "results",
    async (limit) => {
      const pages = await fetchPages(limit, MAX_PAGE_SIZE, (page) => api.listEntries({ ...filters, ...page }, signal));
      const entries = new Map(pages.flatMap((page) => page.entries).map((entry) => [entry.id, entry]));
      ({ total_count: total, message } = pages[0]);
      return { rows: [...entries.values()].map((entry) => renderResultRow({ entry }, "")), hasMore: limit < total };
    },
    roundUpToPageSize(count),
  );
  const rendered = content
    ? { summary: `${formatCount(total, "entry", "entries")}, newest first`, content }
    : await renderNoResults(filters, signal);
  return prependNotice(rendered, message);
}

function prependNotice({ content, ...rendered }, message) {
  return { ...rendered, content: [message && createElement("p", { class: "notice" }, message), content] };
}

export function fetchPages(count, pageSize, fetchPage) {
  return Promise.all(
    Array.from({ length: Math.ceil(count / pageSize) }, (_, index) =>
      fetchPage({ offset: index * pageSize, limit: Math.min(pageSize, count - index * pageSize) }),
    ),
  );
}

/**
 * Returns null if there are no rows. "Show more" refetches from offset 0, so a concurrent write cannot duplicate or
 * skip a row.
 */
export async function renderPagedList(className, fetchRows, count = PAGE_SIZE) {
  const list = createElement("ol", { class: className });
  const moreButton = renderActionButton("Show more", { class: "more" }, async () => {
    const shownCount = list.children.length;
    (await showRows(count + PAGE_SIZE))[shownCount]?.querySelector("a, button")?.focus();
  });

  async function showRows(requestedCount) {
    const { rows, hasMore } = await fetchRows(requestedCount);
    replaceChildren(list, rows);
    [count, moreButton.hidden] = [requestedCount, !hasMore];
    return rows;
  }

  return (await showRows(count)).length ? [list, moreButton] : null;
}

/** The result has `isStoreEmpty` if no filter is set. */
async function renderNoResults({ expand_graph: _, expand_hops: __, include_archived: ___, ...filters }, signal) {
  const summary = "No entries";
  if (Object.keys(filters).length) {
    const content = renderEmptyState("Nothing passes these filters", "Clear one of them, or include archived entries.");
    return { summary, content };
  }
  const { total_count: storedCount } = await api.listEntries({ include_archived: true, limit: 1 }, signal);
  const content = storedCount
    ? renderEmptyState(
        "No current entries",
        "Archived and expired entries are hidden.",
        createElement("a", { class: "button", href: "#/?include_archived=true" }, "Show them"),
      )
    : renderEmptyState(
        "Nothing is stored yet",
        ["Bring in your notes with ", createElement("code", {}, "rickhouse import DIRECTORY"), "."],
        canWrite() && createElement("a", { class: "button primary", href: "#/new" }, "Write the first entry"),
      );
  return { summary, content, isStoreEmpty: true };
}

function describeHop(parentEntry, relationType, direction) {
  const parent = parentEntry ? `“${formatTitle(parentEntry)}”` : "a match";
  const predicate = getRelationLabel(relationType, direction === "outgoing").replace(/^(\w+ed )/, "is $1");
  return `Reached from ${parent}, which ${predicate} this`;
}

/** Returns the result's Markdown excerpt, with an ellipsis at each end that truncates a sentence. */
function formatExcerpt({ entry, matched_passage, starts_mid_sentence, ends_mid_sentence }) {
  const excerpt = matched_passage ?? entry.content_preview;
  return `${starts_mid_sentence ? "…" : ""}${excerpt}${ends_mid_sentence ? "…" : ""}`;
}

function renderResultRow(result, query, parentEntry) {
  const { entry, score, matched_lines, page, slide, relation_type, direction } = result;
  const { title, passage } = splitTitleAndPassage(entry, formatExcerpt(result));
  return createElement(
    "li",
    {},
    score != null && renderScoreRing(score),
    createElement(
      "div",
      {},
      createElement(
        "h2",
        { class: !hasExplicitTitle(entry) && "untitled" },
        renderLifecycleBadges(entry),
        replaceChildren(renderEntryLink(entry, { lines: matched_lines }), highlightQueryTerms(title, query)),
      ),
      passage && createElement("p", { class: "passage", dir: "auto" }, highlightQueryTerms(passage, query)),
      renderFileLocation(entry, page, slide),
      renderResultMarkers(entry),
      relation_type && createElement("p", { class: "hop" }, describeHop(parentEntry, relation_type, direction)),
      createElement("div", { class: "labels" }, renderByline(entry), renderTagLinks(entry.tags)),
    ),
  );
}

/** If the title is a truncated first line of `text`, returns that whole line as the title. */
function splitTitleAndPassage(entry, text) {
  const firstLine = toPlainText(getFirstLine(text));
  const isTitleFromFirstLine = !hasExplicitTitle(entry) && firstLine.startsWith(formatTitle(entry).replace(/…$/, ""));
  const title = isTitleFromFirstLine ? firstLine : formatTitle(entry);
  return { title, passage: toPreviewText(stripTitleLine(text, title)) };
}

function highlightQueryTerms(text, query) {
  const words = (query.toLowerCase().match(WORD) ?? []).filter((word) => !STOP_WORDS.has(word));
  if (!words.length) return text;
  const isQueryWord = (word) => words.some((queryWord) => BASE_LETTER_COLLATOR.compare(word, queryWord) === 0);
  const anyWord = `(?:${[...new Set(text.match(WORD)?.filter(isQueryWord)), ...words].join("|")})`;
  // `\b` matches only ASCII word boundaries, and some writing systems have no spaces between words.
  const pattern = new RegExp(`(\\b${anyWord}\\w*|(?!\\w)${anyWord})`, "iu");
  return text.split(pattern).map((segment, index) => (index % 2 ? createElement("mark", {}, segment) : segment));
}
