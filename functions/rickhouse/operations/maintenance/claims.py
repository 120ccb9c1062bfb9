"""Maps the claims of a verified access token to a caller: its writer name, roles and projects."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, get_args
from urllib.parse import quote

from rickhouse.domain.auth import Caller, Role, Scope
from rickhouse.domain.errors import ForbiddenError
from rickhouse.domain.oauth import Grant

Claims = Mapping[str, Any]
_MAX_DISPLAY_NAME_LENGTH = 64


def build_caller(claims: Claims, grants: Sequence[Grant], name_claim: str) -> Caller:
    """Return the caller that `grants` make of `claims`. Raises `ForbiddenError` if none matches."""
    matching_grants = [grant for grant in grants if grant.value in _get_claim_values(claims, grant.claim)]
    if not matching_grants:
        condition = shlex.quote(f"sub={claims['sub']}")
        raise ForbiddenError(
            "You are signed in, but no grant gives you access to this store. Ask its admin to run: "
            f"rickhouse grant add {condition} --role read"
        )
    role_scopes = _merge_grants(matching_grants)
    return Caller(_build_writer_name(claims, name_claim), *role_scopes[0], tuple(role_scopes[1:]))


def _get_claim_values(claims: Claims, name: str) -> list[str]:
    """Return the strings in the claim `name`. Dots select a nested claim, as in `realm_access.roles`."""
    # Some providers let a user enter any address. Some send the flag as a string.
    if name == "email" and claims.get("email_verified") not in (True, "true"):
        return []
    value: Any = claims
    for key in [name] if name in claims else name.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    values = value if isinstance(value, list) else [value]
    return [item for item in values if isinstance(item, str)]


def _merge_grants(grants: Sequence[Grant]) -> list[tuple[Role, Scope]]:
    """Return each granted role with the projects on which some grant gives it, lowest role first.

    A role is omitted if a higher one covers the same projects.
    """
    role_scopes: list[tuple[Role, Scope]] = []
    scope = Scope(projects=())
    for role in reversed(get_args(Role)):
        higher_role_scope = scope
        for grant in grants:
            if grant.role == role:
                scope = scope.merge_with(grant.scope)
        if scope != higher_role_scope:
            role_scopes.insert(0, (role, scope))
    return role_scopes


def _build_writer_name(claims: Claims, name_claim: str) -> str:
    """Return `oauth:NAME:SUBJECT`, or `oauth:SUBJECT` if the name is absent or equals the subject.

    An API token's name has no colon. Only the subject is unique, so it is always included, and escaped.
    """
    subject = quote(claims["sub"], safe="@+", errors="surrogatepass")
    name = next(iter(_get_claim_values(claims, name_claim)), "")
    if name in ("", claims["sub"]):
        return f"oauth:{subject}"
    display_name = re.sub(r"[^\w.@+-]", "_", name[:_MAX_DISPLAY_NAME_LENGTH])
    return f"oauth:{display_name}:{subject}"
