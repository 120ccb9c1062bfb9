"""Notes whose stored text differs from their file: counting them, and merging their edits into the file.

`metadata.source_digest` is the digest of the file's text at the last import, and a correction inherits it.
An entry therefore shows whether it differs without another read, and is indexed with a facet if it does.
"""

from collections.abc import Collection

from more_itertools import flatten

from rickhouse.domain.content_digest import SOURCE_DIGEST_KEY, UNKNOWN_DIGEST, compute_content_digest
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.domain.records import EntryChange, Record
from rickhouse.facets import DIFFERING_NOTE_FACET, DIFFERING_PART_FACET, format_metadata_facet
from rickhouse.messages.collections import MergePreview
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_writes, retry, scope
from rickhouse.operations.repository.corrections import find_latest_correction
from rickhouse.operations.sync import proposals, three_way_merge
from rickhouse.text.merge import merge_texts


def count_differing_notes(context: Context, collection_name: str | None = None) -> int:
    """Count the unarchived notes that differ from their files. A split note counts once."""
    entry_filter = Filter()
    if collection_name:
        entry_filter = entry_filter.with_any_facet(format_metadata_facet("collection", collection_name))
    note_filter, part_filter = map(entry_filter.with_any_facet, (DIFFERING_NOTE_FACET, DIFFERING_PART_FACET))
    notes, parts = entry_reads.list_ids(context, [ListQuery(note_filter, 0), ListQuery(part_filter, 0)])
    if not parts.total:
        return notes.total
    part_records = flatten(entry_reads.iter_record_pages(context, part_filter))
    first_ids = {str(record.entry.metadata.get("part_of")) for record in part_records}
    [other_notes] = entry_reads.list_ids(context, [ListQuery(note_filter.without_ids(first_ids), 0)])
    return other_notes.total + len(first_ids)


def preview_merge(context: Context, entry_id: str, file_text: str, file_project: str | None) -> MergePreview:
    """Return `file_text` with the edits of the note `entry_id`, or of its latest correction.

    `file_project` is the project that the file's front matter or import options now set, if any.
    """
    record = entry_reads.require_record(context, entry_id, include_archived=True)
    stored, file_digest = find_latest_correction(context, record).entry, compute_content_digest(file_text)
    if file_digest == compute_content_digest(stored.content):
        return MergePreview(outcome="merged", content=file_text)
    base = three_way_merge.find_imported_state(context, record)
    # The next import stores the file's text under its previous project, or under `file_project`.
    imported_project = (base or record.entry).project
    target_projects = (imported_project, file_project or imported_project)
    if not all(scope.can_copy_text(stored.project, project) for project in target_projects):
        return MergePreview(outcome="project_conflict")
    # The last import recorded a conflicting change of the file, which the stored text would revert.
    if any(pair.is_pending for pair in proposals.get_proposal_pairs(context, stored.id)):
        return MergePreview(outcome="pending_review")
    if record.note and file_digest == record.note.source_digest:
        return MergePreview(outcome="merged", content=stored.content)
    if base is None or not context.caller.scope.includes_project(base.project):
        return MergePreview(outcome="no_merge_base")
    merge = merge_texts(base.content, stored.content, file_text)
    if merge.has_conflicts:
        return MergePreview(outcome="conflict")
    return MergePreview(outcome="merged", content=merge.theirs)


@retry.retry_on_contention
def add_source_digests(context: Context, entry_ids: Collection[str]) -> None:
    """Store `source_digest` for the notes of formats 1 and 2 that differ from their files.

    The others get it from `build_entry_change`, with their first edit.
    """
    records = entry_reads.get_records(context, entry_ids).values()
    transactions = (_build_digest_changes(context, record) for record in records)
    entry_writes.commit_all(context, list(filter(None, transactions)))


def _build_digest_changes(context: Context, record: Record) -> list[EntryChange]:
    if not record.note:
        return []
    base = three_way_merge.find_imported_state(context, record)
    digest = compute_content_digest(base.content) if base else UNKNOWN_DIGEST
    correction = find_latest_correction(context, record)
    if digest in (record.note.source_digest, compute_content_digest(correction.entry.content)):
        return []
    note = record.note.model_copy(update={"source_digest": digest})
    return [
        entry_writes.build_amendment(
            context,
            target,
            target.entry.model_copy(update={"metadata": target.entry.metadata | {SOURCE_DIGEST_KEY: digest}}),
            note=note if target is record else target.note,
        )
        for target in ([record] if correction is record else [record, correction])
    ]
