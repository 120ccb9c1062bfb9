"""The filter arguments that several operations share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag

from rickhouse.domain import limits
from rickhouse.domain.fields import (
    CaseInsensitive,
    EntryType,
    Metadata,
    Name,
    Source,
    StatusName,
    TagPrefix,
    Tags,
    TimeBound,
    Timezone,
    Verification,
)
from rickhouse.domain.metadata_facets import UNINDEXED_KEYS
from rickhouse.messages.request import Request

_MAX_FILTER_VALUES = 100


def _make_scalar_or_list_type(scalar_type: Any, item_type: Any) -> Any:
    """Return a discriminated union, so that a validation error describes only the form that was sent."""
    list_type = Annotated[list[item_type], Field(min_length=1, max_length=_MAX_FILTER_VALUES), Tag("[list]")]
    return Annotated[
        Annotated[scalar_type, Tag("[scalar]")] | list_type,
        Discriminator(lambda value: "[list]" if isinstance(value, list | tuple) else "[scalar]"),
    ]


if TYPE_CHECKING:
    EntryTypes = EntryType | list[EntryType]
    Names = str | list[str]
    Projects = str | Sequence[str | None]
else:
    EntryTypes = _make_scalar_or_list_type(EntryType, EntryType)
    Names = _make_scalar_or_list_type(Name, Name)
    Projects = _make_scalar_or_list_type(
        Name, Annotated[Name | None, AfterValidator(lambda name: name or "")]
    )


def check_metadata_key(key: str) -> None:
    if not key or len(key) > limits.MAX_NAME_BYTES:
        raise ValueError(f"must have a metadata key of 1 to {limits.MAX_NAME_BYTES:,} characters")
    if key in UNINDEXED_KEYS:
        raise ValueError(f'cannot use "{key}": the importer reserves that key, and it is not indexed')


def _check_metadata_filter(metadata: dict[str, Any]) -> dict[str, Any]:
    if len(metadata) > limits.MAX_METADATA_FILTER_KEYS:
        raise ValueError(f"must have at most {limits.MAX_METADATA_FILTER_KEYS} keys")
    for key, value in metadata.items():
        check_metadata_key(key)
        values = value if isinstance(value, list) else [value]
        has_nested_value = any(isinstance(item, dict | list) for item in values)
        if has_nested_value or not 0 < len(values) <= limits.MAX_METADATA_KEY_VALUES:
            raise ValueError(
                f'key "{key}" must have a string, number, boolean or null, or a list of 1 to '
                f"{limits.MAX_METADATA_KEY_VALUES} of them. Nested values and operators are not supported"
            )
    return metadata


class FilterArguments(Request):
    entry_type: EntryTypes | None = Field(default=None, description="One type, or any of a list.")
    author: Name | None = Field(default=None, description="Exactly this author.")
    project: Projects | None = Field(
        default=None, description='One project, or any of a list. In a list, null or `""` is no project.'
    )
    tags: Tags | None = Field(default=None, description="The entry must have all of these tags.")
    tag_prefix: TagPrefix | None = Field(
        default=None, description="A tag or its children: `tech` matches `tech/redis`."
    )
    status: Annotated[Literal[StatusName, "any"], CaseInsensitive] | None = Field(
        default=None, description="Exactly this status, or `any`. Default: exclude archived entries."
    )
    include_archived: bool = Field(default=False, description="Include archived and expired entries.")
    source: Source | None = Field(default=None, description="Exactly this source.")
    verification: Verification | None = Field(default=None, description="Exactly this verification level.")
    collection: Names | None = Field(
        default=None, description="`metadata.collection` is exactly this, or any of a list."
    )
    metadata: Annotated[Metadata, AfterValidator(_check_metadata_filter)] | None = Field(
        default=None, description="Exact values by key. A list matches any of its values."
    )
    session_id: Name | None = Field(default=None, description="Exactly this session.")
    date_from: TimeBound | None = Field(
        default=None,
        description="Created at or after this ISO 8601 date or time, or `7d`, `yesterday`, `last week`.",
    )
    date_to: TimeBound | None = Field(
        default=None, description="Created at or before this time. A date includes its whole day."
    )
    published_after: TimeBound | None = Field(
        default=None, description="`metadata.published_at` is at or after this."
    )
    published_before: TimeBound | None = Field(
        default=None, description="`metadata.published_at` is at or before this."
    )
    include_evergreen: bool = Field(
        default=False,
        description="With a published bound, include entries whose `metadata.backfill` is true.",
    )
    timezone: Timezone = None

    @property
    def metadata_keys(self) -> list[str]:
        """The metadata keys that this request reads from the index."""
        return list(self.metadata or ())
