// Text formatting, and conversion of Markdown to plain text.

import { TITLE_LENGTH } from "rickhouse/config.js";

const ATX_HEADING = /^ {0,3}#{1,6}\s+/;
export const WIKILINK = /!?\[\[([^[\]|\n]+)(?:\|([^[\]\n]*))?\]\]/g;
// Inline code, emphasis and links. Asterisks inside a word or a path, as in 2**5, are literal.
const INLINE_MARKUP =
  /`([^`\n]+)`|(?<![\w/*])(\*\*?)(?![\s/*])([^\n]+?)(?<![\s/])\2(?![\w/*])|(?<![\w\]])!?\[([^[\]\n]*)\]\([^()\n]*\)/g;
// A line break within a paragraph: not after a heading, and not before a blank line, a list item or a table row.
const SOFT_LINE_BREAK = /\n(?<!^#.*\n|\n\n)(?!\s*(?:[\n|#]|[*+-] |\d+[.)] ))/gm;
const SETEXT_HEADING = /^\s*.+\r?\n {0,3}=+\s*$/m;

export const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
export function formatDuration(seconds) {
  if (seconds >= 2 * 3600) return formatCount(Math.round(seconds / 3600), "hour");
  return seconds >= 2 * 60 ? formatCount(Math.round(seconds / 60), "minute") : formatCount(seconds, "second");
}
export const formatIdentifier = (name) => name.replaceAll("_", " ");
export const getFirstLine = (text) => text.trim().split(/[\r\n]/, 1)[0];

export function decodePercentEncoding(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function toPlainText(markdown) {
  return markdown
    .replace(/^ {0,3}(#{1,6}\s+|```.*|> ?)/gm, "")
    .replace(/^ {0,3}(=+|-{3,})\s*$/gm, "")
    .replace(WIKILINK, (_, target, alias) => alias || target)
    .replace(INLINE_MARKUP, (_, code, __, emphasized, label) => code ?? toPlainText(emphasized ?? label))
    .trim();
}

/** Converts an excerpt of Markdown to plain text with one line per heading, paragraph or list item. */
export function toPreviewText(markdown) {
  const blocks = markdown
    .replaceAll("\r", "")
    .replace(SOFT_LINE_BREAK, " ")
    .replace(/^[ \t]*[*+-] /gm, "• ")
    // The excerpt may end inside a link.
    .replace(/!?\[([^[\]\n]*)\]\([^()\n]*…$/, "$1…");
  return toPlainText(blocks).replace(/\n\s*\n/g, "\n");
}

export function getMetadataTitle(entry) {
  return typeof entry.metadata?.title === "string" ? entry.metadata.title.trim() : "";
}

/** Returns the server's `entry.title` as plain text, with an ellipsis if it was truncated, or else the id. */
export function formatTitle(entry) {
  const codePoints = [...(entry.title ?? "")];
  const title = toPlainText(codePoints.join("")) || entry.id;
  return codePoints.length < TITLE_LENGTH ? title : `${title}…`;
}

/** Returns `text` without its first line if that line equals `title`. */
export function stripTitleLine(text, title) {
  const line = getFirstLine(text);
  return toPlainText(line) === title ? text.trim().slice(line.length) : text;
}

/** Whether the title comes from metadata or a heading, rather than from an ordinary first line. */
export function hasExplicitTitle(entry) {
  const text = entry.content ?? entry.content_preview;
  return (
    Boolean(getMetadataTitle(entry)) || ATX_HEADING.test(getFirstLine(text)) || text.match(SETEXT_HEADING)?.index === 0
  );
}

export const buildQueryString = (values) =>
  new URLSearchParams(Object.entries(values).flatMap(([name, value]) => [value].flat().map((item) => [name, item])));
