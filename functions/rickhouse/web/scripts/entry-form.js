// The editor's form, and conversion between form values and entry fields.

import { renderField } from "rickhouse/components.js";
import { DEFAULT_ENTRY_TYPE, ENTRY_TYPES } from "rickhouse/config.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { fetchFacetValues } from "rickhouse/filters.js";
import { storeStatus } from "rickhouse/status.js";
import { readStorage } from "rickhouse/storage.js";
import { getMetadataTitle } from "rickhouse/text.js";
import { renderBrokenLinkWarning, synchronizeTitleAndHeading } from "rickhouse/title-field.js";

// The store's owner has no caller name.
const OWNER_AUTHOR = "owner";
// A comma, or the space before a hashtag.
const TAG_SEPARATOR = /,|\s(?=#)/;

export function renderEntryForm(entry, signal) {
  const renderInput = (name, attributes) => createElement("input", { name, autocomplete: "off", ...attributes });
  const projects = createElement("datalist", { id: "projects" });
  fetchFacetValues("project", signal).then((groups) =>
    replaceChildren(
      projects,
      groups.map(({ value }) => new Option(value)),
    ),
  );
  const form = createElement(
    "form",
    { class: "editor" },
    // A new entry has no title field: its title is the first line of its content.
    entry && getMetadataTitle(entry) && renderField("Title", renderInput("title", { dir: "auto" })),
    renderField(
      "Text, in Markdown",
      createElement("textarea", {
        name: "content",
        required: true,
        rows: 9,
        dir: "auto",
        placeholder: "# Begin with a heading to give it a title",
        "data-first-focus": true,
      }),
    ),
    createElement(
      "div",
      { class: "field-grid" },
      renderField(
        "Type",
        createElement(
          "select",
          { name: "entry_type" },
          ENTRY_TYPES.map((type) => new Option(type)),
        ),
      ),
      renderField("Project", renderInput("project", { list: "projects" })),
      renderField("Author", renderInput("author", { required: true })),
      renderField("Tags, with commas between", renderInput("tags", { autocapitalize: "none" })),
    ),
    projects,
  );
  setFormValues(
    form,
    entry
      ? toFormValues(entry)
      : { entry_type: DEFAULT_ENTRY_TYPE, author: readStorage("author") || storeStatus.caller || OWNER_AUTHOR },
  );
  if (form.elements.title) synchronizeTitleAndHeading(form.elements);
  if (entry) form.querySelector(".field-grid").after(renderBrokenLinkWarning(entry, form, signal));
  return form;
}

export const toFormValues = (entry) => ({ ...entry, title: getMetadataTitle(entry), tags: entry.tags.join(", ") });
export const getFormValues = (form) => Object.fromEntries(new FormData(form));

export function setFormValues(form, values) {
  for (const name of Object.keys(getFormValues(form))) {
    if (name in values) form.elements[name].value = values[name] ?? "";
  }
}

/**
 * Converts form values to request fields. The API replaces all metadata, so a changed title is merged into
 * `metadata`.
 */
export function toEntryFields({ title, tags, ...fields }, metadata) {
  if (tags !== undefined)
    fields.tags = tags
      .split(TAG_SEPARATOR)
      .map((tag) => tag.trim())
      .filter(Boolean);
  if (title !== undefined) fields.metadata = { ...metadata, title: title.trim() || undefined };
  for (const name of ["project", "author"]) fields[name] = fields[name]?.trim();
  return fields;
}

/** The API treats an empty value as unchanged, so emptied fields are listed in `clear`. */
export function addClearList(fields) {
  const isEmptied = (name) => ['""', "[]", "{}"].includes(JSON.stringify(fields[name]));
  const clear = ["project", "tags", "metadata"].filter(isEmptied);
  return clear.length ? { ...fields, clear } : fields;
}
