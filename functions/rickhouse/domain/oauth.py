"""OAuth settings: the provider whose access tokens are accepted, and the grants that map claims to roles."""

from pydantic import BaseModel

from rickhouse.domain.auth import Role, Scope

# The settings are stored with the API tokens, so that one permission covers all that authentication reads.
# This key cannot collide with a token's, which is a hexadecimal digest.
OAUTH_SETTINGS_KEY = "oauth"


class ProviderEndpoints(BaseModel, frozen=True, defer_build=True):
    """The fields that are kept from the provider's discovery document."""

    issuer: str
    jwks_uri: str
    authorization_endpoint: str
    token_endpoint: str


class Provider(ProviderEndpoints, frozen=True):
    """An authorization server, and what this store requires of its access tokens."""

    # The store's public URL without a trailing slash. It is the resource identifier of RFC 8707.
    resource: str
    # The web page's public client. Without one, the page accepts only API tokens.
    client_id: str | None = None
    # For a provider that does not copy the requested resource to the `aud` claim.
    extra_audiences: tuple[str, ...] = ()
    # The OAuth scopes that clients are told to request, including `required_scopes`.
    scopes: tuple[str, ...] = ()
    required_scopes: tuple[str, ...] = ()
    name_claim: str = "email"

    @property
    def audiences(self) -> tuple[str, ...]:
        """The accepted `aud` values. Clients that normalize URLs add a slash to a bare origin."""
        return (self.resource, f"{self.resource}/", f"{self.resource}/mcp", *self.extra_audiences)


class Grant(BaseModel, frozen=True, defer_build=True):
    """Gives `role` on `scope` to each user whose `claim` equals `value`, or is a list that contains it."""

    claim: str
    value: str
    role: Role
    scope: Scope = Scope()

    @property
    def condition(self) -> str:
        return f"{self.claim}={self.value}"


class OAuthSettings(BaseModel, frozen=True, defer_build=True):
    """One document, so that authenticating a request takes one read. OAuth is off without `provider`."""

    provider: Provider | None = None
    grants: tuple[Grant, ...] = ()
    # The issuer whose claims `grants` refer to. It is kept while OAuth is off.
    last_issuer: str | None = None
