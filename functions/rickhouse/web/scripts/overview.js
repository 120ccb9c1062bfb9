// The overview: clusters, orphans, broken links and stale notes.

import { api } from "rickhouse/api.js";
import { renderByline, renderEntryLink, renderField, renderHint, renderPanel } from "rickhouse/components.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { loadRegion, renderActionButton } from "rickhouse/feedback.js";
import { renderFacetSelect, updateFacetCounts } from "rickhouse/filters.js";
import { setDocumentTitle } from "rickhouse/navigation.js";
import { formatCount } from "rickhouse/text.js";

const FIRST_PAGE_SIZE = 6;
const LATER_PAGE_SIZE = 50;
const STALE_DAYS = 180;

export function renderOverviewView({ parameters }, signal) {
  setDocumentTitle("Overview");
  const filters = parameters.get("project") ? { project: parameters.get("project") } : {};
  const createMetricFetcher = (metric) => (page) =>
    api.callRelations({ action: "metrics", metric, ...filters, ...page }, signal);
  const sections = [
    {
      heading: "Clusters",
      description: "Groups of entries that link to each other, largest first.",
      emptyMessage: "No two entries are linked yet.",
      fetchPage: createMetricFetcher("communities"),
      renderRow: renderCluster,
    },
    {
      heading: "Orphans",
      description: "Entries with no link to or from a current entry.",
      emptyMessage: "No orphans.",
      fetchPage: createMetricFetcher("orphans"),
      renderRow: (entry) => renderEntryLink(entry),
    },
    {
      heading: "Broken links",
      description: "Links in the text that lead to no entry.",
      emptyMessage: "No broken links.",
      fetchPage: createMetricFetcher("broken_links"),
      renderRow: (link) => [
        renderEntryLink(link, { lines: [link.line, link.line] }),
        renderHint(`${link.file_location ?? `Line ${link.line}`}: `, createElement("code", {}, link.target)),
      ],
    },
    {
      heading: "Stale notes",
      description: `Entries that have not changed for ${STALE_DAYS} days.`,
      emptyMessage: "No stale notes.",
      fetchPage: async (page) => {
        const reply = await api.listEntries({ stale_days: STALE_DAYS, ...filters, ...page }, signal);
        return { ...reply, results: reply.entries };
      },
      renderRow: (entry) => [renderEntryLink(entry), renderByline(entry)],
    },
  ];

  const projectSelect = renderFacetSelect("project", filters.project);
  updateFacetCounts(projectSelect, {}, signal);
  projectSelect.addEventListener("change", () =>
    location.assign(`#/overview${projectSelect.value && `?${new URLSearchParams({ project: projectSelect.value })}`}`),
  );
  return createElement(
    "div",
    { class: "overview" },
    createElement("header", {}, createElement("h1", {}, "Overview"), renderField("Project", projectSelect)),
    createElement(
      "div",
      { class: "columns even" },
      sections.map((section) => renderSection(section, signal)),
    ),
  );
}

/** Renders a panel whose rows come from `fetchPage({limit, offset})`, and load one page at a time. */
function renderSection({ heading, description, emptyMessage, fetchPage, renderRow }, signal) {
  const region = createElement("div", {});
  const rows = createElement("ul", { class: "rows" });
  const footer = createElement("footer", {});

  async function appendPage(limit) {
    const reply = await fetchPage({ limit, offset: rows.children.length });
    const newRows = reply.results.map((result) => createElement("li", {}, createElement("div", {}, renderRow(result))));
    rows.append(...newRows);
    const [shownCount, totalCount] = [rows.children.length, reply.total_count];
    const showMore = async () => (await appendPage(LATER_PAGE_SIZE))?.querySelector("a").focus();
    replaceChildren(
      footer,
      reply.truncated && createElement("p", { class: "notice" }, reply.message),
      createElement(
        "p",
        { class: "summary", role: "status" },
        shownCount ? `${shownCount.toLocaleString("en")} of ${totalCount.toLocaleString("en")}` : emptyMessage,
      ),
      shownCount < totalCount && renderActionButton("Show more", {}, showMore),
    );
    return newRows[0];
  }

  loadRegion(region, signal, () => appendPage(FIRST_PAGE_SIZE).then(() => [rows, footer]));
  return renderPanel(heading, renderHint(description), region);
}

/** The member with the most links names the cluster. */
function renderCluster({ members, titles, size }) {
  const [firstLink, ...otherLinks] = titles.map((title, index) => renderEntryLink({ id: members[index], title }));
  return [
    createElement("h3", {}, firstLink, createElement("span", { class: "hint" }, formatCount(size, "entry", "entries"))),
    createElement(
      "p",
      { class: "members" },
      otherLinks.map((link) => [link, " "]),
      size > titles.length && createElement("span", {}, `and ${(size - titles.length).toLocaleString("en")} more`),
    ),
  ];
}
