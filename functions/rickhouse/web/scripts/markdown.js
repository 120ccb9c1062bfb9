// Markdown rendering. The server's HTML is parsed in an inert document, and only allowlisted tags and attributes are
// copied.

import { api } from "rickhouse/api.js";
import { createElement } from "rickhouse/dom.js";
import { renderNoteLink, renderWikilinks } from "rickhouse/note-links.js";
import { decodePercentEncoding } from "rickhouse/text.js";

const ALLOWED_TAGS = new Set(
  "p br hr sup blockquote pre code em strong s ul ol li table thead tbody tr th td h1 h2 h3 h4 h5 h6".split(" "),
);
const EXTERNAL_LINK = /^(https?:\/\/|mailto:)/i;

/** Returns the entry's rendered content as `prose`, its `title`, and the targets of its links to itself. */
export async function renderEntryContent(entry, signal) {
  const reply = await api.renderMarkdown({ markdown: entry.content, metadata: entry.metadata }, signal);
  // Table cells are aligned by a style attribute, which the Content-Security-Policy reports even in an inert document.
  const source = reply.html.replaceAll(' style="text-align:', ' data-align="');
  const parsed = new DOMParser().parseFromString(source, "text/html");
  const prose = createElement("div", { class: "prose" }, sanitizeChildren(parsed.body));
  return { title: reply.title, prose, selfLinkTargets: reply.self_link_targets };
}

function sanitizeChildren(parent) {
  return [...parent.childNodes].map((node) => {
    if (node.nodeType === Node.ELEMENT_NODE) return sanitizeElement(node);
    if (node.nodeType !== Node.TEXT_NODE) return null;
    return parent.closest("code, a") ? node.data : renderWikilinks(node.data);
  });
}

function sanitizeElement(node) {
  const children = sanitizeChildren(node);
  if (node.localName === "a") return sanitizeLink(node.getAttribute("href") ?? "", children, node.id);
  if (node.matches(".admonition")) return createElement("blockquote", {}, children);
  if (node.matches(".admonition-title")) return createElement("p", {}, createElement("strong", {}, children));
  if (!ALLOWED_TAGS.has(node.localName)) return children;
  // The entry's title is the page's only first-level heading.
  const tag = node.localName === "h1" ? "h2" : node.localName;
  return createElement(
    tag,
    {
      start: tag === "ol" && node.start,
      "data-lines": node.getAttribute("data-lines"),
      "data-anchor": node.id || null,
      "data-align": node.getAttribute("data-align"),
      dir: node.parentNode.localName === "body" && "auto",
      tabindex: (tag === "pre" || tag === "table") && 0,
    },
    children,
  );
}

function sanitizeLink(href, children, anchor) {
  if (EXTERNAL_LINK.test(href))
    return createElement("a", { href, target: "_blank", rel: "noopener noreferrer" }, children);
  const link = renderNoteLink(
    decodePercentEncoding(href.split(/[#?]/)[0]),
    decodePercentEncoding(href.split("#")[1] ?? ""),
    children,
  );
  if (anchor) link.dataset.anchor = anchor;
  return link;
}
