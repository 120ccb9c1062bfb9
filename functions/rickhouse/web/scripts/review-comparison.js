// The body of a review card: both entries' texts side by side, and the outcome of a past decision.

import { api } from "rickhouse/api.js";
import { renderHint } from "rickhouse/components.js";
import { fetchDiff, renderDiffTable, renderSegments, renderTextDiff } from "rickhouse/diff.js";
import { createElement } from "rickhouse/dom.js";
import { truncateEnd, truncateStart } from "rickhouse/review-pair.js";

const CONTEXT_LINES = 2;
const CONTEXT_CHARACTERS = 160;
const LINE_BREAK_SEGMENT = { before: "\n", after: "\n", differs: false };

export async function renderComparison(pair, sides, headings, signal) {
  if (pair.evidence) return renderLinkEvidence(pair, sides, headings);
  const texts = await fetchComparedTexts(pair, sides, signal);
  if (!sides.every((side) => side.evidence)) return renderTextDiff(...texts, headings, signal);
  return renderSentenceComparison(sides, texts, headings, signal);
}

/** Returns the text of each side. For an import's proposal, that is the text that keeping the side would write. */
async function fetchComparedTexts(pair, sides, signal) {
  if (pair.choices?.some(({ effect }) => effect === "replace_content")) {
    const { candidates } = await api.callRelations({ action: "list_candidates", entry_id: pair.from_id }, signal);
    const current = candidates.find(({ id }) => id === pair.id);
    if (!current) throw new Error("This pair is no longer waiting for review.");
    return sides.map(({ id }) => (id === pair.from_id ? current.from_entry : current.to_entry).resolved_content);
  }
  return Promise.all(sides.map(async (side) => (await api.getEntry(side.id, signal, side.version)).content));
}

/** Returns the mention in `side` of a suggested link, or else its similar passage. */
export const findQuotation = ({ evidence }, side) =>
  [evidence?.mention, ...(evidence?.passages ?? [])].find((quotation) => quotation?.entry_id === side.id);

function renderLinkEvidence(pair, sides, headings) {
  const renderCell = (side) => {
    const { text, phrase } = findQuotation(pair, side) ?? { text: side.content_preview };
    const [before, ...after] = phrase ? text.split(phrase) : [text];
    const highlight = phrase && createElement("mark", {}, phrase);
    return createElement("td", { dir: "auto" }, before, highlight, after.join(phrase));
  };
  return [renderHint(pair.reason), renderQuotationTable(headings, sides.map(renderCell))];
}

/** Renders each conflicting sentence with its surrounding lines, and marks the words that differ. */
async function renderSentenceComparison(sides, texts, headings, signal) {
  const diff = await fetchDiff(...sides.map((side) => side.evidence.sentence), "full", signal);
  const rows = diff.blocks.flatMap((block) => block.rows);
  const segments = rows.flatMap((row, index) => (index ? [LINE_BREAK_SEGMENT, ...row] : row));
  const cells = ["before", "after"].map((sideName, index) => {
    const [above, below] = getSurroundingText(texts[index], sides[index].evidence);
    const sentence = createElement("mark", {}, renderSegments(segments, sideName));
    return createElement("td", { dir: "auto" }, above, sentence, below);
  });
  return renderQuotationTable(headings, cells);
}

/** Returns the parts of `text` directly before and after `sentence`. */
function getSurroundingText(text, { sentence, lines: [first, last] }) {
  const lines = text.split("\n");
  const [before, ...after] = lines
    .slice(first - 1, last)
    .join("\n")
    .split(sentence);
  const above = [...lines.slice(Math.max(first - 1 - CONTEXT_LINES, 0), first - 1), before].join("\n").trimStart();
  const below = [after.join(sentence), ...lines.slice(last, last + CONTEXT_LINES)].join("\n").trimEnd();
  return [truncateStart(above, CONTEXT_CHARACTERS), truncateEnd(below, CONTEXT_CHARACTERS)];
}

function renderQuotationTable(headings, cells) {
  const table = renderDiffTable(headings, createElement("tr", {}, cells));
  table.classList.add("context");
  return table;
}

/** Renders the change that an `edit` decision made to the sentence of `editedSide`. */
export function renderSentenceReplacement(pair, editedSide, signal) {
  const headings = ["The sentence before", "The new sentence"];
  return renderTextDiff(editedSide.evidence.sentence, pair.new_sentence, headings, signal);
}
