// The entry view's sidebar: the entry's relations, and similar entries that are not linked to it.

import { addTitle, api, createAbortSource, sleep } from "rickhouse/api.js";
import {
  renderEntryLink,
  renderField,
  renderFileLocation,
  renderHint,
  renderLifecycleBadges,
  renderPanel,
  renderScoreRing,
} from "rickhouse/components.js";
import { RANKING, SEARCH_DEBOUNCE_MS } from "rickhouse/config.js";
import { createElement } from "rickhouse/dom.js";
import { loadRegion, renderActionButton, showToast } from "rickhouse/feedback.js";
import { renderRelationGraph } from "rickhouse/graph.js";
import { canWrite } from "rickhouse/status.js";
import { formatIdentifier, formatTitle } from "rickhouse/text.js";

const MAX_SIMILAR_ENTRIES = 5;

// Each relation type's label for the outgoing and for the incoming direction.
const RELATION_LABELS = {
  link: ["links to", "linked from"],
  related: ["related to", "related to"],
  corrects: ["corrects", "corrected by"],
  supersedes: ["supersedes", "superseded by"],
  blocks: ["blocks", "blocked by"],
  depends_on: ["depends on", "needed by"],
  citation: ["cites", "cited by"],
  duplicate: ["duplicates", "duplicated by"],
  mentions: ["mentions", "mentioned by"],
};

export const getRelationLabel = (typeSelect, isOutgoing) =>
  RELATION_LABELS[typeSelect]?.[isOutgoing ? 0 : 1] ?? formatIdentifier(typeSelect);

/** Calls `onNeighbours(neighbours, signal)` each time the relations have been loaded. */
export function renderRelationsSidebar(entry, viewSignal, onNeighbours) {
  const createLoadSignal = createAbortSource(viewSignal);
  const [linkedRegion, similarRegion] = [createElement("div", {}), createElement("div", {})];

  function refresh() {
    const signal = createLoadSignal();
    loadRegion(linkedRegion, signal, async () => {
      const neighbours = await fetchNeighbours(entry, signal);
      await onNeighbours(neighbours, signal);
      if (!neighbours.length) return renderHint("Nothing is linked to this entry yet.");
      return [renderRelationGraph(neighbours), canWrite() && renderUnlinkList(neighbours, renderChangeButton)];
    });
    loadRegion(similarRegion, signal, () => renderSimilarList(entry, signal, renderChangeButton));
  }

  function renderChangeButton(label, description, request, successMessage) {
    const button = renderActionButton(label, { "aria-label": description }, async () => {
      await api.callRelations(typeof request === "function" ? request() : request);
      showToast(successMessage);
      // `refresh` removes the button, which would lose the keyboard focus.
      button.closest(".panel")?.focus({ preventScroll: true });
      refresh();
    });
    // The second click of a double-click may land on the button of the row that has moved up.
    const ignoreRepeatedClick = (event) => event.detail > 1 && event.stopImmediatePropagation();
    button.addEventListener("click", ignoreRepeatedClick, { capture: true });
    return button;
  }

  refresh();
  return createElement(
    "aside",
    {},
    renderPanel("Relations", linkedRegion, canWrite() && renderLinkPicker(entry, viewSignal, renderChangeButton)),
    renderPanel("Similar, not yet linked", similarRegion),
  );
}

/** Returns one object per linked entry, with all relations between it and `entry`. */
async function fetchNeighbours(entry, signal) {
  const requestRelations = (request) => api.callRelations({ entry_id: entry.id, ...request }, signal);
  // The API cannot traverse from an archived entry, so its neighbours are fetched individually.
  const [{ relations }, traversal] = await Promise.all([
    requestRelations({ action: "get" }),
    entry.status !== "archived" && requestRelations({ action: "traverse", hops: 1 }),
  ]);
  const getOtherId = (relation) => (relation.from_id === entry.id ? relation.to_id : relation.from_id);
  const fetchNode = async (id) => addTitle(await api.getEntry(id, signal), signal);
  const nodes = traversal.nodes ?? (await Promise.all([...new Set(relations.map(getOtherId))].map(fetchNode)));
  return nodes.flatMap((node) => {
    const nodeRelations = relations
      .filter((relation) => getOtherId(relation) === node.id)
      .map((relation) => {
        return { ...relation, relationLabel: getRelationLabel(relation.relation_type, relation.from_id === entry.id) };
      });
    return nodeRelations.length
      ? {
          ...node,
          relations: nodeRelations,
          relationLabel: [...new Set(nodeRelations.map((relation) => relation.relationLabel))].join(", "),
          isSuccessor: nodeRelations.some(
            ({ to_id, relation_type }) => to_id === entry.id && ["supersedes", "corrects"].includes(relation_type),
          ),
          isTarget: nodeRelations.some((relation) => relation.to_id === node.id),
          isSource: nodeRelations.some((relation) => relation.from_id === node.id),
        }
      : [];
  });
}

