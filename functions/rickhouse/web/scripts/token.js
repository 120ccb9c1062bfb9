// Bearer token storage and renewal, and the sign-ins that produce a token.

import { API_ROOT } from "rickhouse/config.js";
import { completeAuthorization, prepareAuthorization, redeemRefreshToken } from "rickhouse/oauth.js";
import { readStorage, writeStorage } from "rickhouse/storage.js";

let pendingRenewal = null;

// The owner's token expires when its server stops, so unlike other tokens it is shared with other tabs in
// localStorage.
export const getSavedToken = () => readStorage("token") ?? readStorage("owner", "localStorage");

/** Whether the saved token is from the OIDC provider. */
export const hasProviderSession = () => Boolean(readStorage("provider-session"));

export function clearToken() {
  writeStorage("token", null);
  writeStorage("provider-session", null);
  writeStorage("owner", null, "localStorage");
}

/** Clears the token. The provider's own session remains, so the next sign-in is made to ask for an account. */
export function signOut() {
  if (hasProviderSession()) writeStorage("force-login", true, "localStorage");
  clearToken();
}

/** Exchanges the single-use `code` in the URL that `rickhouse serve` prints for the owner's token. */
export async function signIn(code) {
  history.replaceState(null, "", "#/");
  try {
    const response = await fetch(`${API_ROOT}/sign-in`, { method: "POST", body: JSON.stringify({ code }) });
    if (!response.ok) return;
    clearToken();
    writeStorage("owner", (await response.json()).token, "localStorage");
    dispatchEvent(new Event("ownersignin"));
  } catch {
    // The page's first API request fails in the same way, and reports the error.
  }
}

export const prepareProviderSignIn = () => prepareAuthorization(readStorage("force-login", "localStorage"));

export async function completeProviderSignIn() {
  saveProviderTokens(await completeAuthorization());
  writeStorage("force-login", null, "localStorage");
}

/**
 * Replaces the access token if there is a refresh token that the provider accepts. Concurrent callers share one
 * request, because a provider may revoke a refresh token that is used twice.
 */
export function renewToken() {
  pendingRenewal ??= refreshProviderTokens().finally(() => (pendingRenewal = null));
  return pendingRenewal;
}

async function refreshProviderTokens() {
  const refreshToken = readStorage("provider-session")?.refreshToken;
  if (!refreshToken) return;
  // After a failure the token is unchanged, so the caller prompts for a new sign-in.
  const tokens = await redeemRefreshToken(refreshToken).catch(() => null);
  // The user may have signed out during the request.
  if (tokens && hasProviderSession()) saveProviderTokens({ refresh_token: refreshToken, ...tokens });
}

function saveProviderTokens({ access_token: accessToken, refresh_token: refreshToken }) {
  writeStorage("token", accessToken);
  writeStorage("provider-session", { refreshToken });
}
