// Client for the HTTP API. Paths are relative to the page's URL.

import { API_ROOT } from "rickhouse/config.js";
import { buildQueryString } from "rickhouse/text.js";
import { promptForOtherAccount, promptForToken } from "rickhouse/token-dialog.js";
import { getSavedToken, hasProviderSession, renewToken } from "rickhouse/token.js";

// Longer than API Gateway's timeout, so that the gateway's error response arrives first.
const REQUEST_TIMEOUT_MS = 31_000;
const FIELD_LABELS = {
  content: "The text",
  query: "The search",
  tags: "A tag",
  tag_prefix: "The tag",
  author: "The author",
  project: "The project",
  metadata: "The details",
  date_from: "From",
  date_to: "Until",
  as_of: "As of",
  markdown: "The text",
  text: "The text",
};

const browserTimezone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
// A browser that cannot identify the system's zone reports "Etc/Unknown" or nothing, and uses UTC.
const timezone = browserTimezone && browserTimezone !== "Etc/Unknown" ? browserTimezone : "UTC";

class ApiError extends Error {
  constructor(message, status, details) {
    super(message);
    this.status = status;
    this.details = details;
  }
}

export const api = {
  getStatus: () => sendRequest("GET", "/status"),
  listEntries: (filters, signal) =>
    sendRequest("GET", `/entries?${buildQueryString({ timezone, ...filters })}`, null, signal),
  listRevisions: (filters, signal) =>
    sendRequest("GET", `/history?${buildQueryString({ timezone, ...filters })}`, null, signal),
  revertEntry: (request) => sendRequest("POST", "/reversions", request),
  getEntry: (id, signal, version) =>
    sendRequest(
      "GET",
      `${buildEntryPath(id)}?${version ? `version=${version}` : "include_archived=true"}`,
      null,
      signal,
    ),
  storeEntry: (fields) => sendRequest("POST", "/entries", fields),
  updateEntry: (id, fields) => sendRequest("PATCH", buildEntryPath(id), fields),
  searchEntries: (request, signal) => sendRequest("POST", "/search", { timezone, ...request }, signal),
  findSimilar: (request, signal) => sendRequest("POST", "/find-similar", request, signal),
  callRelations: (request, signal) => sendRequest("POST", "/relations", request, signal),
  renderMarkdown: (request, signal) => sendRequest("POST", "/render", request, signal),
  compareVersions: (request, signal) => sendRequest("POST", "/compare", request, signal),
};

/** Returns `entry` with its `title`, which summaries and graph nodes have but full entries do not. */
export async function addTitle(entry, signal) {
  const { title } = await api.renderMarkdown({ markdown: entry.content, metadata: entry.metadata }, signal);
  return { ...entry, title };
}

const buildEntryPath = (id) => `/entries/${encodeURIComponent(id)}`;

/**
 * Returns the parsed reply, or throws `ApiError`. After a 401, renews the token or prompts for one, and retries.
 * `canRenew` is false on the retry after a renewal, because the server may reject every token from the provider.
 */
async function sendRequest(method, path, body, signal, canRenew = true) {
  const token = getSavedToken();
  const { response, reply } = await fetchReply(method, path, body, signal, token);
  if (response.ok && reply) return reply;
  const message = reply?.message ?? `The server responded with HTTP status ${response.status}.`;
  // A concurrent request may have replaced the token already.
  const isTokenCurrent = () => token === getSavedToken();
  if (response.status === 401) {
    if (canRenew && isTokenCurrent()) await renewToken();
    if (!isTokenCurrent()) return sendRequest(method, path, body, signal, !hasProviderSession());
    await promptForToken(message);
  } else if (response.status === 403 && path === "/status" && hasProviderSession()) {
    // Every role may read the status, so the user has no grant.
    await promptForOtherAccount(message);
  } else {
    throw new ApiError(formatErrorMessage(message), response.status, reply?.details);
  }
  return sendRequest(method, path, body, signal);
}

async function fetchReply(method, path, body, signal, token) {
  const headers = {
    "Content-Type": "application/json",
    "Rickhouse-Via": "page",
    ...(token && { Authorization: `Bearer ${token}` }),
  };
  const timeoutController = new AbortController();
  const timer = setTimeout(() => timeoutController.abort(), REQUEST_TIMEOUT_MS);
  let response, text;
  try {
    response = await fetch(API_ROOT + path, {
      method,
      headers,
      body: body && JSON.stringify(body),
      signal: AbortSignal.any([timeoutController.signal, signal].filter(Boolean)),
    });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(
      timeoutController.signal.aborted
        ? "The request timed out after 30 seconds. If you were saving, the change may still have been saved."
        : "The store cannot be reached. Check that it is running, and your connection.",
    );
  } finally {
    clearTimeout(timer);
  }
  signal?.throwIfAborted();
  return { response, reply: parseReply(text) };
}

/** Replaces the API argument name at the start of a validation error with the field's label on the page. */
function formatErrorMessage(message) {
  return message.replace(/^([a-z_]+)(\[\d+\])?/, (match, name) => FIELD_LABELS[name] ?? match);
}

function parseReply(text) {
  try {
    const reply = JSON.parse(text);
    // An edit sends an entry's metadata back, so its numbers must keep their digits and their type.
    if (reply.metadata) reply.metadata = JSON.parse(text, preserveNumberSource).metadata;
    return reply;
  } catch {
    return null;
  }
}

/** A `JSON.parse` reviver for numbers that JavaScript would write differently, such as `1.0` or a 64-bit id. */
function preserveNumberSource(_, value, context) {
  const isAltered = context && typeof value === "number" && String(value) !== context.source;
  return isAltered ? JSON.rawJSON(context.source) : value;
}

/**
 * Returns a function that creates an `AbortSignal` and aborts the previous one, so that a stale reply is never
 * applied. Aborting `parent` aborts the current signal.
 */
export function createAbortSource(parent) {
  let controller;
  parent?.addEventListener("abort", () => controller?.abort());
  return () => {
    controller?.abort();
    controller = new AbortController();
    if (parent?.aborted) controller.abort();
    return controller.signal;
  };
}

export function sleep(milliseconds, signal) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds)).then(() => signal.throwIfAborted());
}
