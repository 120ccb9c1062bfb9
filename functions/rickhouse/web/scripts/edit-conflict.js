// Concurrent edits of one entry. Nothing is saved until the later editor has seen the other change and chosen a
// resolution.

import { api } from "rickhouse/api.js";
import { renderFieldChange, renderTextDiff } from "rickhouse/diff.js";
import { createElement } from "rickhouse/dom.js";
import { getFormValues, toEntryFields, toFormValues } from "rickhouse/entry-form.js";
import { renderActionButton } from "rickhouse/feedback.js";
import { formatIdentifier } from "rickhouse/text.js";

const LIST_FORMAT = new Intl.ListFormat("en");

/** `conflictLines` holds the first and last line number of each conflict in the merged text. */
function describeMerge(conflictLines) {
  if (!conflictLines.length) return "Both changes are in the form.";
  const ranges = conflictLines.map(([first, last]) => (first === last ? `line ${first}` : `lines ${first}–${last}`));
  return (
    `Your changes conflict with theirs at ${LIST_FORMAT.format(ranges)}. ` +
    "Their version comes first, then yours; text that only one of you deleted is still there."
  );
}

function renderLineRange(text, [first, last]) {
  const lines = text.split("\n").slice(first - 1, last);
  const paragraphs = lines.map((line) => createElement("p", { dir: "auto" }, line));
  return createElement("blockquote", {}, paragraphs);
}

function describeReplacement(fieldNames) {
  if (!fieldNames.length) return "Saving will replace nothing of theirs.";
  const labels = fieldNames.map((name) => (name === "content" ? "text" : formatIdentifier(name)));
  return `Saving will replace their change to the ${LIST_FORMAT.format(labels)}. It stays in the history.`;
}

/** The form has no status field, so neither resolution reverts a change of status. */
function describeRetainedStatus(base, theirs) {
  if (base.status === theirs.status) return "";
  if (theirs.status === "archived") return "They archived the entry, and it stays archived until you restore it.";
  return `They changed the status to ${formatIdentifier(theirs.status)}, and saving keeps that.`;
}

/**
 * `getChanges` returns the user's changed fields. `onResolve` receives the form values to continue with, a
 * message, and optionally the elements that quote the conflicting lines.
 */
export async function renderEditConflict(base, theirs, form, getChanges, onResolve) {
  const [baseValues, theirValues] = [toFormValues(base), toFormValues(theirs)];
  const changedFields = ["title", "entry_type", "project", "author", "tags", "status"].filter(
    (name) => baseValues[name] !== theirValues[name],
  );

  async function keepBoth() {
    const values = getChanges();
    const reply = await api.compareVersions({
      base: base.content,
      before: theirs.content,
      after: values.content ?? base.content,
      tags: "tags" in values ? { base: base.tags, before: theirs.tags, after: toEntryFields(values).tags } : null,
    });
    if ("content" in values) values.content = reply.merged;
    if ("tags" in values) values.tags = reply.merged_tags.join(", ");
    const overwrittenFields = changedFields.filter(
      (name) => name !== "tags" && name in values && values[name] !== theirValues[name],
    );
    onResolve(
      values,
      [
        describeMerge(reply.conflict_lines),
        ...overwrittenFields.map(
          (name) =>
            `You both changed the ${formatIdentifier(name)}: the form has yours, and theirs was “${theirValues[name] ?? ""}”.`,
        ),
        describeRetainedStatus(base, theirs),
        "Check it, and save.",
      ].join(" "),
      reply.conflict_lines.map((range) => renderLineRange(reply.merged, range)),
    );
  }

  async function keepMine() {
    const values = getFormValues(form);
    const replacedFields = ["content", ...changedFields].filter(
      (name) => name in values && baseValues[name] !== theirValues[name] && values[name] !== (theirValues[name] ?? ""),
    );
    onResolve(values, [describeReplacement(replacedFields), describeRetainedStatus(base, theirs)].join(" "));
  }

  const attribution = theirs.last_modified_by ? `, by ${theirs.last_modified_by}` : "";
  return createElement(
    "div",
    { class: "edit-conflict" },
    createElement(
      "p",
      { class: "notice", role: "alert" },
      `This entry was changed while you were editing${attribution}. Yours is not saved yet.`,
    ),
    base.content !== theirs.content && (await renderTextDiff(base.content, theirs.content, ["When you began", "Now"])),
    changedFields.map((name) => renderFieldChange(name, baseValues[name], theirValues[name])),
    createElement(
      "div",
      { class: "actions" },
      renderActionButton("Keep both", { class: "primary" }, keepBoth),
      renderActionButton("Keep only mine", {}, keepMine),
    ),
  );
}
