// The editor's title: synchronization with the first heading, and the warning about links that a rename breaks.

import { toSlug } from "rickhouse/anchors.js";
import { addTitle, api, createAbortSource, sleep } from "rickhouse/api.js";
import { renderEntryLink } from "rickhouse/components.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { renderError } from "rickhouse/feedback.js";
import { formatCount, getFirstLine, toPlainText } from "rickhouse/text.js";

const LINK_CHECK_DEBOUNCE_MS = 300;
const MAX_LISTED_SOURCES = 10;
const ATX_HEADING = /^(\s*#{1,6}[ \t]+)(.*)/;

const getHeadingText = (markdown) => markdown.match(ATX_HEADING)?.[2].trim() ?? "";

/** Applies an edit of either the title or the first heading to the other, if they matched when it got the focus. */
export function synchronizeTitleAndHeading({ title, content }) {
  let valuesAtFocus = null;

  function recordValues() {
    const heading = getHeadingText(content.value);
    const isMatch = heading && (!title.value.trim() || toSlug(heading) === toSlug(title.value));
    valuesAtFocus = isMatch ? { heading, title: title.value } : null;
  }

  function updateHeading() {
    // An entry with an empty title is named by its heading, so the heading is restored.
    const heading = title.value.trim() || valuesAtFocus.heading;
    content.value = content.value.replace(ATX_HEADING, (_, marker) => marker + heading);
  }

  function updateTitle() {
    const heading = getHeadingText(content.value);
    title.value = heading && heading !== valuesAtFocus.heading ? toPlainText(heading) : valuesAtFocus.title;
  }

  for (const field of [title, content]) field.addEventListener("focus", recordValues);
  title.addEventListener("input", () => valuesAtFocus && updateHeading());
  content.addEventListener("input", () => valuesAtFocus && updateTitle());
}

/** Returns a region that lists the entries whose links to `entry` would no longer resolve if `form` were saved. */
export function renderBrokenLinkWarning(entry, form, viewSignal) {
  const region = createElement("div", { role: "status" });
  const createCheckSignal = createAbortSource(viewSignal);
  const getNameFields = () => ({
    markdown: getFirstLine(form.elements.content.value),
    metadata: { ...entry.metadata, title: form.elements.title?.value },
  });
  let checkedFields = JSON.stringify(getNameFields());

  async function checkLinks() {
    const signal = createCheckSignal();
    try {
      // The delay also lets the editor restore a draft into `form`.
      await sleep(LINK_CHECK_DEBOUNCE_MS, signal);
      const fields = getNameFields();
      if (JSON.stringify(fields) === checkedFields) return;
      const warning = await renderWarning(await findBrokenSourceIds(entry, fields, signal), signal);
      checkedFields = JSON.stringify(fields);
      replaceChildren(region, warning);
    } catch (error) {
      if (!signal.aborted) replaceChildren(region, renderError(error, checkLinks));
    }
  }

  form.addEventListener("input", checkLinks);
  checkLinks();
  return region;
}

/** Returns the ids of the entries that link to `entry` by a name that `editedFields` removes. */
async function findBrokenSourceIds(entry, editedFields, signal) {
  const { relations } = await api.callRelations({ action: "get", entry_id: entry.id, direction: "incoming" }, signal);
  const names = [...new Set(relations.flatMap(({ targets }) => targets ?? []))];
  if (!names.length) return [];
  const storedFields = { markdown: getFirstLine(entry.content), metadata: entry.metadata };
  const [before, after] = await Promise.all(
    [storedFields, editedFields].map((fields) => api.renderMarkdown({ ...fields, names }, signal)),
  );
  const isRemoved = (name) => before.matched_names.includes(name) && !after.matched_names.includes(name);
  return relations.filter(({ targets }) => targets?.some(isRemoved)).map((relation) => relation.from_id);
}

async function renderWarning(sourceIds, signal) {
  if (!sourceIds.length) return null;
  const sources = await Promise.all(
    sourceIds.slice(0, MAX_LISTED_SOURCES).map(async (id) => addTitle(await api.getEntry(id, signal), signal)),
  );
  const omittedCount = sourceIds.length - sources.length;
  return createElement(
    "p",
    { class: "notice" },
    `Saving breaks the links to the old title in ${formatCount(sourceIds.length, "entry", "entries")}: `,
    sources.map((source, index) => [index > 0 && ", ", renderEntryLink(source)]),
    omittedCount > 0 && ` and ${omittedCount} more, which Overview will list`,
    ".",
  );
}
