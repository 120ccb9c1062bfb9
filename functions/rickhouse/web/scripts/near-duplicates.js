// Stored entries that are similar to a draft, each with a diff against it.

import { addTitle, api } from "rickhouse/api.js";
import { renderEntryLink, renderHint, renderScoreRing } from "rickhouse/components.js";
import { renderTextDiff } from "rickhouse/diff.js";
import { createElement } from "rickhouse/dom.js";

const MIN_NEAR_DUPLICATE_SCORE = 0.6;
const MAX_NEAR_DUPLICATES = 3;
const DEDUP_WARNINGS = {
  skip: "An entry already says this.",
  merge: "An entry comes very close. You could edit that one instead.",
};

/** Returns the `content` to display, and the `ids` of the duplicates that must be confirmed before saving. */
export async function findNearDuplicates(text, editedEntry, signal) {
  if (!text.trim())
    return { ids: [], content: renderHint("As you write, entries that say nearly the same appear here.") };
  // An archived entry cannot be `source_entry_id`, and is excluded from the results anyway.
  const editedId = editedEntry?.status === "archived" ? null : editedEntry?.id;
  const { results, dedup } = await api.findSimilar(
    {
      content: text,
      source_entry_id: editedId,
      dedup_action: true,
      threshold: MIN_NEAR_DUPLICATE_SCORE,
      limit: MAX_NEAR_DUPLICATES,
    },
    signal,
  );
  // A duplicate with different markup can score below the threshold, and then appears only in `dedup.similar_entries`.
  const scores = new Map([
    ...dedup.similar_entries.map(({ entry_id, score }) => [entry_id, score]),
    ...results.map(({ entry, score }) => [entry.id, score]),
  ]);
  const ids = [...scores.keys()].slice(0, MAX_NEAR_DUPLICATES);
  if (!ids.length) return { ids, content: renderHint("Nothing like this is stored yet.") };
  const cards = await Promise.all(
    ids.map(async (id) => {
      const resultEntry = results.find((result) => result.entry.id === id)?.entry;
      const entry = await addTitle(resultEntry ?? (await api.getEntry(id, signal)), signal);
      const diff = await renderTextDiff(entry.content, text, ["Stored", "Yours"], signal);
      return createElement(
        "div",
        { class: "near-duplicate" },
        createElement("header", {}, renderScoreRing(scores.get(id)), renderEntryLink(entry)),
        createElement("div", { class: "excerpt" }, diff),
      );
    }),
  );
  const warning = DEDUP_WARNINGS[dedup.action];
  const notice = warning
    ? createElement("p", { class: "notice" }, warning)
    : renderHint("These are on the same subject. Check that they agree with your text.");
  return { ids: warning ? ids : [], content: [notice, cards] };
}
