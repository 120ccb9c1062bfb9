"""Copies an embedded store to the local stack's DynamoDB and OpenSearch."""

import json
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.data import iter_embedding_pages, open_connection
from infra.bundle import BUNDLE
from localstack.functions import BundledFunctions
from localstack.stack import create_stack_backend, ensure_stack
from localstack.state import get_work_directory
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.records import EntryChange, RelationChange
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.embedder_cache import EmbedderCache
from rickhouse.operations.context import Context
from rickhouse.operations.repository import indexing
from rickhouse.settings import DEFAULT_MODEL, Settings

SHARD_COUNTS = (1, 3)


def copy_to_stack(home: Path, shards: int = 1) -> dict[str, str]:
    """Copy the store at `home` once per stack, and return the copy's environment variables.

    Copies with different `shards` share the DynamoDB tables.
    """
    stack, environment_file = ensure_stack(), _get_environment_path(home, shards)
    if not environment_file.exists():
        if shards == 1:
            _copy_entries(home, create_context(environment := stack.create_temporary_environment()))
        else:
            environment = copy_to_stack(home) | {"RICKHOUSE_INDEX_SHARDS": str(shards)}
            environment["RICKHOUSE_INDEX_NAMESPACE"] += f"-{shards}"
        _index_entries(home, create_context(environment))
        environment_file.write_text(json.dumps(environment))
    return dict(json.loads(environment_file.read_text()))


def _get_environment_path(home: Path, shards: int | str) -> Path:
    return get_work_directory() / f"{home.name}-{shards}.json"


def create_context(environment: dict[str, str]) -> Context:
    return Context(
        create_stack_backend(environment),
        Settings(),
        EmbedderCache(Settings()),
        CrossEncoderCache(Settings()),
    )


def _copy_entries(home: Path, target: Context) -> None:
    with open_connection(home) as source:
        for page in iter_embedding_pages(home):
            changes = [
                EntryChange(
                    WriteEvent(record.entry.id, record.tick), None, record, {DEFAULT_MODEL: embedding}
                )
                for record, embedding in page
            ]
            relations_by_entry = source.directory.backend.store.get_relations_by_entry(
                [record.entry.id for record, _ in page]
            )
            outgoing = [
                RelationChange(None, relation)
                for id_ in relations_by_entry
                for relation in relations_by_entry[id_]
                if relation.from_id == id_
            ]
            target.backend.store.write(
                [*([change] for change in changes), *([change] for change in outgoing)]
            )
            target.backend.outbox.acknowledge_events([change.event for change in changes])


def _index_entries(home: Path, target: Context) -> None:
    indexing.create_index(target, target.generation)
    for page in iter_embedding_pages(home):
        target.backend.index.put(target.generation, page)


@contextmanager
def start_functions(home: Path) -> Iterator[BundledFunctions]:
    """Run the Lambda functions on a copy of `home`. They modify the copy, so it is never reused."""
    environment = copy_to_stack(home)
    for environment_file in get_work_directory().glob(_get_environment_path(home, "*").name):
        environment_file.unlink()
    with tempfile.TemporaryDirectory() as code_directory, zipfile.ZipFile(BUNDLE) as bundle:
        bundle.extractall(code_directory)
        with closing(BundledFunctions(Path(code_directory), environment)) as functions:
            yield functions
