"""Request and reply models of `render` and `compare`."""

from typing import Annotated, Any

from pydantic import Field

from rickhouse.domain import limits
from rickhouse.domain.diff import Diff, DiffExtent, DiffSegment
from rickhouse.domain.fields import limit_bytes
from rickhouse.domain.message import Message
from rickhouse.messages.request import Request

Text = Annotated[str, limit_bytes(limits.MAX_CONTENT_BYTES)]


class RenderRequest(Request):
    markdown: Text = Field(description="The text to render.")
    metadata: dict[str, Any] = Field(
        default_factory=dict, description="The metadata of the entry with this text, used for `title`."
    )
    names: list[str] = Field(default_factory=list, description="Link targets, to get `matched_names`.")


class RenderReply(Message):
    html: str
    title: str = Field(description="The title of an entry with this text and `metadata`.")
    self_link_targets: list[str] = Field(description="The targets of that entry's links to itself.")
    matched_names: list[str] = Field(description="The `names` that are its title, alias or file name.")


class TagVersions(Request):
    """The tags of the three versions that `compare` merges."""

    base: list[str]
    before: list[str]
    after: list[str]


class CompareRequest(Request):
    before: Text = Field(description="The older text.")
    after: Text = Field(description="The newer text.")
    base: Text | None = Field(
        default=None, description="The common ancestor of both texts. If set, the reply has `merged`."
    )
    tags: TagVersions | None = Field(
        default=None, description="The tags of `base`, `before` and `after`, to get `merged_tags`."
    )
    diff: DiffExtent | None = Field(
        default=None, description="Return `diff`, which has rows with context, instead of `runs`."
    )


class CompareReply(Message):
    runs: list[DiffSegment] = Field(default_factory=list)
    diff: Diff | None = None
    merged: str | None = None
    conflict_lines: list[tuple[int, int]] | None = Field(
        default=None,
        description="With `base`: the first and last line (1-based) of each conflict in `merged`, "
        "which contains the version in `before` and then the version in `after`.",
    )
    merged_tags: list[str] | None = Field(
        default=None, description="With `tags`: the tags of `base`, with both sides' additions and removals."
    )
