// The view for adding or editing an entry.

import { api, createAbortSource, sleep } from "rickhouse/api.js";
import { renderPanel } from "rickhouse/components.js";
import { createElement, getElement, replaceChildren } from "rickhouse/dom.js";
import { deleteDraft, getDraft, saveDraft } from "rickhouse/drafts.js";
import { renderEditConflict } from "rickhouse/edit-conflict.js";
import {
  addClearList,
  getFormValues,
  renderEntryForm,
  setFormValues,
  toEntryFields,
  toFormValues,
} from "rickhouse/entry-form.js";
import { findEntry } from "rickhouse/entry.js";
import {
  loadRegion,
  renderEmptyState,
  renderError,
  renderNotFound,
  runExclusively,
  showToast,
} from "rickhouse/feedback.js";
import { buildEntryHref, setDocumentTitle } from "rickhouse/navigation.js";
import { findNearDuplicates } from "rickhouse/near-duplicates.js";
import { canWrite } from "rickhouse/status.js";
import { writeStorage } from "rickhouse/storage.js";

const DUPLICATE_CHECK_DEBOUNCE_MS = 450;

export async function renderEditorView({ id }, viewSignal) {
  if (!canWrite()) return renderEmptyState("Your token is read-only", "It can search and read, but not add or edit.");
  let entry = id ? await findEntry(id, viewSignal) : null;
  if (id && !entry) return renderNotFound("There is no such entry");
  const heading = entry ? "Edit entry" : "Add an entry";
  setDocumentTitle(heading);

  const form = renderEntryForm(entry, viewSignal);
  // Read from the form controls, which normalize line endings, so that normalization does not count as a change.
  let initialValues = getFormValues(form);
  const getChanges = () =>
    Object.fromEntries(Object.entries(getFormValues(form)).filter(([name, value]) => value !== initialValues[name]));
  const draft = getDraft(id);
  let version = draft?.version ?? entry?.version;
  setFormValues(form, draft?.changes ?? {});

  const duplicatesRegion = createElement("div", {});
  const errorRegion = createElement("div", {});
  const conflictRegion = createElement("div", { class: "conflict-region", tabindex: -1 });
  const saveButton = createElement("button", { class: "primary" }, "Save");
  const createCheckSignal = createAbortSource(viewSignal);
  let warnedIds = [];

  /**
   * Returns the ids of duplicates to warn about, or null if aborted. A failed check shows its error and does not
   * block saving.
   */
  async function checkDuplicates(delay = 0) {
    const signal = createCheckSignal();
    let ids = [];
    await loadRegion(
      duplicatesRegion,
      signal,
      async () => {
        await sleep(delay, signal);
        const duplicates = await findNearDuplicates(form.elements.content.value, entry, signal);
        ids = duplicates.ids;
        return duplicates.content;
      },
      checkDuplicates,
    );
    return signal.aborted ? null : ids;
  }

  function showWarning(message) {
    replaceChildren(errorRegion, createElement("p", { class: "notice", role: "alert" }, message));
    replaceChildren(saveButton, "Save anyway");
  }

  async function passesDuplicateCheck() {
    const ids = "content" in getChanges() ? await checkDuplicates() : [];
    // Navigation aborted the check. The draft stays in storage.
    if (!ids) return false;
    if (ids.every((duplicateId) => warnedIds.includes(duplicateId))) return true;
    warnedIds = ids;
    showWarning("A very similar entry is already stored. Check the near-duplicates before saving.");
    duplicatesRegion.scrollIntoView({ block: "nearest" });
    return false;
  }

  async function createEntry() {
    const { author, entry_type } = getFormValues(form);
    const reply = await api.storeEntry({ ...toEntryFields({ ...getChanges(), author, entry_type }), source: "manual" });
    writeStorage("author", author);
    closeEditor(reply.entry_id, reply.persisted ? "Saved." : "This was already stored, so no copy was made.");
  }

  async function updateEntry() {
    if (!Object.keys(getChanges()).length) return closeEditor(id, "Nothing was changed.");
    const storedEntry = await api.getEntry(id);
    try {
      await api.updateEntry(id, {
        ...addClearList(toEntryFields(getChanges(), storedEntry.metadata)),
        expected_version: version,
      });
      closeEditor(id, "Saved.");
    } catch (error) {
      if (error.status !== 409) throw error;
      await showEditConflict();
    }
  }

  async function showEditConflict() {
    const [base, theirs] = await Promise.all([api.getEntry(id, viewSignal, version), api.getEntry(id, viewSignal)]);
    replaceChildren(
      conflictRegion,
      await renderEditConflict(base, theirs, form, getChanges, (...resolution) => rebaseForm(theirs, ...resolution)),
    );
  }

  /** Makes `theirs` the base version of the edit, and applies `values` on top of it. */
  function rebaseForm(theirs, values, message, quotations) {
    [entry, version] = [theirs, theirs.version];
    setFormValues(form, toFormValues(theirs));
    initialValues = getFormValues(form);
    setFormValues(form, values);
    saveDraft(id, getChanges(), version);
    replaceChildren(conflictRegion, createElement("p", { class: "notice", role: "status" }, message), quotations);
    focusConflictRegion();
  }

  function focusConflictRegion() {
    conflictRegion.focus({ preventScroll: true });
    conflictRegion.scrollIntoView({ block: "start" });
  }

  function closeEditor(savedId, message) {
    deleteDraft(id);
    showToast(message);
    if (!viewSignal.aborted) location.replace(buildEntryHref(savedId));
  }

  async function saveEntry() {
    replaceChildren(errorRegion);
    // Blocks input, since text typed during the request would be neither checked nor saved.
    form.inert = true;
    try {
      if (await passesDuplicateCheck()) await (entry ? updateEntry() : createEntry());
    } finally {
      form.inert = false;
      if (conflictRegion.querySelector(".edit-conflict")) focusConflictRegion();
      else saveButton.focus();
    }
  }

  function discardDraft() {
    if (getDraft(id) && !confirm("Discard your unsaved changes?")) return;
    deleteDraft(id);
    location.replace(entry ? buildEntryHref(id) : getElement("nav-search").hash);
  }

  form.prepend(conflictRegion);
  form.append(
    errorRegion,
    createElement(
      "div",
      { class: "actions" },
      saveButton,
      createElement("button", { type: "button", onclick: discardDraft }, "Discard"),
      createElement(
        "span",
        { class: "shortcuts" },
        createElement("kbd", {}, "Ctrl"),
        createElement("kbd", {}, "Enter"),
        " saves",
      ),
    ),
  );
  form.addEventListener("input", (event) => {
    saveDraft(id, getChanges(), version);
    if (event.target.name !== "content") return;
    replaceChildren(errorRegion);
    replaceChildren(saveButton, "Save");
    checkDuplicates(DUPLICATE_CHECK_DEBOUNCE_MS);
  });
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runExclusively(saveButton, saveEntry, (error) => replaceChildren(errorRegion, renderError(error)));
  });
  checkDuplicates();
  if (entry && version !== entry.version) await showEditConflict();
  return createElement(
    "div",
    { class: "columns even" },
    createElement(
      "div",
      {},
      createElement("h1", {}, heading),
      draft && createElement("p", { class: "notice" }, "Your unsaved draft was restored."),
      form,
    ),
    createElement("aside", {}, renderPanel("Near-duplicates", duplicatesRegion)),
  );
}
