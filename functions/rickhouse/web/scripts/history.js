// Revision lists, for the whole store and for one entry.

import { api } from "rickhouse/api.js";
import { renderField, renderHint } from "rickhouse/components.js";
import { MAX_RESULTS } from "rickhouse/config.js";
import { createElement } from "rickhouse/dom.js";
import { loadRegion, renderEmptyState } from "rickhouse/feedback.js";
import { setDocumentTitle } from "rickhouse/navigation.js";
import { fetchPages, renderPagedList } from "rickhouse/results.js";
import { renderRemovalRow, renderRevisionRow } from "rickhouse/revision-row.js";
import { canWrite } from "rickhouse/status.js";
import { buildQueryString } from "rickhouse/text.js";

const ACTIONS_HINT =
  "Undo reverses one change and keeps the later ones. Restore returns the whole entry to a version. " +
  "Both add a new version.";

export function renderChangesView({ parameters }, viewSignal) {
  setDocumentTitle("Changes");
  const writer = parameters.get("writer");
  const list = createElement("div", {});
  loadRegion(
    list,
    viewSignal,
    async () =>
      (await renderRevisionList(writer ? { writer } : {}, viewSignal)) ??
      (writer
        ? renderEmptyState("No changes by this writer", "The name must match exactly.")
        : renderEmptyState("Nothing has changed yet", "Each new entry and each edit is listed here.")),
  );
  return createElement(
    "div",
    { class: "review" },
    createElement("header", {}, createElement("h1", {}, "Changes"), renderWriterFilter(writer)),
    renderHint(writer ? "Every change by this writer." : "Each entry’s last five changes. Its History has the rest."),
    list,
  );
}

function renderWriterFilter(writer) {
  const input = createElement("input", { name: "writer", value: writer ?? "", placeholder: "Token or user name" });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = input.value ? `#/changes?${buildQueryString({ writer: input.value })}` : "#/changes";
  };
  return createElement(
    "form",
    { class: "writer-filter", onsubmit },
    renderField("Writer", input),
    createElement("button", {}, "Filter"),
  );
}

export function renderEntryHistory(entry, signal) {
  const list = createElement("div", {});
  const summary = createElement("summary", {}, "History");
  const hint = canWrite() && renderHint(ACTIONS_HINT);
  const ontoggle = () => loadRegion(list, signal, () => renderRevisionList({ entry_id: entry.id }, signal, entry));
  return createElement("details", { class: "entry-details", ontoggle }, summary, hint, list);
}

function renderRevisionList(filters, signal, entry) {
  return renderPagedList("revisions", async (limit) => {
    const fetchPage = (page) => api.listRevisions({ ...filters, ...page, diff: "excerpt" }, signal);
    const pages = await fetchPages(limit, MAX_RESULTS, fetchPage);
    const removals = pages.flatMap((page) => page.removals ?? []);
    const changes = [...pages.flatMap((page) => page.revisions), ...removals];
    if (removals.length) changes.sort((first, second) => new Date(second.at) - new Date(first.at));
    return {
      rows: changes.map((change) =>
        change.version ? renderRevisionRow(change, entry, signal) : renderRemovalRow(change),
      ),
      hasMore: pages.at(-1).has_more,
    };
  });
}
