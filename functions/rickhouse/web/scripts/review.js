// The review view: pending conflicts, duplicates and suggested links, and past decisions.

import { api, createAbortSource } from "rickhouse/api.js";
import { renderField } from "rickhouse/components.js";
import { MAX_PAGE_SIZE } from "rickhouse/config.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { loadRegion, renderActionButton, renderEmptyState, showToast } from "rickhouse/feedback.js";
import { renderFacetSelect, updateFacetCounts } from "rickhouse/filters.js";
import { setDocumentTitle } from "rickhouse/navigation.js";
import { DECISION_HEADINGS, renderReviewCard } from "rickhouse/review-card.js";
import { formatPairName } from "rickhouse/review-pair.js";
import { canWrite, formatJudgeBacklog, MAX_DISPLAYED_COUNT, refreshStatus, storeStatus } from "rickhouse/status.js";
import { formatCount } from "rickhouse/text.js";

const PAIRS_PER_PAGE = 10;
// Clicks on decision buttons are ignored for this long after the cards move, since they were aimed at the previous
// card.
const CLICK_GUARD_MS = 500;
// The statuses with which the server refuses an action on a pair that has changed, among other requests.
const REFUSAL_STATUSES = [400, 404, 409];

export function renderReviewView({ id, parameters }, viewSignal) {
  setDocumentTitle("Review");
  const [showsDecisions, project] = [id === "decided", parameters.get("project")];
  const createLoadSignal = createAbortSource(viewSignal);
  const summary = createElement("p", { class: "summary", role: "status" });
  const queue = createElement("div", {});
  const notices = createElement("div", {});
  const skippedIds = new Set();
  const sentenceDrafts = new Map();
  let cardsByKey = new Map(),
    displayedIds = new Set(),
    limit = PAIRS_PER_PAGE,
    movedAt = -Infinity;

  function refresh() {
    const signal = createLoadSignal();
    return loadRegion(queue, signal, async () => {
      const action = showsDecisions ? "list_decisions" : "list_candidates";
      const reply = await api.callRelations(
        { action, project, limit: Math.min(limit + skippedIds.size, MAX_PAGE_SIZE) },
        signal,
      );
      // A card is reused only while it displays the entry versions that its decision would send.
      const getCardKey = (pair) => [pair.id, pair.from_entry.version, pair.to_entry.version, pair.decided_at].join();
      const pairs = reply.candidates.filter((pair) => !skippedIds.has(pair.id));
      displayedIds = new Set(pairs.map((pair) => pair.id));
      cardsByKey = new Map(
        pairs.map((pair) => [
          getCardKey(pair),
          cardsByKey.get(getCardKey(pair)) ?? renderReviewCard(pair, viewSignal, actions),
        ]),
      );
      replaceChildren(
        summary,
        showsDecisions
          ? `${formatCount(reply.total_count, "decision")}, latest first.`
          : formatQueueSummary(reply.total_count),
      );
      const moreButton =
        reply.total_count > reply.count &&
        renderActionButton("Show more", {}, () => {
          limit += PAIRS_PER_PAGE;
          return refresh();
        });
      return cardsByKey.size || moreButton
        ? [...cardsByKey.values(), moreButton]
        : renderEmptyState(
            showsDecisions ? "No decisions yet" : skippedIds.size ? "Only skipped pairs are left" : "Nothing to review",
            "When two entries seem to repeat or contradict each other, they wait here.",
          );
    });
  }

  /** Reloads the queue, since one decision can remove or add other pairs, and focuses the card that replaces `card`. */
  async function advanceQueue(card) {
    const index = [...queue.children].indexOf(card);
    refreshStatus();
    await refresh();
    movedAt = performance.now();
    if (!viewSignal.aborted) (queue.children[index] ?? queue.lastElementChild).focus({ preventScroll: true });
  }

  async function undo(pair, card, decidedAt = pair.decided_at) {
    try {
      await api.callRelations({ action: "undo", relation_id: pair.id, decided_at: decidedAt });
      showToast(`Undone: ${formatPairName(pair)} wait for review again.`);
    } catch (error) {
      showToast(await explainRefusedUndo(pair, decidedAt, error));
    }
    await advanceQueue(card);
  }

  async function decide(pair, card, request, successMessage) {
    const displayedVersions = { from_version: pair.from_entry.version, to_version: pair.to_entry.version };
    try {
      const reply = await api.callRelations({
        action: "resolve_candidate",
        relation_id: pair.id,
        ...displayedVersions,
        ...request,
      });
      if (reply.already_decided) {
        showToast(formatEarlierDecision(pair, reply));
      } else {
        sentenceDrafts.delete(pair.id);
        const undoButton = renderActionButton("Undo", {}, () => undo(pair, card, reply.decided_at));
        showToast(`${formatPairName(pair)}: ${successMessage}`, undoButton);
      }
    } catch (error) {
      showToast(await explainRefusedDecision(pair, error));
    }
    await advanceQueue(card);
    showOrphanedDraft(pair);
  }

  /** Shows the sentence that the user typed for `pair`, if no card is left to hold it. */
  function showOrphanedDraft(pair) {
    const draft = sentenceDrafts.get(pair.id);
    if (!draft || displayedIds.has(pair.id)) return;
    const message = `Your sentence for ${formatPairName(pair)} was not saved: `;
    const notice = createElement("p", { class: "notice" }, message, createElement("q", { dir: "auto" }, draft.text));
    notices.append(notice);
    notice.scrollIntoView({ block: "nearest" });
  }

  async function queueSuggestions() {
    const reply = await api.callRelations({ action: "suggest_links", project });
    showToast(
      `Scanned ${formatCount(reply.nodes_scanned, "entry", "entries")}, and queued ` +
        `${formatCount(reply.candidates_queued, "suggested link")} below any conflicts and duplicates.`,
      reply.truncated && renderActionButton("Scan more", {}, queueSuggestions),
    );
    if (!viewSignal.aborted) await refresh();
  }

  const skip = (pair, card) => skippedIds.add(pair.id) && advanceQueue(card);
  const actions = { decide, undo, skip, sentenceDrafts };
  queue.addEventListener(
    "click",
    (event) => {
      const isAccidental = event.detail > 1 || (event.detail === 1 && performance.now() - movedAt < CLICK_GUARD_MS);
      if (isAccidental && event.target.closest(".decisions, .undo")) event.stopPropagation();
    },
    { capture: true },
  );

  const buildReviewHref = (subpath, selectedProject) =>
    `#/review${subpath}${selectedProject ? `?${new URLSearchParams({ project: selectedProject })}` : ""}`;
  const projectSelect = renderFacetSelect("project", project);
  updateFacetCounts(projectSelect, {}, viewSignal);
  projectSelect.addEventListener("change", () =>
    location.assign(buildReviewHref(showsDecisions ? "/decided" : "", projectSelect.value)),
  );
  refresh();
  return createElement(
    "div",
    { class: "review" },
    createElement(
      "header",
      {},
      createElement("h1", {}, showsDecisions ? "Past decisions" : "Review"),
      renderField("Project", projectSelect),
      !showsDecisions && canWrite() && renderActionButton("Suggest links", {}, queueSuggestions),
      createElement(
        "a",
        { class: "button", href: buildReviewHref(showsDecisions ? "" : "/decided", project) },
        showsDecisions ? "Waiting pairs" : "Past decisions",
      ),
    ),
    summary,
    notices,
    queue,
  );
}

