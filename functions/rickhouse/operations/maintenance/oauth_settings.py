"""Reading and changing the OAuth provider and the grants."""

from collections.abc import Callable

from rickhouse.domain.auth import Role, Scope
from rickhouse.domain.errors import ConflictError, InvalidParamsError, NotFoundError
from rickhouse.domain.oauth import Grant, OAuthSettings, Provider
from rickhouse.ports.state import MetadataStore

# A DynamoDB item holds at most 400 KB.
MAX_SETTINGS_BYTES = 300_000


def read_oauth_settings(metadata_store: MetadataStore) -> OAuthSettings:
    return metadata_store.get_oauth_settings() or OAuthSettings()


def set_provider(
    metadata_store: MetadataStore, provider: Provider | None, *, keep_grants: bool = False
) -> None:
    """Replace the provider. None disables OAuth. `keep_grants` lets the grants apply to another issuer."""
    if provider and provider.client_id in provider.audiences:
        raise InvalidParamsError(
            f"--client-id {provider.client_id} is also an accepted audience, which its ID tokens would "
            "match. Register the store and the page separately at the provider."
        )

    def replace_provider(before: OAuthSettings) -> OAuthSettings:
        issuer = provider.issuer if provider else before.last_issuer
        if before.grants and before.last_issuer not in (None, issuer) and not keep_grants:
            raise InvalidParamsError(
                f"The grants are for the issuer {before.last_issuer}, and may match other users at {issuer}. "
                "Review `rickhouse grant list`, then remove them or add --keep-grants."
            )
        return OAuthSettings(provider=provider, grants=before.grants, last_issuer=issuer)

    _update_settings(metadata_store, replace_provider)


def add_grant(metadata_store: MetadataStore, condition: str, role: Role, scope: Scope | None = None) -> Grant:
    """Add a grant for `condition`, given as CLAIM=VALUE. It replaces one with the same condition and role."""
    claim, _, value = condition.partition("=")
    if not (claim and value and condition.isprintable()) or (claim, value) != (claim.strip(), value.strip()):
        raise InvalidParamsError(
            "A grant's condition must be CLAIM=VALUE with no spaces around either, such as "
            f"groups=engineering, not {condition!r}."
        )
    new_grant = Grant(claim=claim, value=value, role=role, scope=scope or Scope())

    def append_grant(before: OAuthSettings) -> OAuthSettings:
        return before.model_copy(update={"grants": (*_exclude_grants(before, condition, role), new_grant)})

    _update_settings(metadata_store, append_grant)
    return new_grant


def remove_grants(metadata_store: MetadataStore, condition: str, role: Role | None = None) -> None:
    """Remove the grant of `role` for `condition`, or its grants of every role if `role` is None."""

    def remove_matching_grants(before: OAuthSettings) -> OAuthSettings:
        remaining_grants = _exclude_grants(before, condition, role)
        if remaining_grants == before.grants:
            raise NotFoundError(
                f"{condition} has no grant of {role or 'any role'}. `rickhouse grant list` shows the grants."
            )
        return before.model_copy(update={"grants": remaining_grants})

    _update_settings(metadata_store, remove_matching_grants)


def _exclude_grants(settings: OAuthSettings, condition: str, role: Role | None) -> tuple[Grant, ...]:
    return tuple(
        grant for grant in settings.grants if grant.condition != condition or role not in (None, grant.role)
    )


def _update_settings(metadata_store: MetadataStore, update: Callable[[OAuthSettings], OAuthSettings]) -> None:
    """Compare and swap, so that a concurrent command cannot restore a grant that was just removed."""
    before = metadata_store.get_oauth_settings()
    after = update(before or OAuthSettings())
    if len(after.model_dump_json().encode()) > MAX_SETTINGS_BYTES:
        raise InvalidParamsError(
            f"The grants must total at most {MAX_SETTINGS_BYTES:,} bytes. Grant roles to groups, not users."
        )
    if not metadata_store.swap_oauth_settings(before, after):
        raise ConflictError("Another command changed the OAuth settings at the same time. Run this again.")
