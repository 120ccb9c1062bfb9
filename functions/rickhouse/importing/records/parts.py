"""Splitting a conversation that exceeds the content limit into several entries."""

from collections.abc import Iterator
from typing import Any

from rickhouse.importing.notes.layout import select_layout
from rickhouse.importing.source_types import SourceRecord


def split_record(location: str, fields: dict[str, Any]) -> Iterator[SourceRecord]:
    """Yield a record per part of the content. The first has a `chunk` relation to each of the others."""
    first_content, *other_contents = select_layout([fields["content"]]).parts
    part_ids = [f"{fields['id']}-part{index + 2}" for index in range(len(other_contents)) if "id" in fields]
    links = [*fields.get("links", ()), *({"to_id": id_, "relation_type": "chunk"} for id_ in part_ids)]
    yield SourceRecord(location, fields | {"content": first_content} | ({"links": links} if links else {}))
    for index, content in enumerate(other_contents):
        part = fields | {"content": content, "metadata": fields["metadata"] | {"chunk_index": index + 1}}
        yield SourceRecord(location, part | ({"id": part_ids[index]} if part_ids else {}))