/** Returns the current decision on `pair`, or undefined if it has none. */
async function fetchDecision(pair) {
  const request = { action: "list_decisions", entry_id: pair.from_id, kind: pair.kind, limit: MAX_PAGE_SIZE };
  return (await api.callRelations(request)).candidates.find(({ id }) => id === pair.id);
}

const formatDecision = ({ decided_by, decision }) => `${decided_by} (${DECISION_HEADINGS[decision].toLowerCase()})`;
const formatEarlierDecision = (pair, decision) =>
  `${formatPairName(pair)}: already decided by ${formatDecision(decision)}. Your choice was not applied.`;

/** Returns the message for a decision that was refused because `pair` has changed. Throws any other `error`. */
async function explainRefusedDecision(pair, error) {
  if (!REFUSAL_STATUSES.includes(error.status)) throw error;
  const decision = await fetchDecision(pair);
  if (decision) return formatEarlierDecision(pair, decision);
  if (error.status === 400) throw error;
  return `${formatPairName(pair)} changed meanwhile, so nothing was decided.`;
}

/** Returns the message for an undo that was refused because the decision is stale. Throws any other `error`. */
async function explainRefusedUndo(pair, decidedAt, error) {
  if (!REFUSAL_STATUSES.includes(error.status)) throw error;
  const decision = await fetchDecision(pair);
  if (!decision) return `${formatPairName(pair)}: this decision no longer exists, so nothing was undone.`;
  if (decision.decided_at === decidedAt) throw error;
  return `${formatPairName(pair)}: decided again by ${formatDecision(decision)}, so nothing was undone.`;
}

function formatQueueSummary(totalCount) {
  const modelError = storeStatus.judge.problem;
  const pairCount =
    totalCount > MAX_DISPLAYED_COUNT ? `Over ${MAX_DISPLAYED_COUNT} pairs` : formatCount(totalCount, "pair");
  return [
    totalCount > 0 && `${pairCount} to look at, most certain first. `,
    formatJudgeBacklog(),
    modelError && "The NLI model could not be loaded, so reworded conflicts are missed. ",
    totalCount > 0 && !canWrite() && "Your token is read-only, so you cannot decide them.",
  ];
}
