"""Lookup of the entry that replaces a corrected entry."""

from rickhouse.domain.records import Record
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, relation_reads


def find_latest_correction(context: Context, record: Record) -> Record:
    """Follow `corrects` links from an archived `record` to its newest correction, or return `record`."""
    visited_ids = {record.entry.id}
    while record.entry.status == "archived":
        relations = relation_reads.get_relations_by_entry(context, [record.entry.id])[record.entry.id]
        correction_ids = {
            relation.from_id
            for relation in relations
            if relation.relation_type == "corrects" and relation.is_link
        } - visited_ids
        if not (corrections := entry_reads.get_records(context, correction_ids)):
            break
        record = max(corrections.values(), key=lambda correction: correction.entry.creation_sort_key)
        visited_ids.add(record.entry.id)
    return record
