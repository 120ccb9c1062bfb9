// Unsaved changes, by entry id. They persist across errors, navigation and reloads; closing the tab asks for
// confirmation.

import { readStorage, writeStorage } from "rickhouse/storage.js";

const readDrafts = () => new Map(readStorage("drafts") ?? []);
export const hasDrafts = () => readDrafts().size > 0;
export const getDraft = (id) => readDrafts().get(id);

/** Deletes the draft if `changes` is empty. `version` is the entry's version when editing began. */
export function saveDraft(id, changes, version) {
  const drafts = readDrafts();
  if (Object.keys(changes).length) drafts.set(id, { changes, version });
  else drafts.delete(id);
  writeStorage("drafts", [...drafts]);
}

export const deleteDraft = (id) => saveDraft(id, {});
