"""Sending a source to a store in batches: all entries first, then the links between them.

Both steps are idempotent, so an interrupted import resumes by being run again.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import batched, groupby
from typing import IO, Any

from more_itertools import constrained_batches
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from rickhouse.api import Rickhouse
from rickhouse.domain import limits
from rickhouse.domain.collection import ImportOptions
from rickhouse.domain.errors import UnavailableError
from rickhouse.domain.relation import get_related_ids
from rickhouse.importing.records.record_source import RecordSource
from rickhouse.importing.source import LoadOptions, Source, SourceSummary
from rickhouse.importing.source_types import Diagnostic, SourceRecord
from rickhouse.messages.import_batch import ImportReply
from rickhouse.settings import get_current_user

# Half the request limits, so that a batch finishes well within the timeout and is cheap to repeat.
_BATCH_ITEMS = limits.MAX_REQUEST_ENTRIES // 2
_BATCH_BYTES = limits.MAX_REQUEST_TEXT_BYTES // 2
_MAX_LINE_BYTES = limits.MAX_REQUEST_TEXT_BYTES * 2
_MAX_SEND_ATTEMPTS = 4
_TOO_LARGE_ERROR = (
    f"content must be at most {limits.MAX_CONTENT_BYTES:,} bytes, metadata {limits.MAX_METADATA_BYTES:,}."
)
_LINK_TOO_LARGE_ERROR = f"links: each link must be at most {_BATCH_BYTES:,} bytes."
_EDITED_PART_WARNING = (
    "is an obsolete part of a shortened note, but has edits. Move them to the note, then archive it."
)


@dataclass
class Report:
    """Counts by outcome: `created`, `updated`, `merged`, `conflict`, `unchanged` or `failed`."""

    entries: Counter[str] = field(default_factory=Counter)
    relations: Counter[str] = field(default_factory=Counter)
    # Links to entries that are neither in the source nor in the store.
    dangling_links: int = 0
    archived: int = 0
    # The paths of unarchived notes whose files no longer exist.
    missing: list[str] = field(default_factory=list)
    # The collection's notes whose stored text differs from their files.
    differing_notes: int = 0
    # Files and directories that were not imported, by reason.
    left_out: Counter[str] = field(default_factory=Counter)
    # The columns whose text is only in metadata, and the options that would add them to the content.
    unsearchable_columns: list[str] = field(default_factory=list)
    suggested_options: str | None = None

    @property
    def is_empty(self) -> bool:
        """Whether the source gave no entry, not even an unchanged one, and none was archived."""
        return not (self.entries.total() or self.archived)

    @property
    def succeeded(self) -> bool:
        return not self.entries["failed"] and not self.relations["failed"]


class Loader:
    """Imports sources into `store`, accumulating the outcomes in `report`."""

    def __init__(
        self,
        store: Rickhouse,
        on_diagnostic: Callable[[Diagnostic], None] = lambda _: None,
        on_progress: Callable[[Report], None] = lambda _: None,
    ) -> None:
        self.report = Report()
        self._store, self._on_diagnostic, self._on_progress = store, on_diagnostic, on_progress
        self._seen_ids: set[str] = set()
        self._failed_locations: set[str] = set()
        # Source id -> stored id, for rows whose id collided with an unrelated entry.
        self._remapped_ids: dict[str, str] = {}
        self._request_fields: dict[str, Any] = {}

    def load(self, source: Source, **options: Any) -> Report:
        """Import `source` and return the report. `options` are the fields of `LoadOptions`."""
        load_options = LoadOptions(**options)
        source.bind_collection(self._store, load_options)
        self._seen_ids, self._failed_locations, self._remapped_ids = set(), set(), {}
        self._request_fields = {
            "source": source.name,
            "author": get_current_user(),
            "is_current": source.is_current,
            "dry_run": load_options.dry_run,
        }
        worker_count = self._store.connection.max_concurrent_batches
        # Links are buffered on disk until all entries exist, which keeps memory use constant.
        with (
            tempfile.TemporaryFile("w+") as links_file,
            ThreadPoolExecutor(worker_count, "rickhouse-import") as pool,
        ):
            records = self._iter_valid_records(source)
            batches = (
                (options or source.options, batch)
                for options, group in groupby(records, lambda record: record.options)
                for batch in _split_batches(group, lambda record: record.fields)
            )
            # `pool.map` keeps `buffersize` + 1 batches submitted, and `buffersize` must be positive.
            replies = (
                pool.map(self._send_entries, batches, buffersize=worker_count - 1)
                if worker_count > 1
                else map(self._send_entries, batches)
            )
            for batch, reply in replies:
                self._process_reply(batch, reply, links_file, include_empty=source.lists_all_links)
            links_file.seek(0)
            pending_links = map(json.loads, () if load_options.dry_run else links_file)
            self._send_links(pending_links, remove_unlisted=source.lists_all_links)
        self._apply_summary(source.summarize(self._failed_locations))
        if isinstance(source, RecordSource) and (columns := source.text_columns.list_unsearchable_columns()):
            self.report.unsearchable_columns = columns
            self.report.suggested_options = source.text_columns.suggest_options()
        if source.collection_id:
            counts = self._store.collections(action="count_differing", collection_id=source.collection_id)
            self.report.differing_notes = counts.differing_count
        return self.report

    def _apply_summary(self, summary: SourceSummary) -> None:
        """Add the summary's counts to the report, and send its note states and ids to archive."""
        self.report.entries += Counter(unchanged=summary.unchanged_count)
        self.report.left_out += summary.skipped_counts
        self.report.missing += summary.missing_paths
        for entry_ids in batched({*summary.note_states, *summary.archived_ids}, _BATCH_ITEMS, strict=False):
            states = {id_: summary.note_states[id_] for id_ in entry_ids if id_ in summary.note_states}
            archived_ids = [id_ for id_ in entry_ids if id_ in summary.archived_ids]
            reply = self._send_request(gone=archived_ids, notes=states)
            self.report.archived += reply.archived
            for entry_id in reply.edited_parts:
                self.report.entries["conflict"] += 1
                self._on_diagnostic(Diagnostic(entry_id, _EDITED_PART_WARNING, is_warning=True))

    def _iter_valid_records(self, source: Source) -> Iterator[SourceRecord]:
        """Yield the source's records, reporting its diagnostics, duplicate ids and oversized records."""
        for item in source.items:
            if isinstance(item, Diagnostic):
                self._report_diagnostic(item, self.report.entries)
            elif (id_ := item.fields.get("id")) is not None and str(id_) in self._seen_ids:
                message = f"id {id_} is used by an earlier record."
                self._report_diagnostic(Diagnostic(item.location, message), self.report.entries)
            elif _is_too_large(item.fields):
                self._report_diagnostic(Diagnostic(item.location, _TOO_LARGE_ERROR), self.report.entries)
            else:
                self._seen_ids.update([] if id_ is None else [str(id_)])
                yield item

    def _send_entries(
        self, batch: tuple[ImportOptions, Sequence[SourceRecord]]
    ) -> tuple[Sequence[SourceRecord], ImportReply]:
        options, records = batch
        return records, self._send_request(
            entries=[_build_entry_line(record.fields) for record in records],
            notes={record.fields["id"]: record.note for record in records if record.note},
            project=options.project,
            tags=options.tags,
        )

    def _process_reply(
        self, batch: Sequence[SourceRecord], reply: ImportReply, links_file: IO[str], *, include_empty: bool
    ) -> None:
        """Count the outcomes of `batch`, send its revisions, and append its links to `links_file`.

        `include_empty` also writes a row for an entry with no links, so that its old links are removed.
        """
        revisions: list[tuple[str, dict[str, Any]]] = []
        for record, result in zip(batch, reply.entries, strict=True):
            if result.outcome == "failed":
                self._report_diagnostic(Diagnostic(record.location, str(result.message)), self.report.entries)
                continue
            self.report.entries[result.outcome] += 1
            if result.outcome == "conflict":
                self._on_diagnostic(Diagnostic(record.location, str(result.message), is_warning=True))
            if (source_id := record.fields.get("id")) is not None and str(source_id) != result.id:
                self._remapped_ids[str(source_id)] = str(result.id)
            revisions += [
                (record.location, {"entry_id": result.id, "revision": revision})
                for revision in _get_revisions(record.fields)
            ]
            links = _extract_links(record.fields, str(result.id))
            # One oversized link would make the server reject its whole batch.
            valid_links = [link for link in links if _get_json_size(link) <= _BATCH_BYTES]
            if len(valid_links) < len(links):
                self._report_diagnostic(
                    Diagnostic(record.location, _LINK_TOO_LARGE_ERROR), self.report.relations
                )
            if valid_links or include_empty:
                links_file.write(json.dumps([record.location, result.id, valid_links], default=str) + "\n")
        self._send_revisions([] if self._request_fields["dry_run"] else revisions)
        self._on_progress(self.report)

    def _send_revisions(self, located_revisions: list[tuple[str, dict[str, Any]]]) -> None:
        for batch in _split_batches(located_revisions, lambda pair: pair[1]):
            reply = self._send_request(revisions=[revision for _, revision in batch])
            for (location, _), result in zip(batch, reply.revisions, strict=True):
                if result.outcome == "failed":
                    self._report_diagnostic(
                        Diagnostic(location, f"history: {result.message}"), self.report.entries
                    )

    def _resolve_link_ids(self, link: dict[str, Any]) -> dict[str, Any]:
        return link | {
            endpoint: self._remapped_ids[str(link[endpoint])]
            for endpoint in ("from_id", "to_id")
            if str(link.get(endpoint)) in self._remapped_ids
        }

    def _send_links(self, link_rows: Iterable[list[Any]], *, remove_unlisted: bool) -> None:
        """Send rows of [location, entry id, links].

        `remove_unlisted` also deletes each note's previously imported links that its row does not list.
        """
        for rows in _split_batches(link_rows, lambda row: row):
            located_links = (
                (location, self._resolve_link_ids(link)) for location, _, links in rows for link in links
            )
            for batch in _split_batches(located_links, lambda pair: pair[1]):
                reply = self._send_request(relations=[link for _, link in batch])
                for (location, _), result in zip(batch, reply.relations, strict=True):
                    if result.code == "NOT_FOUND":
                        self.report.dangling_links += 1
                    elif result.outcome == "failed":
                        self._report_diagnostic(
                            Diagnostic(location, f"links: {result.message}"), self.report.relations
                        )
                    else:
                        self.report.relations[result.outcome] += 1
                self._on_progress(self.report)
            if remove_unlisted:
                self._send_request(
                    note_links={id_: [link["to_id"] for link in links] for _, id_, links in rows}
                )

    @retry(
        retry=retry_if_exception_type(UnavailableError),
        wait=wait_exponential(exp_base=3),
        stop=stop_after_attempt(_MAX_SEND_ATTEMPTS),
        reraise=True,
    )
    def _send_request(self, **arguments: Any) -> ImportReply:
        return self._store.import_batch(**self._request_fields, **arguments)

    def _report_diagnostic(self, diagnostic: Diagnostic, counts: Counter[str]) -> None:
        """Pass `diagnostic` to the callback, and count an error as `failed` in `counts`."""
        if not diagnostic.is_warning:
            counts["failed"] += 1
            self._failed_locations.add(diagnostic.location)
        self._on_diagnostic(diagnostic)


