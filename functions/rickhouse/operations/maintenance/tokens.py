"""Bearer token management. Only a SHA-256 digest is stored, unsalted because the secret is random."""

import hashlib
import re
import secrets
from datetime import datetime

from rickhouse.domain.auth import Caller, Role, Scope, Token
from rickhouse.domain.errors import InvalidParamsError, NotFoundError, UnauthorizedError
from rickhouse.domain.timestamps import get_current_time
from rickhouse.ports.state import MetadataStore

TOKEN_PREFIX = "rh_"


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_token(
    metadata_store: MetadataStore,
    name: str,
    role: Role = "write",
    scope: Scope | None = None,
    expires_at: datetime | None = None,
) -> str:
    """Store a new token and return its secret, which cannot be retrieved later."""
    if not re.fullmatch(r"[\w.@+ -]{1,100}", name) or name != name.strip():
        raise InvalidParamsError(
            "A token's name must be 1 to 100 letters, digits, spaces or any of . @ + - _"
        )
    if any(token.name == name for token in metadata_store.list_tokens()):
        raise InvalidParamsError(f"A token named {name} already exists. Revoke it, or choose another name.")
    secret = f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}"
    token = Token(
        digest=_hash_secret(secret),
        name=name,
        role=role,
        created_at=get_current_time(),
        scope=scope or Scope(),
        expires_at=expires_at,
    )
    if token.is_expired:
        raise InvalidParamsError("A token's expiry must be in the future.")
    metadata_store.add_token(token)
    return secret


def revoke_token(metadata_store: MetadataStore, name: str) -> None:
    matching_tokens = [token for token in metadata_store.list_tokens() if token.name == name]
    if not matching_tokens:
        raise NotFoundError(f"No token is named {name}. `rickhouse token list` shows the names.")
    for token in matching_tokens:
        metadata_store.remove_token(token.digest)


def parse_bearer_token(authorization: str) -> str:
    """Return the token in an `Authorization` header, or "" if it has none."""
    scheme, _, credentials = authorization.partition(" ")
    return credentials.strip() if scheme.lower() == "bearer" else ""


def authenticate(metadata_store: MetadataStore, authorization: str) -> Caller:
    """Return the caller for an `Authorization` header. Lookups are uncached, so revocation is immediate."""
    secret = parse_bearer_token(authorization)
    if not secret:
        raise UnauthorizedError("Send `Authorization: Bearer TOKEN`. `rickhouse token create` creates one.")
    token = metadata_store.get_token(_hash_secret(secret))
    if token is None:
        raise UnauthorizedError(
            "The token is unknown or revoked. `rickhouse token create` creates a new one."
        )
    if token.is_expired:
        raise UnauthorizedError("The token has expired. `rickhouse token create` creates a new one.")
    return Caller(token.name, token.role, token.scope)
