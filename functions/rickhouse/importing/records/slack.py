"""A Slack export as an import source, with one entry per thread."""

import unicodedata
from collections import defaultdict
from collections.abc import Generator, Iterator
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from rickhouse.domain.entry import TITLE_LENGTH
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.records.columns import format_names
from rickhouse.importing.records.parts import split_record
from rickhouse.importing.records.slack_export import INDEX_FILES, PUBLIC_INDEX, USER_FILES, SlackExport
from rickhouse.importing.records.slack_messages import Message, MessageFormatter, Profile
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import Diagnostic, SourceRecord


class _User(Profile):
    id: str
    profile: Profile | None = None


class _Conversation(BaseModel, defer_build=True):
    id: str
    # A direct message has none, and its directory is named by its id.
    name: str | None = None
    members: list[str] | None = Field(default=None, repr=False)
    is_private: bool | None = None


class SlackSource(Source):
    """Holds the messages of one conversation in memory, since a reply may be in any later day's file."""

    def __init__(self, export: SlackExport, name: str) -> None:
        self._export, self._read_count = export, 0
        file_count = sum(map(len, export.day_paths.values())) or 1
        super().__init__(self._read_conversations(), lambda: self._read_count / file_count, name)

    def _read_models[T: BaseModel](self, path: str, model: type[T]) -> Generator[Diagnostic, None, list[T]]:
        """Return the valid items of the array at `path`, and yield a diagnostic for each other one."""
        try:
            values = self._export.read_array(path)
        except InvalidParamsError as error:
            yield Diagnostic(path, str(error))
            return []
        models = []
        for number, value in enumerate(values, 1):
            try:
                models.append(model.model_validate(value))
            except ValidationError as error:
                first_error = error.errors()[0]
                key = ".".join(map(str, first_error["loc"])) or "value"
                yield Diagnostic(path, f"item {number} has an invalid {key}: {first_error['msg']}.")
        return models

    def _read_conversations(self) -> Iterator[SourceRecord | Diagnostic]:
        if note_paths := self._export.note_paths:
            message = (
                f"is a Slack export, so these text files were skipped: {format_names(note_paths)}. "
                "Move them out of the export to import them as notes."
            )
            yield Diagnostic(str(self.name), message, is_warning=True)
        user_names: dict[str, str] = {}
        for path in USER_FILES:
            for user in (yield from self._read_models(path, _User)):
                profile_name = user.profile and user.profile.preferred_name
                user_names[user.id] = user.real_name or profile_name or user.name or user.id
        conversations: dict[str, _Conversation] = {}
        for path in INDEX_FILES:
            for conversation in (yield from self._read_models(path, _Conversation)):
                conversation.is_private = conversation.is_private or path != PUBLIC_INDEX
                conversations[unicodedata.normalize("NFC", conversation.name or conversation.id)] = (
                    conversation
                )
        public_names = {item.id: name for name, item in conversations.items() if not item.is_private}
        formatter, skipped_names = MessageFormatter(user_names, public_names), []
        for directory, paths in self._export.day_paths.items():
            # A directory that no index lists is not known to be public.
            unlisted = _Conversation(id=directory, name=directory, is_private=True)
            conversation = conversations.get(directory, unlisted)
            member_names = " and ".join(user_names.get(id_, id_) for id_ in conversation.members or ())
            if conversation.is_private and not self.options.project:
                skipped_names.append(
                    f"#{conversation.name}" if conversation.name else member_names or directory
                )
            else:
                yield from self._read_threads(conversation, paths, formatter)
            self._read_count += len(paths)
        if skipped_names:
            message = (
                f"skipped these private channels and direct messages: {format_names(skipped_names)}. "
                "To import one, give its directory in the extracted export, with --project. "
                "--project on the whole export also moves its public channels into that project."
            )
            yield Diagnostic(str(self.name), message, is_warning=True)

    def _read_threads(
        self, conversation: _Conversation, paths: list[str], formatter: MessageFormatter
    ) -> Iterator[SourceRecord | Diagnostic]:
        threads: dict[str, dict[str, Message]] = defaultdict(dict)
        locations: dict[str, str] = {}
        days: dict[str, dict[str, bool]] = defaultdict(dict)
        for path in paths:
            for message in (yield from self._read_models(path, Message)):
                thread_ts = message.thread_ts or message.ts
                locations.setdefault(thread_ts, f"{path}, thread {thread_ts}")
                # A later export must include the thread's first stored day.
                days[thread_ts].setdefault(PurePosixPath(path).stem, not days[thread_ts])
                # An edit log repeats the `ts` of a message, and must not replace it.
                if not (message.is_event and message.ts in threads[thread_ts]):
                    threads[thread_ts][message.ts] = message
        for thread_ts, messages in threads.items():
            ordered = sorted(messages.values(), key=lambda message: message.sent_at)
            if fields := _build_thread_fields(conversation, ordered, formatter):
                parent = {"parent message": True} if thread_ts in messages else {}
                fields["metadata"]["source_sections"] = days[thread_ts] | parent
                yield from split_record(locations[thread_ts], fields)


def _build_thread_fields(
    conversation: _Conversation, messages: list[Message], formatter: MessageFormatter
) -> dict[str, Any] | None:
    """Return the entry for the chronological `messages` of a thread, or None if they have no text."""
    posts = [
        (message, text)
        for message in messages
        if not message.is_event and (text := formatter.format_text(message))
    ]
    if not posts:
        return None
    (first_message, first_text), channel = posts[0], conversation.name or "direct-message"
    return {
        "id": f"slack-{conversation.id}-{messages[0].thread_ts or messages[0].ts}",
        "content": "\n\n".join(
            f"**{formatter.get_author(message)}** ({message.sent_at:%Y-%m-%d}): {text}"
            for message, text in posts
        ),
        "author": formatter.get_author(first_message),
        "created_at": first_message.sent_at.isoformat(),
        "updated_at": messages[-1].sent_at.isoformat(),
        "tags": [channel],
        "metadata": {
            "title": first_text.partition("\n")[0][:TITLE_LENGTH],
            "channel": channel,
            "thread_ts": first_message.thread_ts or first_message.ts,
            "participants": list(dict.fromkeys(formatter.get_author(message) for message, _ in posts))[:100],
        },
    }