def _build_entry_line(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields` without links and revisions, which are unbounded in number and sent separately."""
    entry = {name: value for name, value in fields.items() if name != "links"}
    if isinstance(export := fields.get("rickhouse"), dict):
        revisions = _get_revisions(fields)[: limits.MAX_LINEAGE]
        writes = (revision.get("written") for revision in revisions if isinstance(revision, dict))
        lineage = [write.get("at") for write in writes if isinstance(write, dict)]
        entry["rickhouse"] = {key: export[key] for key in export if key != "revisions"} | {"lineage": lineage}
    return entry


def _get_revisions(fields: dict[str, Any]) -> list[Any]:
    export = fields.get("rickhouse")
    revisions = export.get("revisions") if isinstance(export, dict) else None
    return revisions if isinstance(revisions, list) else []


def _is_too_large(fields: dict[str, Any]) -> bool:
    if _get_json_size(_build_entry_line(fields)) > _MAX_LINE_BYTES:
        return True
    content = fields.get("content")
    return isinstance(content, str) and len(content.encode(errors="replace")) > limits.MAX_CONTENT_BYTES


def _extract_links(fields: dict[str, Any], entry_id: str) -> list[Any]:
    """Return the record's outgoing links as relation lines."""
    if (links := fields.get("links")) is None:
        # `links` is complete if present. Otherwise, use the related ids in the metadata or the fields.
        related_ids = get_related_ids(fields.get("metadata")) + get_related_ids(fields)
        links = [{"to_id": to_id, "relation_type": "link"} for to_id in related_ids if to_id != entry_id]
    link_list = links if isinstance(links, list) else [links]
    return [
        {"from_id": entry_id} | (link if isinstance(link, dict) else {"to_id": link}) for link in link_list
    ]


def _get_json_size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace"))


def _split_batches[T](items: Iterable[T], get_payload: Callable[[T], object]) -> Iterator[tuple[T, ...]]:
    return constrained_batches(
        items, _BATCH_BYTES, _BATCH_ITEMS, lambda item: _get_json_size(get_payload(item)), strict=False
    )
