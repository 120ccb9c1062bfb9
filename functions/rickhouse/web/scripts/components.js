// Components that several views share.

import { createElement, createSvgElement } from "rickhouse/dom.js";
import { buildEntryHref, buildSearchHref, getCurrentRoute } from "rickhouse/navigation.js";
import { formatTitle } from "rickhouse/text.js";

const LOCAL_DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const UTC_DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });
const LOCAL_DATE_TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function renderDate(timestamp) {
  // A date without a time is stored as midnight UTC, and is the same day in every zone.
  const format = timestamp.endsWith("T00:00:00+00:00") ? UTC_DATE_FORMAT : LOCAL_DATE_FORMAT;
  return createElement("time", { datetime: timestamp }, format.format(new Date(timestamp)));
}

export const renderDateTime = (timestamp) =>
  createElement("time", { datetime: timestamp }, LOCAL_DATE_TIME_FORMAT.format(new Date(timestamp)));
export const renderEntryLink = (entry, anchor) =>
  createElement("a", { href: buildEntryHref(entry.id, anchor), dir: "auto" }, formatTitle(entry));
export const renderField = (label, control) =>
  createElement("label", { class: "field" }, createElement("span", {}, label), control);
export const renderHint = (...text) => createElement("p", { class: "hint" }, text);

export const getLifecycleLabels = (entry) =>
  [
    (entry.archived || entry.status === "archived") && "archived",
    entry.expired && "expired",
    (entry.source_missing || entry.metadata?.source_missing === true) && "file deleted",
    entry.source_differs && "differs from its file",
    entry.deprecated && "deprecated",
    entry.superseded_by?.length && "superseded",
  ].filter(Boolean);
export const renderLifecycleBadges = (entry) =>
  getLifecycleLabels(entry).map((label) => createElement("b", { class: "lifecycle-badge" }, label));

export function renderByline(entry) {
  const writer = entry.written_by && `written by ${entry.written_by}`;
  const items = [entry.project, entry.author, writer, renderDate(entry.created_at)].filter(Boolean);
  return createElement(
    "p",
    { class: "byline" },
    createElement("span", { class: "entry-type" }, entry.entry_type),
    items.map((item) => createElement("span", {}, item)),
  );
}

/** Renders the path of a note's file, which distinguishes notes with the same title. */
export function renderFileLocation({ metadata }, page, slide) {
  const path = typeof metadata?.path === "string" && metadata.path;
  const parts = [path, page != null && `page ${page}`, slide != null && `slide ${slide}`].filter(Boolean);
  return parts.length > 0 && createElement("p", { class: "byline file-location" }, parts.join(" · "));
}

export function renderTagLinks(tags) {
  // In the search view, a tag link narrows the current search.
  const { name, parameters } = getCurrentRoute();
  function renderLink(tag) {
    const linkParameters = new URLSearchParams(name === "search" ? parameters : "");
    if (!linkParameters.has("tags", tag)) linkParameters.append("tags", tag);
    return createElement("a", { class: "tag", href: buildSearchHref(linkParameters) }, tag);
  }
  return tags.length > 0 && createElement("p", { class: "tags" }, tags.map(renderLink));
}

/** Renders `score` (0 to 1) as a circular gauge. */
export function renderScoreRing(score) {
  const renderCircle = (attributes) =>
    createSvgElement("circle", { cx: 22, cy: 22, r: 20, pathLength: 1, ...attributes });
  return createSvgElement(
    "svg",
    { class: "score", viewBox: "0 0 44 44", role: "img", "aria-label": `Score ${score.toFixed(2)}` },
    renderCircle({}),
    renderCircle({ class: "level", "stroke-dasharray": `${Math.max(score, 0)} 1`, transform: "rotate(-90 22 22)" }),
    createSvgElement("text", { x: 22, y: 22 }, score.toFixed(2)),
  );
}

export function renderPanel(heading, ...content) {
  return createElement(
    "section",
    { class: "panel", "aria-label": heading, tabindex: -1 },
    createElement("h2", {}, heading),
    content,
  );
}
