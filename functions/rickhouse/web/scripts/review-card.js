// One pair in the review queue: its two entries and the decision buttons.

import { renderDate, renderDateTime, renderField, renderHint, renderScoreRing } from "rickhouse/components.js";
import { createElement, replaceChildren } from "rickhouse/dom.js";
import { loadRegion, renderActionButton, runExclusively } from "rickhouse/feedback.js";
import { buildEntryHref } from "rickhouse/navigation.js";
import { findQuotation, renderComparison, renderSentenceReplacement } from "rickhouse/review-comparison.js";
import { formatShortTitle, sortPairEntries } from "rickhouse/review-pair.js";
import { canWrite } from "rickhouse/status.js";
import { formatIdentifier, formatTitle } from "rickhouse/text.js";

const PAIR_HEADINGS = {
  conflict: "These seem to conflict",
  duplicate: "These seem to say the same",
  link: "A suggested link",
};
const KEEP_EFFECTS = {
  replace_content: "The entry gets this text",
  archive_entry: "Archives the other",
  edit_sentence: "Edits the other’s sentence",
};
const OTHER_DECISIONS = {
  duplicate: { label: "Duplicates", effect: "Marks them, and keeps both", successMessage: "marked as duplicates." },
  related: { label: "Related", effect: "Links them, and keeps both", successMessage: "linked as related." },
  reject: { label: "Dismiss", effect: "Never asks about this again", successMessage: "dismissed." },
};
export const DECISION_HEADINGS = {
  accept: "Accepted",
  supersedes: "One side archived",
  edit: "A sentence replaced",
  duplicate: "Marked as duplicates",
  related: "Linked as related",
  reject: "Dismissed",
};
const VERDICT_LABELS = { confirmed: "Confirmed by a caller", denied: "Denied by a caller" };
// What each effect did to the side that was not kept.
const OUTCOME_LABELS = { replace_content: "Not kept", archive_entry: "Archived", edit_sentence: "Edited" };

/** `actions` has the callbacks `decide`, `undo` and `skip`, and `sentenceDrafts`, a map from pair id to typed text. */
export function renderReviewCard(pair, signal, actions) {
  const sides = sortPairEntries(pair);
  const body = createElement("div", {});
  const card = createElement(
    "section",
    { class: "panel review-card", tabindex: -1, "aria-label": formatTitle(sides[1]) },
    renderCardHeader(pair),
    pair.verdict &&
      renderHint(
        VERDICT_LABELS[pair.verdict],
        pair.reasoning ? [": ", createElement("bdi", {}, pair.reasoning)] : ".",
      ),
    body,
  );
  const headings = sides.map((side) => renderSideHeading(pair, side));
  // The buttons are rendered with the comparison, so that no decision is possible before it has loaded.
  loadRegion(body, signal, async () => [
    createElement("div", { class: "comparison" }, await renderComparison(pair, sides, headings, signal)),
    pair.new_sentence && (await renderSentenceReplacement(pair, sides[0], signal)),
    canWrite() && (pair.decision ? renderUndoButton(pair, card, actions) : renderDecisionControls(pair, card, actions)),
  ]);
  return card;
}

function renderCardHeader(pair) {
  return createElement(
    "header",
    {},
    renderScoreRing(pair.suggestion_score),
    createElement("h2", {}, pair.decision ? DECISION_HEADINGS[pair.decision] : PAIR_HEADINGS[pair.kind]),
    pair.decision
      ? renderHint(`by ${pair.decided_by}, `, renderDateTime(pair.decided_at))
      : pair.kind === "conflict" && !pair.newer_id && renderHint("It is not known which is newer."),
  );
}

/** Returns "Older" or "Newer" if the order is known. Otherwise the label is the position, in any layout. */
function getSideLabel(pair, side) {
  if (pair.newer_id) return side.id === pair.newer_id ? "Newer" : "Older";
  return side === sortPairEntries(pair)[0] ? "First" : "Second";
}

