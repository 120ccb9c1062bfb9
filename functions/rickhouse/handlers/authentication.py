"""Identifies the caller of an HTTP request, from an API token or an OAuth access token."""

from rickhouse.domain.auth import Caller
from rickhouse.domain.errors import InsufficientScopeError, UnauthorizedError
from rickhouse.handlers.oauth.metadata import build_challenge
from rickhouse.operations.maintenance.claims import build_caller
from rickhouse.operations.maintenance.oauth_settings import read_oauth_settings
from rickhouse.operations.maintenance.tokens import TOKEN_PREFIX, authenticate, parse_bearer_token
from rickhouse.ports.state import MetadataStore


def authenticate_caller(metadata_store: MetadataStore, authorization: str, resource_path: str) -> Caller:
    """Return the caller for an `Authorization` header. If OAuth is on, a rejection carries its challenge.

    Tokens and grants are read for each request, so that revocation is immediate.
    """
    token = parse_bearer_token(authorization)
    try:
        oauth_caller = _authenticate_access_token(metadata_store, token)
        return oauth_caller or authenticate(metadata_store, authorization)
    except (UnauthorizedError, InsufficientScopeError) as error:
        if provider := read_oauth_settings(metadata_store).provider:
            error.challenge = build_challenge(provider, resource_path, error, has_token=bool(token))
        raise


def _authenticate_access_token(metadata_store: MetadataStore, token: str) -> Caller | None:
    """Return the caller for `token`, or None if it is empty or an API token, or if OAuth is off."""
    if not token or token.startswith(TOKEN_PREFIX):
        return None
    settings = read_oauth_settings(metadata_store)
    if settings.provider is None:
        return None
    # PyJWT imports `cryptography`, which requests with an API token do not need.
    from rickhouse.handlers.oauth.access_tokens import verify_access_token

    claims = verify_access_token(settings.provider, token)
    return build_caller(claims, settings.grants, settings.provider.name_claim)
