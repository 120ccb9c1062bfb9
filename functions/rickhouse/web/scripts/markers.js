// The statements in other entries that conflict with an entry.

import { renderDate } from "rickhouse/components.js";
import { createElement } from "rickhouse/dom.js";
import { buildEntryHref } from "rickhouse/navigation.js";
import { toPlainText } from "rickhouse/text.js";

/** Returns each of `entry`'s disputes with the `label` that introduces it. */
export const getDisputes = (entry) => [
  ...(entry.disputed_by ?? []).map((dispute) => ({ ...dispute, label: "Disputed by" })),
  ...(entry.disagrees_with ?? []).map((dispute) => ({ ...dispute, label: "Disagrees with" })),
];

export function renderDispute({ label, entry_id, sentence, author, date }) {
  return [
    `${label} “`,
    createElement("a", { href: buildEntryHref(entry_id), dir: "auto" }, toPlainText(sentence)),
    `” (${author}, `,
    date ? renderDate(date) : "undated",
    ") ",
  ];
}

/** Renders the markers of a search or list result. */
export function renderResultMarkers(entry) {
  const renderEntryId = (id) => createElement("a", { href: buildEntryHref(id) }, id);
  return [
    ...(entry.superseded_by ?? []).map((id) => ["Superseded by ", renderEntryId(id)]),
    ...getDisputes(entry).map(renderDispute),
    ...(entry.markers_truncated ? ["More statements conflict with this entry. Open it to see them."] : []),
  ].map((content) => createElement("p", { class: "marker" }, content));
}
