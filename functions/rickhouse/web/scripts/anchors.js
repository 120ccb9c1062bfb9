// Locations in an entry's rendered content: headings, the passage that the URL specifies, and conflicting sentences.

import { api } from "rickhouse/api.js";
import { renderEntryLink } from "rickhouse/components.js";
import { createElement } from "rickhouse/dom.js";
import { getDisputes, renderDispute } from "rickhouse/markers.js";
import { buildEntryHref } from "rickhouse/navigation.js";
import { toPlainText } from "rickhouse/text.js";

const MIN_OUTLINE_HEADINGS = 4;
const MAX_EXPANDED_OUTLINE_HEADINGS = 12;
const HEADING_SELECTOR = "h2, h3, h4, h5, h6";

export const toSlug = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

/** Sets each heading's `data-slug`. As on GitHub, a repeated heading gets a number, so `#setup-1` is the second. */
export function assignHeadingSlugs(body) {
  const headingsBySlug = Map.groupBy(body.querySelectorAll(HEADING_SELECTOR), (heading) => toSlug(heading.textContent));
  for (const [slug, headings] of headingsBySlug) {
    for (const [index, heading] of headings.entries()) heading.dataset.slug = `${slug}${index || ""}`;
  }
}

/** Returns the element with the explicit id `section`, or else the heading of that name. */
function findSection(body, section) {
  const slug = toSlug(section);
  return (
    [...body.querySelectorAll("[data-anchor]")].find((element) => toSlug(element.dataset.anchor) === slug) ??
    [...body.querySelectorAll("[data-slug]")].find((heading) => heading.dataset.slug === slug)
  );
}

/** Returns the innermost blocks that contain any source line from `first` to `last`. */
function findBlocksInRange(body, [first, last]) {
  const blocks = [...body.querySelectorAll("[data-lines]")].filter((block) => {
    const [start, end] = block.dataset.lines.split("-").map(Number);
    return start <= last && end >= first;
  });
  return blocks.filter((block, index) => !block.contains(blocks[index + 1]));
}

/** Highlights the blocks in `lines`, or the heading of `section`, and returns the first of them. */
export function highlightAnchor(body, { lines, section }) {
  for (const block of body.querySelectorAll(".highlighted")) block.classList.remove("highlighted");
  const blocks = lines
    ? findBlocksInRange(body, lines.split("-").map(Number))
    : [section && findSection(body, section)].filter(Boolean);
  for (const block of blocks) block.classList.add("highlighted");
  return blocks[0];
}

/** Scrolls to a section of the same entry without changing the URL, which would reload the view. */
export function handleSectionLinkClick(event, body) {
  const link = event.target.closest("a[href][data-target='']");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const block = highlightAnchor(body, Object.fromEntries(new URLSearchParams(link.hash.split("?")[1])));
  // The title's heading is not in `body`.
  if (block) block.scrollIntoView({ block: "center" });
  else scrollTo(0, 0);
}

export function renderOutline(body, entry) {
  // A line range identifies a heading even if another has the same text.
  const renderLink = ({ dataset, textContent }) =>
    createElement(
      "a",
      { href: buildEntryHref(entry.id, { lines: dataset.lines.split("-") }), "data-target": "" },
      textContent,
    );
  const headings = [...body.querySelectorAll(HEADING_SELECTOR)];
  return (
    headings.length >= MIN_OUTLINE_HEADINGS &&
    createElement(
      "details",
      { class: "outline", open: headings.length <= MAX_EXPANDED_OUTLINE_HEADINGS },
      createElement("summary", {}, "Outline"),
      createElement(
        "ul",
        {},
        headings.map((heading) => createElement("li", { class: heading.localName }, renderLink(heading))),
      ),
    )
  );
}

/**
 * Highlights the conflicting sentences in `body`, and returns one notice per conflict with a link to the review
 * queue.
 */
export async function markConflicts(body, entry, signal) {
  const { candidates } = await api.callRelations(
    { action: "list_candidates", entry_id: entry.id, kind: "conflict" },
    signal,
  );
  const disputes = Map.groupBy(getDisputes(entry), (dispute) => dispute.relation_id);
  return candidates.map(({ id, from_entry, to_entry }) => {
    const [thisSide, otherSide] = from_entry.id === entry.id ? [from_entry, to_entry] : [to_entry, from_entry];
    if (thisSide.evidence && thisSide.version === entry.version) {
      for (const block of findBlocksInRange(body, thisSide.evidence.lines))
        markSentence(block, toPlainText(thisSide.evidence.sentence));
    }
    return createElement(
      "p",
      { class: "notice" },
      disputes.get(id)?.map(renderDispute) ?? [
        "In conflict with ",
        renderEntryLink(otherSide),
        otherSide.evidence ? `: “${toPlainText(otherSide.evidence.sentence)}” ` : ". ",
      ],
      createElement("a", { href: "#/review" }, "Review it"),
    );
  });
}

/** Highlights `sentence`, or all of `block` if the sentence spans several nodes. */
function markSentence(block, sentence) {
  const text = [...block.childNodes].find((node) => node.data?.includes(sentence));
  if (!text) return block.classList.add("conflicting");
  const [before, ...after] = text.data.split(sentence);
  text.replaceWith(before, createElement("mark", { class: "conflicting" }, sentence), after.join(sentence));
}