function renderSideHeading(pair, side) {
  const isKept = side.id === pair.retained_id;
  const badgeClass = isKept ? "lifecycle-badge kept" : "lifecycle-badge";
  const href = buildEntryHref(side.id, { lines: (side.evidence ?? findQuotation(pair, side))?.lines });
  const hasLabel = pair.newer_id || !(pair.evidence || pair.decision);
  const bylineItems = [
    side.evidence?.heading,
    side.project,
    side.author,
    side.changed_at ? renderDate(side.changed_at) : "undated",
    side.evidence?.source_differs && "differs from its file",
  ];
  return [
    pair.retained_id && createElement("b", { class: badgeClass }, isKept ? "Kept" : OUTCOME_LABELS[pair.effect]),
    createElement("a", { href, dir: "auto" }, hasLabel && `${getSideLabel(pair, side)}: `, formatShortTitle(side)),
    createElement(
      "p",
      { class: "byline" },
      bylineItems.filter(Boolean).map((item) => createElement("span", {}, item)),
    ),
  ];
}

function renderUndoButton(pair, card, actions) {
  const button = renderActionButton("Undo", {}, () => actions.undo(pair, card));
  return createElement("div", { class: "actions undo" }, button);
}

/** Renders the decision buttons, or the sentence form if the user typed in it on an earlier card of `pair`. */
function renderDecisionControls(pair, card, actions) {
  const sides = sortPairEntries(pair);
  const decide = (request, successMessage) => actions.decide(pair, card, request, successMessage);
  const choices = createElement("div", { class: "decisions", role: "group", "aria-label": "Decision" });
  const renderChoice = (label, effect, isSuggested, action) =>
    createElement(
      "button",
      { class: isSuggested && "primary", onclick: () => runExclusively(choices, action) },
      label,
      " ",
      createElement("small", {}, effect),
    );

  function renderForm(retainedId) {
    const form = renderSentenceForm(pair, retainedId, actions.sentenceDrafts, decide, () => form.replaceWith(choices));
    return form;
  }

  function renderKeepChoice(retained, index) {
    const choice = pair.choices.find(({ keep }) => keep === retained.id);
    if (!choice) return null;
    const request = { decision: choice.decision, keep: choice.keep };
    const handlers = {
      replace_content: () => decide(request, "resolved."),
      archive_entry: () => decide(request, `“${formatShortTitle(sides[1 - index])}” is archived.`),
      edit_sentence: async () => {
        const form = renderForm(retained.id);
        choices.replaceWith(form);
        form.elements.text.focus();
      },
    };
    const label = `Keep ${getSideLabel(pair, retained).toLowerCase()}`;
    return renderChoice(label, KEEP_EFFECTS[choice.effect], choice.is_suggested, handlers[choice.effect]);
  }

  function renderOtherChoice({ decision, is_suggested }) {
    const { label, effect, successMessage } = OTHER_DECISIONS[decision];
    return renderChoice(label, effect, is_suggested, () => decide({ decision }, successMessage));
  }

  // Only a suggested link has an Accept button. On other cards, `accept` equals the highlighted choice.
  replaceChildren(
    choices,
    pair.kind === "link"
      ? renderChoice("Accept", `Links them as ${formatIdentifier(pair.relation_type)}`, true, () =>
          decide({ decision: "accept" }, "linked."),
        )
      : sides.map(renderKeepChoice),
    pair.choices.filter(({ decision }) => decision in OTHER_DECISIONS).map(renderOtherChoice),
    renderChoice("Skip", "Decide later", false, async () => actions.skip(pair, card)),
  );
  const draft = actions.sentenceDrafts.get(pair.id);
  return draft ? renderForm(draft.retainedId) : choices;
}

function renderSentenceForm(pair, retainedId, sentenceDrafts, decide, close) {
  const stale = retainedId === pair.from_id ? pair.to_entry : pair.from_entry;
  const oninput = (event) => sentenceDrafts.set(pair.id, { retainedId, text: event.target.value });
  const cancel = () => {
    sentenceDrafts.delete(pair.id);
    close();
  };
  const saveButton = createElement("button", { class: "primary" }, "Replace the sentence");
  const onsubmit = (event) => {
    event.preventDefault();
    const request = { decision: "edit", keep: retainedId, text: event.target.elements.text.value };
    runExclusively(saveButton, () => decide(request, `the sentence in “${formatShortTitle(stale)}” is replaced.`));
  };
  return createElement(
    "form",
    { class: "editor", onsubmit, oninput },
    renderField(
      `The new sentence in “${formatShortTitle(stale)}”`,
      createElement(
        "textarea",
        { name: "text", rows: 2, required: true, dir: "auto" },
        sentenceDrafts.get(pair.id)?.text ?? stale.rewording ?? stale.evidence.sentence,
      ),
    ),
    createElement(
      "div",
      { class: "actions" },
      saveButton,
      createElement("button", { type: "button", onclick: cancel }, "Cancel"),
    ),
  );
}
