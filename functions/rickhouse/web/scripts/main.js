// Entry point: registers the global event listeners and shows the current route.

import { getElement } from "rickhouse/dom.js";
import { hasDrafts } from "rickhouse/drafts.js";
import { hasAuthorizationResponse } from "rickhouse/oauth.js";
import { showRoute } from "rickhouse/router.js";
import { refreshPermissions, showStatus, storeStatus } from "rickhouse/status.js";
import { isInMemoryOnly, writeStorage } from "rickhouse/storage.js";
import { initializeTokenDialog, isRedirectingToProvider, setSignInError } from "rickhouse/token-dialog.js";
import { completeProviderSignIn, signOut } from "rickhouse/token.js";

// Views load asynchronously, so they restore their own scroll position.
history.scrollRestoration = "manual";
initializeTokenDialog();
if (hasAuthorizationResponse()) await completeProviderSignIn().catch(setSignInError);

addEventListener("hashchange", showRoute);
addEventListener("reloadview", showRoute);
addEventListener("tokenchange", () => storeStatus && refreshPermissions());
addEventListener("keydown", handleSearchShortcut);
addEventListener("beforeunload", confirmLosingDrafts);
getElement("skip").addEventListener("click", () => document.querySelector("main").focus());
getElement("forget-token").addEventListener("click", () => {
  if (hasDrafts() && !confirm("Discard your unsaved changes too?")) return;
  signOut();
  for (const name of ["drafts", "author"]) writeStorage(name, null);
  showStatus(null);
  showRoute();
});
showRoute();

function confirmLosingDrafts(event) {
  // The provider redirects back to this tab, whose sessionStorage still has the drafts.
  const willRestoreDrafts = isRedirectingToProvider && !isInMemoryOnly("drafts");
  if (hasDrafts() && !willRestoreDrafts) event.preventDefault();
}

function handleSearchShortcut(event) {
  const isTyping = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (getElement("query")) getElement("query").focus();
  else getElement("nav-search").click();
}
