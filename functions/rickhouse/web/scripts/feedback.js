// Loading, empty and error states, toasts, and action buttons.

import { createElement, getElement, replaceChildren } from "rickhouse/dom.js";
import { reloadView } from "rickhouse/navigation.js";

const TOAST_DURATION_MS = 6000;
const ACTION_TOAST_DURATION_MS = 18_000;
let toastTimer;

export function renderPlaceholder() {
  return createElement(
    "div",
    { class: "placeholder", role: "img", "aria-label": "Loading" },
    createElement("i", {}),
    createElement("i", {}),
    createElement("i", {}),
  );
}

export function renderEmptyState(heading, hint, action) {
  return createElement(
    "div",
    { class: "empty-state" },
    createElement("h2", {}, heading),
    createElement("p", {}, hint),
    action,
  );
}

export function renderError(error, retry) {
  return createElement(
    "div",
    { class: "error", role: "alert" },
    createElement("p", {}, error.message),
    retry && createElement("button", { type: "button", onclick: () => retry() }, "Try again"),
  );
}

/**
 * Fills `region` with the result of `renderContent`, or with its error. The previous content stays until then. One
 * failure often affects several regions, so `retry` reloads the whole view by default.
 */
export async function loadRegion(region, signal, renderContent, retry = reloadView) {
  region.ariaBusy = "true";
  if (!region.hasChildNodes()) replaceChildren(region, renderPlaceholder());
  const content = await renderContent().catch((error) => renderError(error, retry));
  if (signal.aborted) return;
  replaceChildren(region, content).ariaBusy = null;
}

export function showToast(message, action) {
  replaceChildren(getElement("toast"), message, action);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(
    () => replaceChildren(getElement("toast")),
    action ? ACTION_TOAST_DURATION_MS : TOAST_DURATION_MS,
  );
}

/**
 * Runs `action` unless one is already running for `control`. Uses `aria-disabled`, since `disabled` drops the
 * keyboard focus.
 */
export async function runExclusively(control, action, onError = (error) => showToast(error.message)) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  await action().catch(onError);
  control.ariaDisabled = null;
}

export function renderActionButton(label, attributes, action) {
  const onclick = (event) => runExclusively(event.currentTarget, action);
  return createElement("button", { type: "button", onclick, ...attributes }, label);
}

export function renderNotFound(heading) {
  return renderEmptyState(
    heading,
    "The link may be mistyped, or what it led to was erased.",
    createElement("a", { class: "button", href: "#/" }, "Go to search"),
  );
}

/** Runs `sendChange`, then reloads the view, whether it succeeded or failed with a version conflict. */
export async function applyEntryChange(sendChange, successMessage) {
  const initialHash = location.hash;
  try {
    await sendChange();
    showToast(successMessage);
  } catch (error) {
    // A conflict with a `reason` is a refusal of the change itself, which a reload does not resolve.
    if (error.status !== 409 || error.details?.reason) throw error;
    showToast("This entry was modified by someone else, so your change was not applied. The current version is shown.");
  }
  if (location.hash === initialHash) reloadView();
}
