"""Inserting an export's revisions into gaps in the stored histories."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, compress, pairwise
from typing import Any

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.records import Record
from rickhouse.domain.revision import Revision
from rickhouse.messages.import_batch import EntryLine, LineOutcome, RevisionLine
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_versions, entry_writes, retry
from rickhouse.operations.sync import upsert

# This many revisions of the maximum size fit in one transaction.
_MAX_REVISIONS_PER_TRANSACTION = 8


def import_revisions(context: Context, lines: Sequence[Any]) -> list[LineOutcome]:
    """Return an outcome per line: `created`, `failed`, or `unchanged` if it fills no gap."""
    outcomes, pending = [], defaultdict[str, dict[int, tuple[Revision, LineOutcome]]](dict)
    for raw_line in lines:
        try:
            line = RevisionLine.parse(raw_line)
        except InvalidParamsError as error:
            outcomes.append(LineOutcome.from_error(error))
            continue
        outcomes.append(LineOutcome(outcome="unchanged", id=line.entry_id))
        pending[line.entry_id][line.revision.version] = line.revision, outcomes[-1]

    @retry.retry_on_contention
    def insert_batch() -> None:
        records = entry_reads.get_records(context, pending)
        plans = {id_: _build_insertion(context, record, pending[id_]) for id_, record in records.items()}
        nonempty_plans = {id_: plan for id_, plan in plans.items() if plan}
        transactions = [
            [entry_writes.build_entry_change(context, records[id_], records[id_].entry).with_revisions(plan)]
            for id_, plan in nonempty_plans.items()
        ]
        applied = entry_writes.commit_transactions(context, transactions)
        for id_ in pending.keys() - nonempty_plans:
            del pending[id_]
        for id_, plan in compress(nonempty_plans.items(), applied):
            for revision in plan:
                if inserted := pending[id_].pop(revision.version, None):
                    inserted[1].outcome = "created"
        retry.raise_if_not_applied(applied)

    while pending:
        insert_batch()
    return outcomes


def _build_insertion(
    context: Context, record: Record, candidates: dict[int, tuple[Revision, LineOutcome]]
) -> list[Revision]:
    """Return the `candidates` that fit the newest fillable gap in the history of `record`.

    The stored revision below the gap is included, rebased onto them. A revision applies only to the exact
    version that it was computed from, so two histories are never mixed.
    """
    for newer, older in pairwise(chain(entry_versions.iter_all_versions(context, record), [None])):
        assert newer
        lower_bound, entry, revisions = older.entry.version if older else 0, newer.entry, []
        candidates.pop(entry.version, None)
        gap_versions = [version for version in candidates if lower_bound < version < entry.version]
        for version in sorted(gap_versions, reverse=True)[:_MAX_REVISIONS_PER_TRANSACTION]:
            revision, outcome = candidates[version]
            if (older_entry := _restore_version(revision, entry, outcome)) is None:
                break
            restored = entry_versions.EntryVersion(
                older_entry, upsert.set_carried_by(context, revision.written)
            )
            revisions.append(entry_versions.build_revision(restored, entry))
            entry = older_entry
        if revisions:
            return revisions + ([entry_versions.build_revision(older, entry)] if older else [])
    return []


def _restore_version(revision: Revision, newer_entry: Entry, outcome: LineOutcome) -> Entry | None:
    """Apply `revision` to `newer_entry`. Return None if it does not apply, or fails validation.

    An export may have been edited, and `revert` must not bypass the limits. A validation error is recorded in
    `outcome`.
    """
    try:
        if older_entry := entry_versions.apply_delta(revision.delta, newer_entry):
            EntryLine.parse(older_entry.to_dict() | {"author": older_entry.author or "unknown"})
    except ValueError, InvalidParamsError:
        outcome.outcome, outcome.message = "failed", f"revision {revision.version} is corrupt."
        return None
    return older_entry if older_entry and older_entry.version == revision.version else None
