"""The messages of a Slack export, and their conversion from Slack's markup to Markdown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from textwrap import indent
from typing import Annotated, Any
from xml.sax.saxutils import unescape

from pydantic import BaseModel, Field

from rickhouse.importing.records.columns import iter_cells

_Timestamp = Annotated[str, Field(pattern=r"^\d{1,10}(\.\d{1,9})?$")]
# Messages that Slack generates, and the edit log of a compliance export.
_EVENT_SUBTYPE = re.compile(
    r"(channel|group|reminder|joiner|sh_room|app_conversation|tabbed_canvas)_\w+|bot_(?!message)\w+"
    r"|(un)?pinned_item|message_(changed|deleted)|tombstone|huddle_thread"
)
_MARKUP = re.compile(r"<((?:[@#!]|[a-zA-Z][\w+.-]*:)[^<>|]+)(?:\|([^<>]*))?>")


def is_message(record: Mapping[str, Any]) -> bool:
    """Whether the JSON object `record` has the timestamp and the text of a Slack message."""
    ts = record.get("ts")
    return "text" in record and isinstance(ts, str) and re.fullmatch(r"\d{10}\.\d{6}", ts) is not None


class Profile(BaseModel, defer_build=True):
    real_name: str | None = None
    display_name: str | None = None
    name: str | None = None

    @property
    def preferred_name(self) -> str | None:
        return self.real_name or self.display_name or self.name


class _AttachmentField(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    title: str | None = None
    value: str | None = None


class Attachment(BaseModel, defer_build=True):
    """A link preview, an app's message, or an uploaded file."""

    pretext: str | None = None
    title: str | None = None
    text: str | None = None
    fallback: str | None = None
    name: str | None = None
    # Set for a link preview, whose text is not the author's.
    from_url: str | None = None
    is_share: bool = False
    author_name: str | None = None
    fields: list[_AttachmentField] | None = None
    blocks: list[Any] | None = None


class Message(BaseModel, defer_build=True, coerce_numbers_to_str=True):
    ts: _Timestamp
    thread_ts: _Timestamp | None = None
    subtype: str | None = None
    text: str | None = None
    user: str | None = None
    username: str | None = None
    user_profile: Profile | None = None
    bot_profile: Profile | None = None
    attachments: list[Attachment] | None = None
    files: list[Attachment] | None = None
    blocks: list[Any] | None = None

    @property
    def sent_at(self) -> datetime:
        return datetime.fromtimestamp(float(self.ts), UTC)

    @property
    def is_event(self) -> bool:
        return _EVENT_SUBTYPE.fullmatch(self.subtype or "") is not None


def _join_blocks(text: str | None, blocks: list[Any] | None) -> str:
    """Return `text` and the text that `blocks` add. A `rich_text` block only repeats `text`."""
    lines = [text] if text else []
    for block in blocks or ():
        if not (text and isinstance(block, dict) and block.get("type") == "rich_text"):
            cells = iter_cells(block, {})
            lines.append(" ".join(str(value) for path, value in cells if path.endswith("text") and value))
    return "\n".join(dict.fromkeys(filter(None, lines)))


def _format_attachment(attachment: Attachment) -> str:
    """A shared message is quoted under its own author's name."""
    lines = [attachment.pretext, attachment.title, _join_blocks(attachment.text, attachment.blocks)]
    lines += [": ".join(filter(None, [field.title, field.value])) for field in attachment.fields or ()]
    text = "\n".join(filter(None, lines)) or attachment.fallback or ""
    if not (attachment.is_share and text):
        return text
    return f"Shared a message from {attachment.author_name or 'unknown'}:\n" + indent(text, "> ", bool)


@dataclass(frozen=True)
class MessageFormatter:
    # By id.
    user_names: Mapping[str, str]
    channel_names: Mapping[str, str]

    def get_author(self, message: Message) -> str:
        """A guest from another workspace is named only in the message itself."""
        profile = message.user_profile or message.bot_profile or Profile()
        name = self.user_names.get(message.user or "") or message.username or profile.preferred_name
        return name or message.user or "unknown"

    def format_text(self, message: Message) -> str:
        """Return the message's text, followed by that of its attachments and the names of its files."""
        paragraphs = [_join_blocks(message.text, message.blocks)]
        paragraphs += [
            _format_attachment(item)
            for item in message.attachments or ()
            if item.is_share or not item.from_url
        ]
        paragraphs += [f"File: {name}" for file in message.files or () if (name := file.title or file.name)]
        text = "\n\n".join(filter(None, map(str.strip, paragraphs)))
        # Slack escapes only &, < and >, so `html.unescape` would corrupt a URL's `&copy=1`.
        return unescape(_MARKUP.sub(self._decode_markup, text))

    def _decode_markup(self, match: re.Match[str]) -> str:
        target, label = match.groups()
        match target[0]:
            case "@":
                return f"@{self.user_names.get(target[1:]) or label or target[1:]}"
            case "#":
                return f"#{label or self.channel_names.get(target[1:], target[1:])}"
            case "!":
                return label or f"@{target[1:]}"
            case _:
                return f"[{label}]({target})" if label and label != target else target
