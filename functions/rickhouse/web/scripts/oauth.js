// The authorization code flow with PKCE (RFC 7636), as a public client of the team's OIDC provider.

import { API_ROOT, SIGN_IN_CONFIG } from "rickhouse/config.js";
import { readStorage, writeStorage } from "rickhouse/storage.js";

// The same for every address of the page, because the provider compares it with the registered URI exactly.
const REDIRECT_URI = `${API_ROOT}/`;
const TOKEN_REQUEST_TIMEOUT_MS = 30_000;

/** Returns the provider's sign-in URL. With `forceLogin`, the provider does not reuse its own session. */
export async function prepareAuthorization(forceLogin) {
  if (!isSecureContext) throw new Error("Sign-in requires HTTPS. Open this page at its https:// address.");
  const request = { state: generateSecret(), verifier: generateSecret(), returnUrl: location.href };
  writeStorage("authorization-request", request);
  const parameters = {
    response_type: "code",
    client_id: SIGN_IN_CONFIG.client_id,
    redirect_uri: REDIRECT_URI,
    resource: SIGN_IN_CONFIG.resource,
    scope: SIGN_IN_CONFIG.scopes.join(" "),
    state: request.state,
    code_challenge: encodeBase64Url(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(request.verifier))),
    code_challenge_method: "S256",
    prompt: forceLogin && "login",
  };
  const url = new URL(SIGN_IN_CONFIG.authorization_endpoint);
  for (const [name, value] of Object.entries(parameters)) if (value) url.searchParams.set(name, value);
  return url;
}

export function hasAuthorizationResponse() {
  const parameters = new URLSearchParams(location.search);
  return Boolean(SIGN_IN_CONFIG) && (parameters.has("code") || parameters.has("error"));
}

/** Restores the URL from before the sign-in, validates the provider's response, and returns the token response. */
export async function completeAuthorization() {
  const response = new URLSearchParams(location.search);
  const request = readStorage("authorization-request");
  writeStorage("authorization-request", null);
  history.replaceState(null, "", request?.returnUrl ?? location.pathname);
  if (!request || response.get("state") !== request.state) {
    throw new Error("The response's state does not match a sign-in that this tab started. Sign in again.");
  }
  // Not every provider sends `iss` (RFC 9207).
  if (response.has("iss") && response.get("iss") !== SIGN_IN_CONFIG.issuer) {
    throw new Error(`The response's issuer is ${response.get("iss")}, but must be ${SIGN_IN_CONFIG.issuer}.`);
  }
  if (response.has("error")) throw createProviderError(Object.fromEntries(response));
  return requestTokens({
    grant_type: "authorization_code",
    code: response.get("code"),
    code_verifier: request.verifier,
    redirect_uri: REDIRECT_URI,
  });
}

export const redeemRefreshToken = (refreshToken) =>
  requestTokens({ grant_type: "refresh_token", refresh_token: refreshToken });

async function requestTokens(grant) {
  const { token_endpoint: endpoint, client_id, resource } = SIGN_IN_CONFIG;
  let response;
  try {
    response = await fetch(endpoint, {
      method: "POST",
      body: new URLSearchParams({ ...grant, client_id, resource }),
      signal: AbortSignal.timeout(TOKEN_REQUEST_TIMEOUT_MS),
    });
  } catch {
    throw new Error(`${endpoint} cannot be reached, or does not allow CORS requests from ${location.origin}.`);
  }
  const reply = await response.json().catch(() => null);
  if (response.ok && reply?.access_token) return reply;
  throw createProviderError({ error: `HTTP status ${response.status} and no access token`, ...reply });
}

function createProviderError({ error, error_description: description }) {
  return new Error(`The provider responded with ${error}${description ? `: ${description}` : "."}`);
}

const generateSecret = () => encodeBase64Url(crypto.getRandomValues(new Uint8Array(32)));

function encodeBase64Url(bytes) {
  const base64 = btoa(String.fromCharCode(...new Uint8Array(bytes)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
