// URLs of views. The route is in the URL fragment, so links work under any path prefix and never reach the server.

import { buildQueryString, decodePercentEncoding } from "rickhouse/text.js";

const buildAnchorQuery = ({ lines, section }) =>
  lines ? `?lines=${lines.join("-")}` : section ? `?${buildQueryString({ section })}` : "";
export const buildEntryHref = (id, anchor = {}) => `#/entry/${encodeURIComponent(id)}${buildAnchorQuery(anchor)}`;
export const buildEditHref = (id) => `#/edit/${encodeURIComponent(id)}`;
export const buildSearchHref = (parameters) => `#/?${new URLSearchParams(parameters)}`.replace(/\?$/, "");

export function getCurrentRoute() {
  const [, name, id, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { name: name || "search", id: decodePercentEncoding(id), parameters: new URLSearchParams(query) };
}

export function setDocumentTitle(title) {
  document.title = title ? `${title} · Rickhouse` : "Rickhouse";
}

/** Renders the current route again. Uses an event, because the router imports the views that call this. */
export function reloadView() {
  dispatchEvent(new Event("reloadview"));
}
