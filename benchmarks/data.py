"""Benchmark data sets, and cached stores that are built from them."""

import gzip
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from infra.cache import build_cached
from rickhouse import Rickhouse
from rickhouse.connections.local import LocalConnection
from rickhouse.domain.limits import MAX_TASK_COUNT
from rickhouse.domain.note import derive_note_id
from rickhouse.domain.records import Record
from rickhouse.domain.vectors import Embedding
from rickhouse.importing.loader import Loader
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import SourceRecord
from rickhouse.importing.sources import open_source
from rickhouse.settings import DEFAULT_MODEL, Settings

Json = dict[str, Any]
TECH = "tech-100k"
HANDBOOK = "handbook"
NOTE_SETS = (HANDBOOK, "rfcs", "logseq")
SIZES = (10_000, 100_000)


@dataclass(frozen=True)
class Datasets:
    directory: Path

    def read_records(self, name: str, kind: str, limit: int | None = None) -> list[Json]:
        with gzip.open(self.directory / name / f"{kind}.jsonl.gz") as lines:
            return list(map(json.loads, islice(lines, limit)))

    def build_store(self, name: str, limit: int | None = None) -> Path:
        """Return the directory of a cached store of data set `name`, building it on first use.

        Do not write to it. Delete it after a change to the model or to passage splitting.
        """

        def write_store(home: Path) -> None:
            with Rickhouse.open(home, judge_in_background=False) as store:
                if name in NOTE_SETS:
                    self.import_notes(store, name)
                else:
                    load_entries(store, self.read_records(name, "corpus", limit))

        source = self.directory / name / f"{'notes' if name in NOTE_SETS else 'corpus'}.jsonl.gz"
        return build_cached(f"bench-{name}-{limit or 'all'}", [source], write_store)

    def read_queries(self, name: str) -> list[Json]:
        """Return the queries of data set `name`, each with its `relevant` entry ids."""
        if name != HANDBOOK:
            return self.read_records(name, "queries")
        return [
            query | {"relevant": [derive_note_id(name, path) for path in query["paths"]]}
            for query in self.read_records(name, "questions")
        ]

    def import_notes(self, store: Rickhouse, name: str) -> int:
        """Import note set `name` through the directory importer, and return the note count."""
        with tempfile.TemporaryDirectory() as directory:
            paths = self.write_notes(name, Path(directory))
            with open_source(directory, collection=name) as source:
                Loader(store).load(source)
        store.settle(judge=False)
        return len(paths)

    def write_notes(self, name: str, directory: Path) -> list[str]:
        """Write note set `name` to `directory`, and return the relative paths."""
        notes = self.read_records(name, "notes")
        for note in notes:
            (directory / note["path"]).parent.mkdir(parents=True, exist_ok=True)
            (directory / note["path"]).write_text(note["text"], "utf-8")
        return [note["path"] for note in notes]

    def copy_store(self, size: int) -> AbstractContextManager[Path]:
        """Return an idle temporary copy of the store that has the first `size` entries of tech-100k."""
        return copy_idle_store(self.build_store(TECH, size))


@contextmanager
def copy_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary copy of `directory`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = shutil.copytree(directory, Path(temporary_directory, "copy"))
        # Flush the copy, so that disk writeback does not slow the first timed calls.
        os.sync()
        yield copy


@contextmanager
def copy_idle_store(source_home: Path) -> Iterator[Path]:
    """Yield a temporary copy of a store without its judge tasks, which would take hours to process."""
    with copy_directory(source_home) as home:
        with open_connection(home) as connection:
            task_queue = connection.directory.backend.task_queue
            while tasks := task_queue.peek_tasks(MAX_TASK_COUNT):
                task_queue.remove(tasks)
        yield home


def load_entries(store: Rickhouse, lines: Iterable[Json]) -> None:
    report = Loader(store).load(Source(SourceRecord("corpus", line) for line in lines))
    store.settle(judge=False)
    if not report.succeeded:
        raise RuntimeError(f"The corpus did not load: {report}")


def open_connection(home: Path) -> AbstractContextManager[LocalConnection]:
    return closing(LocalConnection(Settings(home=home, judge_in_background=False)))


def iter_embedding_pages(home: Path) -> Iterator[list[tuple[Record, Embedding]]]:
    """Yield pages of (record, embedding) pairs, so that other systems can reuse the vectors."""
    with open_connection(home) as connection:
        store, cursor = connection.directory.backend.store, None
        while True:
            records, cursor = store.scan(cursor, 500)
            embeddings = store.get_embeddings([record.entry.id for record in records], DEFAULT_MODEL)
            yield [(record, embeddings[record.entry.id]) for record in records]
            if cursor is None:
                return
