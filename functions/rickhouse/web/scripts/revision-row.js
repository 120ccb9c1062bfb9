// One row of a revision list: a version with its diff and actions, or a removal record.

import { api } from "rickhouse/api.js";
import { renderDateTime, renderEntryLink, renderHint } from "rickhouse/components.js";
import { renderDiff, renderFieldChange } from "rickhouse/diff.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { applyEntryChange, renderActionButton, renderError } from "rickhouse/feedback.js";
import { canWrite } from "rickhouse/status.js";
import { formatIdentifier } from "rickhouse/text.js";

const REMOVAL_LABELS = { erase: "Entry erased", erase_copy: "Erased text removed", redact: "Text redacted" };

export function renderRemovalRow({ action, by, via, at, entry_id, project }) {
  return createElement(
    "li",
    {},
    createElement("h2", {}, REMOVAL_LABELS[action]),
    renderBylineItems([by, `via ${via}`, project, renderDateTime(at)]),
    renderHint("Entry ", createElement("code", {}, entry_id)),
  );
}

/** `entry` is passed only in an entry's own history, where versions can be undone, compared and restored. */
export function renderRevisionRow(revision, entry, signal) {
  const bylineItems = [
    createElement("b", {}, `Version ${revision.version}`),
    revision.by,
    revision.carried_by && `imported by ${revision.carried_by}`,
    formatAction(revision.action),
    renderDateTime(revision.at),
  ];
  return createElement(
    "li",
    {},
    !entry && createElement("h2", {}, renderEntryLink({ id: revision.entry_id, title: revision.title })),
    renderBylineItems(bylineItems),
    renderChanges(revision, signal),
    entry && renderRevisionActions(revision, entry, signal),
  );
}

/** Uses the names of the buttons for the actions that they record. */
function formatAction(action) {
  return formatIdentifier(action)
    .replace(/^review .*/, "review")
    .replace(/^revert to /, "restore of version ")
    .replace(/^rollback of version /, "undo of version ");
}

function renderBylineItems(items) {
  return createElement(
    "p",
    { class: "byline" },
    items.filter(Boolean).map((item) => createElement("span", {}, item)),
  );
}

/** Returns the revision `version`, with its differences from `base_version`. */
async function fetchComparison(entry_id, base_version, version, diff, signal) {
  return (await api.listRevisions({ entry_id, base_version, version, diff }, signal)).revisions[0];
}

function renderChanges({ entry_id, version, previous_version, diffs = {}, fields }, signal) {
  function renderNamedDiff(name, diff) {
    const label = name === "content" ? "Text" : formatIdentifier(name);
    if (!diff.change_count) return renderHint(`${label}: only white space or character encoding changed.`);
    const fetchFullDiff = async () => {
      return (await fetchComparison(entry_id, previous_version, version, "full", signal)).diffs[name];
    };
    const headings = [previous_version, version].map((number) => `${label} in version ${number}`);
    return renderDiff(diff, headings, fetchFullDiff);
  }

  const shortFields = Object.entries(fields).filter(([name]) => !(name in diffs));
  return [
    Object.entries(diffs).map(([name, diff]) => renderNamedDiff(name, diff)),
    shortFields.map(([name, { before, after }]) => renderFieldChange(name, before, after)),
  ];
}

function renderRevisionActions({ version, previous_version }, entry, signal) {
  const resultRegion = createElement("div", {});
  const isCurrent = version === entry.version;
  const revertEntry = (request) => api.revertEntry({ entry_id: entry.id, expected_version: entry.version, ...request });

  async function undoVersion() {
    try {
      await applyEntryChange(() => revertEntry({ undo_version: version }), `Version ${version} is undone.`);
    } catch (error) {
      const reason = error.details?.reason ?? error.message;
      replaceChildren(resultRegion, renderError(new Error(`Version ${version} was not undone. ${reason}`)));
    }
  }

  /** Shows every field that a restore of `version` would change. */
  async function compareWithCurrent() {
    const comparison = await fetchComparison(entry.id, version, entry.version, "excerpt", signal);
    const hasChanges = Object.keys({ ...comparison.diffs, ...comparison.fields }).length > 0;
    replaceChildren(
      resultRegion,
      renderHint(hasChanges ? `Changed since version ${version}:` : `Nothing differs from version ${version}.`),
      renderChanges(comparison, signal),
    );
  }

  const restoreVersion = () => applyEntryChange(() => revertEntry({ version }), `Version ${version} is restored.`);
  // Undoing the first version archives the entry, and is refused after any edit.
  const canUndo = previous_version || (isCurrent && entry.status !== "archived");
  const undoLabel = previous_version ? "Undo this change" : "Undo: archive the entry";
  return [
    createElement(
      "div",
      { class: "actions" },
      canWrite() && canUndo && renderActionButton(undoLabel, {}, undoVersion),
      canWrite() && !isCurrent && renderActionButton(`Restore version ${version}`, {}, restoreVersion),
      !isCurrent && renderActionButton("Compare with now", {}, compareWithCurrent),
    ),
    resultRegion,
  ];
}
