// An OpenID Connect provider for tests, on loopback. It checks no password, and keeps its state in memory.
// Reads {signing_key, page_client_id, access_token_seconds} as JSON from stdin, and prints its issuer URL.

import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const DEFAULT_SCOPE = "rickhouse";
const SCOPES = [DEFAULT_SCOPE, "openid", "offline_access", "email", "profile", "groups"];
const SESSION_SECONDS = 3600;
// These replace the library's development pages, which load a font from another host.
const PAGE_HEAD = '<!doctype html><title>Test provider</title><link rel="icon" href="data:,">';
const FORMS = {
  login: '<label>Account <input name="sub"></label><button>Log in</button>',
  consent: '<button>Allow</button><button name="deny" value="true">Deny</button>',
};

const options = await json(process.stdin);
const claimsBySubject = new Map();
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");

const provider = new Provider(`http://127.0.0.1:${server.address().port}`, {
  jwks: { keys: [options.signing_key] },
  scopes: SCOPES,
  clients: [
    {
      client_id: options.page_client_id,
      // A native client's loopback redirect URI matches any port (RFC 8252).
      application_type: "native",
      redirect_uris: ["http://127.0.0.1/", "http://localhost/"],
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  clientBasedCORS: (ctx, origin, client) =>
    client.redirectUris.some((uri) => new URL(uri).hostname === URL.parse(origin)?.hostname),
  findAccount: (ctx, sub) => claimsBySubject.has(sub) ? { accountId: sub, claims: () => ({ sub }) } : undefined,
  extraTokenClaims: (ctx, token) => claimsBySubject.get(token.accountId),
  issueRefreshToken: (ctx, client) => client.grantTypeAllowed("refresh_token"),
  renderError: (ctx, error) => (ctx.body = error),
  ttl: {
    AccessToken: options.access_token_seconds,
    ...Object.fromEntries(
      ["Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((name) => [name, SESSION_SECONDS]),
    ),
  },
  features: {
    devInteractions: { enabled: false },
    rpInitiatedLogout: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (ctx, audience) => ({ audience, scope: SCOPES.join(" "), accessTokenFormat: "jwt" }),
    },
  },
});

provider.use(async (ctx, next) => {
  if (ctx.path === "/accounts") return saveAccount(ctx);
  if (ctx.path.startsWith("/interaction/")) return handleInteraction(ctx);
  // RFC 6749 section 3.3 allows a default scope. Without one, the library denies the request.
  if (ctx.path === "/auth") ctx.query = { scope: DEFAULT_SCOPE, ...ctx.query };
  return next();
});
server.on("request", provider.callback());
console.log(provider.issuer);

async function saveAccount(ctx) {
  const claims = await json(ctx.req);
  claimsBySubject.set(claims.sub, claims);
  ctx.status = 204;
}

/** Shows the login or consent form on GET, and applies it on POST. */
async function handleInteraction(ctx) {
  const interaction = await provider.interactionDetails(ctx.req, ctx.res);
  if (ctx.method === "GET") {
    ctx.body = `${PAGE_HEAD}<form method="post">${FORMS[interaction.prompt.name]}</form>`;
    return;
  }
  const result = await buildInteractionResult(interaction, new URLSearchParams(await text(ctx.req)));
  ctx.status = 303;
  ctx.redirect(await provider.interactionResult(ctx.req, ctx.res, result));
}

async function buildInteractionResult({ prompt, params, session }, form) {
  if (prompt.name === "login") return { login: { accountId: form.get("sub") } };
  if (form.has("deny")) return { error: "access_denied", error_description: "The user denied the request." };
  const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  if (params.resource) grant.addResourceScope(params.resource, params.scope);
  return { consent: { grantId: await grant.save() } };
}
