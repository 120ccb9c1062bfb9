"""Verification of JWT access tokens against the provider's published keys."""

import time
from functools import lru_cache
from typing import Any

import jwt

from rickhouse.domain.errors import InsufficientScopeError, UnauthorizedError, UnavailableError
from rickhouse.domain.oauth import Provider
from rickhouse.handlers.oauth.discovery import fetch_json_object

# Asymmetric only: with HMAC, whoever can verify a token can also sign one.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_CLOCK_SKEW_SECONDS = 30
KEY_CACHE_SECONDS = 300
# The minimum interval between fetches that an unknown key id or a failed fetch can cause.
REFETCH_INTERVAL_SECONDS = 10


class SigningKeyClient(jwt.PyJWKClient):
    """PyJWT's key cache, which follows key rotation. This also limits the rate of failed fetches."""

    def __init__(self, jwks_uri: str) -> None:
        super().__init__(jwks_uri, lifespan=KEY_CACHE_SECONDS, cooldown_duration=REFETCH_INTERVAL_SECONDS)
        self._retry_time, self._failure_message = 0.0, ""

    def fetch_data(self) -> dict[str, Any]:
        if time.monotonic() >= self._retry_time:
            try:
                key_set = fetch_json_object(self.uri)
                jwt.PyJWKSet.from_dict(key_set)
                return key_set
            except UnavailableError as error:
                self._failure_message = error.message
            except jwt.PyJWTError:
                self._failure_message = f"{self.uri} has no usable key."
            self._retry_time = time.monotonic() + REFETCH_INTERVAL_SECONDS
        raise UnavailableError(f"The OAuth provider's signing keys are unavailable: {self._failure_message}")


get_key_client = lru_cache(maxsize=1)(SigningKeyClient)


def verify_access_token(provider: Provider, token: str) -> dict[str, Any]:
    """Check the signature, issuer, audience, expiry, type and scopes of `token`, and return its claims."""
    encoded_token = token.encode(errors="replace")
    try:
        decoded_token = jwt.decode_complete(
            encoded_token,
            get_key_client(provider.jwks_uri).get_signing_key_from_jwt(encoded_token),
            algorithms=_ALGORITHMS,
            issuer=provider.issuer,
            audience=provider.audiences,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "sub"], "enforce_minimum_key_length": True},
        )
    except jwt.PyJWTError as error:
        raise UnauthorizedError(f"The access token {_describe_rejection(provider, error)}.") from None
    claims: dict[str, Any] = decoded_token["payload"]
    if not claims["sub"]:
        raise UnauthorizedError("The access token's sub claim is empty.")
    _check_type_and_scopes(provider, decoded_token["header"], claims)
    return claims


def _describe_rejection(provider: Provider, error: jwt.PyJWTError) -> str:
    """Describe `error` without its message, which may quote the token."""
    match error:
        case jwt.ExpiredSignatureError():
            return "has expired. Sign in again"
        case jwt.ImmatureSignatureError():
            return "is not valid yet. Check the server's clock"
        case jwt.InvalidIssuerError():
            return f"must have the issuer {provider.issuer}"
        case jwt.InvalidAudienceError():
            return f"must have one of these audiences: {', '.join(provider.audiences)}"
        case jwt.MissingRequiredClaimError():
            return f"has no {error.claim} claim"
        case _:
            return f"must be a JWT that is signed with a current asymmetric key of {provider.issuer}"


def _check_type_and_scopes(provider: Provider, header: dict[str, Any], claims: dict[str, Any]) -> None:
    scopes = claims.get("scope", claims.get("scp"))
    # Many providers do not set the type of RFC 9068, but only their access tokens list scopes.
    if scopes is None and str(header.get("typ")).lower().removeprefix("application/") != "at+jwt":
        raise UnauthorizedError(
            "The token has neither the type at+jwt nor a scope or scp claim. "
            "Send an access token, not an ID token."
        )
    token_scopes = scopes if isinstance(scopes, list) else str(scopes or "").split()
    if missing_scopes := [scope for scope in provider.required_scopes if scope not in token_scopes]:
        raise InsufficientScopeError(f"The access token lacks these scopes: {' '.join(missing_scopes)}.")
