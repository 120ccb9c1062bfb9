"""The write path, through which every change to an entry or relation is committed.

An entry write has these steps. `embed_and_commit` combines steps 2 to 4.

1. `build_entry_change` builds the new record, a revision that preserves the replaced version, a write event
   and, if the content needs conflict detection, a judge task.
2. `attach_embeddings` embeds the passages that have no vector yet.
3. `commit_transactions` checks the caller's scope and stores all of these atomically, on condition that the
   record is unchanged since it was read. If it changed, `retry.retry_on_contention` reruns the operation.
4. `commit_transactions` then indexes the record, so that it is searchable when the request returns, and calls
   `context.after_write`.

The stored write event is processed later by `maintenance/events.py`, which repeats step 4's indexing, in case
it failed, and updates text links and duplicate relations.
"""

import logging
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from rickhouse.domain.content_digest import compute_content_digest
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import RickhouseError
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.records import EntryChange, Record, Transaction, get_next_tick
from rickhouse.domain.revision import WriteInfo
from rickhouse.domain.timestamps import get_current_time
from rickhouse.domain.vectors import Vectors
from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_texts
from rickhouse.operations.repository import entry_versions, indexing, retry, scope
from rickhouse.operations.repository.visibility import LIVE

logger = logging.getLogger(__name__)
# Up to this many characters, embedding a text again is faster than reading its stored vectors.
_MAX_REEMBED_LENGTH = 128


def build_write_info(context: Context) -> WriteInfo:
    """Describe a write at the current time, by the authenticated name or else the login name."""
    return WriteInfo(
        at=get_current_time(), by=context.caller.name or context.user, via=context.via, action=context.action
    )


def build_entry_change(
    context: Context, before: Record | None, entry: Entry, **record_fields: Any
) -> EntryChange:
    """Return the change that replaces `before` with `entry`, or creates `entry` if `before` is None.

    `record_fields` sets other fields of the `Record`. If `entry.version` is unchanged, no revision is added.
    For a new version of a note, this sets the importer's keys in `entry.metadata`.
    """
    tick = get_next_tick(before)
    if before and entry.version == before.entry.version:
        assert entry == before.entry, "A modified entry must have a new version."
        return EntryChange(WriteEvent(entry.id, tick), before, replace(before, tick=tick, **record_fields))
    if note := record_fields.get("note", before and before.note):
        if before and not note.source_digest:
            # The upgrade from format 2 gave a digest only to the notes that differed from their files.
            record_fields["note"] = note = note.model_copy(
                update={"source_digest": compute_content_digest(before.entry.content)}
            )
        entry.metadata = note.apply_to_metadata(entry.metadata)
    written = build_write_info(context)
    if before:
        record = replace(before, entry=entry, tick=tick, written=written)
        old_version = entry_versions.EntryVersion(before.entry, before.written)
        revisions = [entry_versions.build_revision(old_version, entry)]
    else:
        record, revisions = Record(entry, tick, written), []
    task = _build_judge_task(before.entry if before else None, entry, tick)
    change = EntryChange(WriteEvent(entry.id, tick), before, replace(record, **record_fields), task=task)
    return change.with_revisions(revisions)


def build_amendment(context: Context, before: Record, entry: Entry, **record_fields: Any) -> EntryChange:
    """Return the change that replaces the current version with `entry`, which has the same content.

    The previous version's delta is computed again, so that it does not inherit the amended fields.
    """
    change = build_entry_change(context, before, before.entry, **record_fields)
    assert change.after
    assert (entry.version, entry.content) == (before.entry.version, before.entry.content)
    previous_versions = islice(entry_versions.iter_all_versions(context, before), 1, 2)
    revisions = [entry_versions.build_revision(version, entry) for version in previous_versions]
    return replace(change, after=replace(change.after, entry=entry), revisions=revisions)


def _build_judge_task(before: Entry | None, entry: Entry, tick: int) -> JudgeTask | None:
    """Return the conflict detection task for this write, or None if `entry` is not live or has no new text.

    The task covers all sentences (`since=0`) if the entry is new, live again, or in a different project.
    """
    was_live_in_project = before and LIVE.is_visible(before) and before.project == entry.project
    if not LIVE.is_visible(entry) or (before and was_live_in_project and before.content == entry.content):
        return None
    return JudgeTask(entry.id, tick, entry.version, before.version if before and was_live_in_project else 0)


def attach_embeddings(context: Context, changes: Sequence[EntryChange]) -> list[EntryChange]:
    """Return `changes` with embeddings on those that change content. Only new passages are embedded."""
    new_contents = {
        change.event: change.after.entry.content
        for change in changes
        if change.after and (not change.before or change.before.entry.content != change.after.entry.content)
    }
    old_records = [change.before for change in changes if change.before and change.event in new_contents]
    cache = ChainMap(context.passage_vectors, _load_passage_vectors(context, old_records))
    embeddings = embed_texts(context, list(new_contents.values()), cache=cache)
    by_event = dict(zip(new_contents, embeddings, strict=True))
    model = context.generation.model
    return [
        replace(change, embeddings={model: by_event[change.event]}) if change.event in by_event else change
        for change in changes
    ]


def _load_passage_vectors(context: Context, records: Sequence[Record]) -> dict[str, Vectors]:
    """Return the stored vectors of `records`, by passage text.

    After a concurrent write the vectors belong to newer content. The commit then fails its condition, so the
    result must not be cached beyond the current attempt.
    """
    texts = {
        record.entry.id: record.entry.content
        for record in records
        if len(record.entry.content) > _MAX_REEMBED_LENGTH
    }
    embeddings = context.backend.store.get_embeddings(texts, context.generation.model) if texts else {}
    return {
        texts[id_][start:end]: vector
        for id_, embedding in embeddings.items()
        for (start, end), vector in zip(embedding.spans, embedding.passages, strict=True)
    }


def commit_transactions(context: Context, transactions: Sequence[Transaction]) -> list[bool]:
    """Commit each transaction atomically, index the written entries, and return which were applied."""
    for change in chain.from_iterable(transactions):
        if isinstance(change, EntryChange):
            scope.require_change_access(context, change)
    applied = context.backend.store.write(transactions)
    written = [
        (change.after, change.embeddings)
        for transaction, is_applied in zip(transactions, applied, strict=True)
        for change in transaction
        if is_applied and isinstance(change, EntryChange) and change.after
    ]
    if not written:
        return applied
    try:
        for generation in context.index_state.generations:
            model = generation.model
            embeddings = {
                record.entry.id: by_model[model] for record, by_model in written if model in by_model
            }
            indexing.index_records(context, generation, [record for record, _ in written], embeddings)
    except RickhouseError as error:
        # The commit is durable, and its write event indexes the records again.
        logger.warning("Indexing failed and is deferred to the write event: %s", type(error).__name__)
    context.after_write()
    return applied


def commit_all(context: Context, transactions: Sequence[Transaction]) -> None:
    """Commit, or raise `WriteContentionError` if a condition failed. Call under a `retry` decorator."""
    retry.raise_if_not_applied(commit_transactions(context, transactions))


def embed_and_commit(context: Context, transactions: Sequence[Transaction]) -> list[bool]:
    """Embed any new content, commit, and return which transactions were applied."""
    entry_changes = [
        change for change in chain.from_iterable(transactions) if isinstance(change, EntryChange)
    ]
    embedded_changes = iter(attach_embeddings(context, entry_changes))
    embedded_transactions = [
        [next(embedded_changes) if isinstance(change, EntryChange) else change for change in transaction]
        for transaction in transactions
    ]
    return commit_transactions(context, embedded_transactions)
