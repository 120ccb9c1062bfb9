// The order and the names of the two entries of a review pair.

import { formatTitle } from "rickhouse/text.js";

const SHORT_TITLE_LENGTH = 40;

// Both omit a word that the limit splits, unless it is longer than 20 characters.
export function truncateEnd(text, length) {
  const codePoints = [...text];
  if (codePoints.length <= length) return text;
  const prefix = codePoints.slice(0, length).join("");
  return `${prefix.replace(/\s+\S{0,20}$/, "")}…`;
}

export function truncateStart(text, length) {
  const codePoints = [...text];
  if (codePoints.length <= length) return text;
  const suffix = codePoints.slice(-length).join("");
  return `…${suffix.replace(/^\S{0,20}\s+/, "")}`;
}

export const formatShortTitle = (side) => truncateEnd(formatTitle(side), SHORT_TITLE_LENGTH);
export const formatPairName = (pair) =>
  sortPairEntries(pair)
    .map((side) => `“${formatShortTitle(side)}”`)
    .join(" and ");

/**
 * Returns both entries of `pair`. The second is the one that a decision kept, or else the newer one, or the target of
 * a suggested link.
 */
export function sortPairEntries(pair) {
  const secondId = pair.retained_id ?? (pair.evidence ? pair.to_id : pair.newer_id);
  return secondId === pair.to_id ? [pair.from_entry, pair.to_entry] : [pair.to_entry, pair.from_entry];
}
