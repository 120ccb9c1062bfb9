// The diff component: two texts side by side, with context and word-level marks. The server computes the diff.

import { api } from "rickhouse/api.js";
import { createElement } from "rickhouse/dom.js";
import { renderActionButton } from "rickhouse/feedback.js";
import { formatCount, formatIdentifier } from "rickhouse/text.js";

const SIDE_NAMES = ["before", "after"];
const CHANGE_TAGS = { before: "del", after: "ins" };

/** `extent` is "excerpt" or "full". */
export async function fetchDiff(before, after, extent, signal) {
  return (await api.compareVersions({ before, after, diff: extent }, signal)).diff;
}

export async function renderTextDiff(before, after, headings, signal) {
  const excerpt = await fetchDiff(before, after, "excerpt", signal);
  return renderDiff(excerpt, headings, () => fetchDiff(before, after, "full", signal));
}

/** Renders `diff`. `fetchFullDiff` is called when the user asks for rows that `diff` omits. */
export function renderDiff(diff, headings, fetchFullDiff) {
  const renderBlock = (block, index) =>
    block.is_collapsed
      ? renderExpanderRow(`Show ${formatCount(block.row_count, "unchanged line")}`, async (expanderRow) => {
          const { rows } = (await fetchFullDiff()).blocks[index];
          replaceAndFocus(expanderRow, rows.map(renderRow));
        })
      : block.rows.map(renderRow);
  const showFullDiff = async () => {
    const fullDiff = await fetchFullDiff();
    replaceAndFocus(table, [renderDiff(fullDiff, headings, async () => fullDiff)]);
  };
  const truncationLabel = `This diff is shortened. Show all of it (${formatCount(diff.change_count, "change")})`;
  const truncationRow = diff.truncated && renderExpanderRow(truncationLabel, showFullDiff);
  const table = renderDiffTable(headings, [diff.blocks.map(renderBlock), truncationRow]);
  return table;
}

export function renderDiffTable(headings, rows) {
  const headingCells = headings.map((heading) => createElement("th", { scope: "col" }, heading));
  return createElement(
    "table",
    { class: "diff" },
    createElement("thead", {}, createElement("tr", {}, headingCells)),
    createElement("tbody", {}, rows),
  );
}

/** Returns the text of one side of `segments`, with its changes marked. `sideName` is "before" or "after". */
export function renderSegments(segments, sideName) {
  return segments.map((segment) => {
    const text = segment[sideName];
    return segment.differs && text ? createElement(CHANGE_TAGS[sideName], {}, text) : text;
  });
}

/** Renders the old and the new value of a short field on one line. */
export function renderFieldChange(name, before, after) {
  return createElement(
    "p",
    { class: "difference", dir: "auto" },
    `${formatIdentifier(name)}: `,
    before && createElement("del", {}, before),
    " ",
    after && createElement("ins", {}, after),
  );
}

function renderRow(segments) {
  return createElement(
    "tr",
    { class: !segments.some((segment) => segment.differs) && "unchanged" },
    SIDE_NAMES.map((sideName) => createElement("td", { dir: "auto" }, renderSegments(segments, sideName))),
  );
}

function renderExpanderRow(label, expand) {
  const button = renderActionButton(label, { class: "link-button" }, () => expand(row));
  const row = createElement("tr", { class: "expander" }, createElement("td", { colspan: 2 }, button));
  return row;
}

/** Moves the focus to `replacements`, since `element` contains the focused button. */
function replaceAndFocus(element, replacements) {
  element.replaceWith(...replacements);
  replacements[0].tabIndex = -1;
  replacements[0].focus({ preventScroll: true });
}
