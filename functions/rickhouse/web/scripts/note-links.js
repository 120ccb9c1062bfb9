// Links between notes. A link has no `href` until it is matched to one of the entry's relations.

import { api } from "rickhouse/api.js";
import { createElement } from "rickhouse/dom.js";
import { buildEntryHref, getCurrentRoute } from "rickhouse/navigation.js";
import { formatTitle, WIKILINK } from "rickhouse/text.js";

export function renderNoteLink(target, section, label) {
  const href = !target.trim() && section && buildEntryHref(getCurrentRoute().id, { section });
  return createElement(
    "a",
    { class: "note-link", href: href || null, "data-target": target, "data-section": section },
    label,
  );
}

export function renderWikilinks(text) {
  const nodes = [];
  let offset = 0;
  for (const match of text.matchAll(WIKILINK)) {
    const [matchedText, target, alias] = match;
    nodes.push(
      text.slice(offset, match.index),
      renderNoteLink(target.split(/[#^]/)[0], target.split("#").slice(1).at(-1), alias || target),
    );
    offset = match.index + matchedText.length;
  }
  return [...nodes, text.slice(offset)];
}

/** Sets each link's `href`. The server resolves links: a relation's `targets` holds their spellings in the text. */
export async function resolveNoteLinks(body, entry, neighbours, selfLinkTargets, signal) {
  const links = [...body.querySelectorAll(".note-link")].filter((link) => link.dataset.target.trim());
  if (!links.length) return;
  const { relations } = await api.callRelations({ action: "get", entry_id: entry.id, direction: "outgoing" }, signal);
  for (const link of links) {
    const isLinkTarget = (target) => target.trim() === link.dataset.target.trim();
    const relation = relations.find(({ targets }) => targets?.some(isLinkTarget));
    if (!relation && [entry.id, ...selfLinkTargets].some(isLinkTarget)) {
      link.dataset.target = "";
      link.href = buildEntryHref(entry.id, { section: link.dataset.section });
      continue;
    }
    const linkedEntry = neighbours.find(({ id }) => id === relation?.to_id);
    link.title = linkedEntry ? formatTitle(linkedEntry) : "No linked entry matches this";
    if (linkedEntry) link.href = buildEntryHref(linkedEntry.id, { section: link.dataset.section });
    else link.removeAttribute("href");
  }
}