function renderUnlinkList(neighbours, renderChangeButton) {
  const renderRow = (neighbour, { id, relationLabel }) =>
    createElement(
      "li",
      {},
      createElement("div", {}, renderHint(relationLabel), renderEntryLink(neighbour)),
      renderChangeButton(
        "Unlink",
        `Unlink ${formatTitle(neighbour)}`,
        { action: "remove", relation_id: id },
        "Unlinked.",
      ),
    );
  return createElement(
    "details",
    {},
    createElement("summary", {}, "Remove a link"),
    createElement(
      "ul",
      { class: "rows" },
      neighbours.map((neighbour) => neighbour.relations.map((relation) => renderRow(neighbour, relation))),
    ),
  );
}

function renderLinkPicker(entry, viewSignal, renderChangeButton) {
  const createSearchSignal = createAbortSource(viewSignal);
  const typeSelect = createElement(
    "select",
    {},
    Object.keys(RELATION_LABELS).map((name) => new Option(getRelationLabel(name, true), name)),
  );
  const resultsRegion = createElement("div", {});
  const renderRow = ({ entry: otherEntry }) =>
    createElement(
      "li",
      {},
      createElement("div", {}, renderEntryLink(otherEntry), renderFileLocation(otherEntry)),
      renderChangeButton(
        "Link",
        `Link to ${formatTitle(otherEntry)}`,
        () => ({ action: "add", from_id: entry.id, to_id: otherEntry.id, relation_type: typeSelect.value }),
        "Linked.",
      ),
    );

  function oninput({ target: { value: query } }) {
    const signal = createSearchSignal();
    loadRegion(resultsRegion, signal, async () => {
      await sleep(SEARCH_DEBOUNCE_MS, signal);
      const { results } = query.trim()
        ? await api.searchEntries({ query, ranking: RANKING, limit: MAX_SIMILAR_ENTRIES + 1 }, signal)
        : { results: [] };
      return createElement(
        "ul",
        { class: "rows" },
        results.filter((result) => result.entry.id !== entry.id).map(renderRow),
      );
    });
  }

  return createElement(
    "details",
    { class: "picker" },
    createElement("summary", {}, "Add a link"),
    renderField("This entry", typeSelect),
    renderField(
      "Which entry",
      createElement("input", { oninput, autocomplete: "off", placeholder: "Its title, or what it says" }),
    ),
    resultsRegion,
  );
}

async function renderSimilarList(entry, signal, renderChangeButton) {
  if (entry.status === "archived") return renderHint("An archived entry is not compared with the others.");
  const { suggestions } = await api.callRelations(
    { action: "suggest_links", entry_id: entry.id, limit: MAX_SIMILAR_ENTRIES },
    signal,
  );
  if (!suggestions.length) return renderHint("No other entry comes close.");
  return createElement(
    "ul",
    { class: "rows suggestions" },
    suggestions.map((otherEntry) => {
      const request = { action: "add", from_id: entry.id, to_id: otherEntry.id, relation_type: "related" };
      return createElement(
        "li",
        {},
        renderScoreRing(otherEntry.score),
        createElement("div", {}, renderEntryLink(otherEntry), renderLifecycleBadges(otherEntry)),
        canWrite() && renderChangeButton("Link", `Link ${formatTitle(otherEntry)}`, request, "Linked."),
        renderHint(otherEntry.reason),
      );
    }),
  );
}
