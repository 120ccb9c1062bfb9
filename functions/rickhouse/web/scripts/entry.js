// The entry view: content, history and details, with the relations sidebar.

import {
  assignHeadingSlugs,
  handleSectionLinkClick,
  highlightAnchor,
  markConflicts,
  renderOutline,
  toSlug,
} from "rickhouse/anchors.js";
import { api } from "rickhouse/api.js";
import { renderByline, renderDate, renderEntryLink, renderFileLocation, renderTagLinks } from "rickhouse/components.js";
import { MAX_RESULTS } from "rickhouse/config.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { applyEntryChange, renderActionButton, renderError, renderNotFound } from "rickhouse/feedback.js";
import { renderEntryHistory } from "rickhouse/history.js";
import { renderEntryContent } from "rickhouse/markdown.js";
import { buildEditHref, reloadView, setDocumentTitle } from "rickhouse/navigation.js";
import { resolveNoteLinks } from "rickhouse/note-links.js";
import { renderRelationsSidebar } from "rickhouse/relations.js";
import { canWrite } from "rickhouse/status.js";
import { formatTitle, hasExplicitTitle } from "rickhouse/text.js";

export async function renderEntryView({ id, parameters }, signal) {
  const entry = await findEntry(id, signal);
  if (!entry) return renderNotFound("There is no such entry");
  const body = createElement("div", { class: !hasExplicitTitle(entry) && "untitled-body" });
  const [successors, conflicts] = [createElement("div", {}), createElement("div", {})];
  const contentPromise = renderEntryContent(entry, signal)
    .catch(() => ({ prose: createElement("div", { class: "prose unrendered" }, entry.content) }))
    .then(({ title, prose, selfLinkTargets = [] }) => {
      replaceChildren(body, prose);
      return { title: formatTitle({ id: entry.id, title }), selfLinkTargets };
    });
  const aside = renderRelationsSidebar(entry, signal, async (neighbours, loadSignal) => {
    replaceChildren(
      successors,
      neighbours
        .filter((neighbour) => neighbour.isSuccessor)
        .map((neighbour) =>
          createElement("p", { class: "notice" }, "This entry is superseded by ", renderEntryLink(neighbour), "."),
        ),
    );
    // The links exist only once `body` is filled.
    const { selfLinkTargets } = await contentPromise;
    await resolveNoteLinks(body, entry, neighbours, selfLinkTargets, loadSignal);
  });
  const { title } = await contentPromise;
  signal.throwIfAborted();
  setDocumentTitle(title);
  assignHeadingSlugs(body);
  const firstBlock = body.querySelector(".prose > :first-child");
  if (hasExplicitTitle(entry) && firstBlock && toSlug(firstBlock.textContent) === toSlug(title)) firstBlock.remove();
  highlightAnchor(body, Object.fromEntries(parameters));
  markConflicts(body, entry, signal)
    .catch((error) => renderError(error, reloadView))
    .then((notices) => replaceChildren(conflicts, notices));
  return createElement(
    "div",
    { class: "columns" },
    createElement(
      "article",
      { onclick: (event) => handleSectionLinkClick(event, body) },
      renderLifecycleNotice(entry),
      successors,
      renderByline(entry),
      createElement("h1", { class: !hasExplicitTitle(entry) && "visually-hidden", dir: "auto" }, title),
      renderFileLocation(entry),
      conflicts,
      renderOutline(body, entry),
      body,
      createElement(
        "div",
        { class: "entry-footer" },
        renderTagLinks(entry.tags),
        canWrite() && renderEntryActions(entry),
      ),
      renderEntryHistory(entry, signal),
      renderEntryDetails(entry),
    ),
    aside,
  );
}

/** Returns null if no entry has this `id`. */
export async function findEntry(id, signal) {
  try {
    return await api.getEntry(id, signal);
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

function renderLifecycleNotice(entry) {
  const hasExpired = entry.expires_at && new Date(entry.expires_at) <= new Date();
  const reason = entry.status === "archived" ? "is archived" : hasExpired && "has expired";
  if (reason) return createElement("p", { class: "notice" }, `This entry ${reason}, so searches leave it out.`);
  if (entry.metadata.source_missing === true) {
    return createElement("p", { class: "notice" }, "The file that this entry was imported from no longer exists.");
  }
  return (
    entry.source_differs &&
    createElement(
      "p",
      { class: "notice" },
      `This entry differs from its file, ${entry.metadata.path}. `,
      createElement("code", {}, "rickhouse diff"),
      " prints the edits as a patch.",
    )
  );
}

function renderEntryActions(entry) {
  const isArchived = entry.status === "archived";
  const toggleArchived = async () =>
    api.updateEntry(entry.id, {
      status: isArchived ? await fetchStatusBeforeArchiving(entry) : "archived",
      expected_version: entry.version,
    });
  return createElement(
    "div",
    { class: "actions" },
    createElement("a", { class: "button", href: buildEditHref(entry.id) }, "Edit"),
    renderActionButton(isArchived ? "Restore" : "Archive", {}, () =>
      applyEntryChange(toggleArchived, isArchived ? "Restored." : "Archived. You can restore it here."),
    ),
  );
}

async function fetchStatusBeforeArchiving(entry) {
  const { revisions } = await api.listRevisions({ entry_id: entry.id, limit: MAX_RESULTS });
  return revisions.find((revision) => revision.fields.status)?.fields.status.before ?? "active";
}

function renderEntryDetails(entry) {
  const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const rows = [
    ["Id", entry.id],
    ["Changed", [renderDate(entry.updated_at), entry.last_modified_by && ` by ${entry.last_modified_by}`]],
    ["Version", formatValue(entry.version)],
    ["Source", entry.source],
    ["Verification", entry.verification],
    ["Expires", entry.expires_at && renderDate(entry.expires_at)],
    ["Session", entry.session_id],
    ...Object.entries(entry.metadata).map(([key, value]) => [key, formatValue(value)]),
  ];
  return createElement(
    "details",
    { class: "entry-details" },
    createElement("summary", {}, "Details"),
    createElement(
      "dl",
      {},
      rows.map(([name, value]) => value && [createElement("dt", {}, name), createElement("dd", {}, value)]),
    ),
  );
}
