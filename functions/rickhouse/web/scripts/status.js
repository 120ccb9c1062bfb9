// The store's status and the caller's permissions, shown in the header and the footer.

import { api, sleep } from "rickhouse/api.js";
import { getElement, replaceChildren } from "rickhouse/dom.js";
import { reloadView } from "rickhouse/navigation.js";
import { formatCount, formatDuration } from "rickhouse/text.js";
import { getSavedToken, hasProviderSession } from "rickhouse/token.js";

export const MAX_DISPLAYED_COUNT = 999;

const POLL_INTERVAL_MS = 2000;
const MAX_UNCHANGED_POLLS = 60;

export let storeStatus = null;

export const canWrite = () => Boolean(storeStatus?.can_write);

export function formatJudgeBacklog() {
  const { waiting: taskCount, estimated_seconds: seconds } = storeStatus.judge;
  if (!taskCount) return "";
  const qualifier = storeStatus.truncated_counts?.includes("judge.waiting") ? "at least " : "";
  const estimate = seconds ? `, which takes about ${formatDuration(seconds)}` : "";
  return `The judge has ${qualifier}${formatCount(taskCount, "change")} still to process${estimate}. `;
}

export async function loadStatus() {
  showStatus(await api.getStatus());
}

/** Errors are ignored: the counts are informational, so the previous ones stay. */
export function refreshStatus() {
  loadStatus().catch(() => {});
}

/**
 * Polls the status until `signal` is aborted, and calls `onChange` whenever the entry count changes from `count`.
 * After the first change, polling stops once the count has been constant for `MAX_UNCHANGED_POLLS` polls.
 */
export async function watchEntryCount(count, onChange, signal) {
  let remainingPolls = Infinity;
  while (remainingPolls-- > 0) {
    await sleep(POLL_INTERVAL_MS, signal);
    // A failed poll is retried by the next one.
    await loadStatus().catch(() => {});
    signal.throwIfAborted();
    if (storeStatus.store.entry_count === count) continue;
    [count, remainingPolls] = [storeStatus.store.entry_count, MAX_UNCHANGED_POLLS];
    onChange();
  }
}

export function showStatus(status) {
  storeStatus = status;
  const entryCount = status?.store.entry_count;
  const items = [
    entryCount != null && formatCount(entryCount, "entry", "entries"),
    status?.differing_notes > 0 &&
      `${formatCount(status.differing_notes, "note differs from its file", "notes differ from their files")} (rickhouse diff)`,
    status && getSavedToken() && `signed in as ${status.caller || "the owner"}`,
    status && !canWrite() && "read-only",
    status?.degraded_reasons?.join(" "),
  ];
  replaceChildren(getElement("store-summary"), items.filter(Boolean).join(" · "));
  const pendingCount = status?.pending_candidates ?? 0;
  const pendingLabel = pendingCount > MAX_DISPLAYED_COUNT ? `${MAX_DISPLAYED_COUNT}+` : String(pendingCount);
  replaceChildren(getElement("pending"), pendingLabel).hidden = !pendingCount;
  getElement("nav-new").hidden = !canWrite();
  const signOutLabel = hasProviderSession() ? "Sign out" : "Forget token";
  replaceChildren(getElement("forget-token"), signOutLabel).hidden = !getSavedToken();
}

/** Reloads the view only if the permissions changed, since a reload loses the scroll position and the focus. */
export async function refreshPermissions() {
  const serializePermissions = () => JSON.stringify([storeStatus?.can_write, storeStatus?.projects]);
  const previousPermissions = serializePermissions();
  await loadStatus().catch(() => {});
  if (serializePermissions() !== previousPermissions) reloadView();
}
