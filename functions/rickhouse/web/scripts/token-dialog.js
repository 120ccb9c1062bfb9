// The dialog that asks for a sign-in through the OIDC provider, or for an API token.

import { SIGN_IN_CONFIG } from "rickhouse/config.js";
import { getElement, replaceChildren } from "rickhouse/dom.js";
import { writeStorage } from "rickhouse/storage.js";
import { clearToken, getSavedToken, hasProviderSession, prepareProviderSignIn, signOut } from "rickhouse/token.js";

const DEFAULT_HEADING = SIGN_IN_CONFIG ? "Sign in to this store" : "This store needs a token";

const dialog = getElement("token-dialog");
const form = dialog.querySelector("form");
let tokenPrompt = null;
let signInError = null;

export let isRedirectingToProvider = false;

export function initializeTokenDialog() {
  getElement("provider-sign-in").hidden = !SIGN_IN_CONFIG;
  getElement("submit-token").classList.toggle("primary", !SIGN_IN_CONFIG);
  getElement("start-sign-in").addEventListener("click", () =>
    redirectToProvider().catch((error) => showMessage("Sign-in failed", error.message)),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    writeStorage("token", form.elements.token.value.trim());
    dialog.close();
  });
  // The owner signed in, in this tab or in another.
  for (const type of ["ownersignin", "storage"]) addEventListener(type, () => getSavedToken() && dialog.close());
  // The Back button can restore the page from the browser's cache, with its variables.
  addEventListener("pageshow", () => (isRedirectingToProvider = false));
}

/** Saves `error` for the next prompt. A tab that already has a valid token keeps it, and shows no prompt. */
export function setSignInError(error) {
  signInError = error;
}

/** Prompts after a 401 response, whose message is `serverMessage`. */
export function promptForToken(serverMessage) {
  if (signInError) return openDialog("Sign-in failed", signInError.message);
  if (hasProviderSession()) return openDialog("Sign in again", serverMessage);
  return openDialog(DEFAULT_HEADING, getSavedToken() && "That token was not accepted.");
}

/** Prompts after a 403 response to a user whom the provider authenticated, but who has no grant. */
export function promptForOtherAccount(serverMessage) {
  signOut();
  return openDialog("Your account has no access to this store", serverMessage);
}

/** Resolves when there is a new token, and dispatches `tokenchange`. Concurrent callers share one dialog. */
function openDialog(heading, errorMessage) {
  tokenPrompt ??= new Promise((resolve, reject) => {
    showMessage(heading, errorMessage);
    signInError = null;
    clearToken();
    dialog.onclose = () => {
      form.reset();
      tokenPrompt = null;
      if (!getSavedToken()) return reject(new Error(`${DEFAULT_HEADING}.`));
      resolve();
      dispatchEvent(new Event("tokenchange"));
    };
    dialog.showModal();
  });
  return tokenPrompt;
}

function showMessage(heading, errorMessage) {
  replaceChildren(getElement("token-heading"), heading);
  replaceChildren(getElement("token-error"), errorMessage).hidden = !errorMessage;
}

async function redirectToProvider() {
  const url = await prepareProviderSignIn();
  isRedirectingToProvider = true;
  location.assign(url);
}
