"""Helpers that write source files, read them without a store, and import them into one."""

from dataclasses import dataclass

from rickhouse.importing.loader import Loader
from rickhouse.importing.source_types import Diagnostic, SourceRecord
from rickhouse.importing.sources import open_source


@dataclass
class ReadResult:
    entries: list
    errors: list
    warnings: list

    @property
    def contents(self):
        return [entry["content"] for entry in self.entries]


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return directory


def read_source(path, **options):
    with open_source(str(path), **options) as source:
        items = list(source.items)
    diagnostics = [item for item in items if isinstance(item, Diagnostic)]
    return ReadResult(
        entries=[item.fields for item in items if isinstance(item, SourceRecord)],
        errors=[f"{item.location}: {item.message}" for item in diagnostics if not item.is_warning],
        warnings=[f"{item.location}: {item.message}" for item in diagnostics if item.is_warning],
    )


def import_path(store, path, *, collection=None, excluded=(), **options):
    callbacks = {name: options.pop(name) for name in ("on_diagnostic", "on_progress") if name in options}
    with open_source(str(path), collection=collection, excluded=excluded) as source:
        report = Loader(store, **callbacks).load(source, **options)
    store.settle(judge=False)
    return report


def get_entries_by_path(store):
    return {entry.metadata["path"]: entry for entry in store.list(output_mode="full", limit=500).entries}


def get_note_links(store):
    """Return (source path, relation type, target path) for every link between notes."""
    paths = {entry.id: path for path, entry in get_entries_by_path(store).items()}
    return {
        (path, relation_type, paths[to_id])
        for id_, path in paths.items()
        for relation_type, to_id in get_outgoing_links(store, id_)
    }


def get_outgoing_links(store, entry_id):
    """Return (relation type, target id) pairs, except those that dedup creates asynchronously."""
    relations = store.relations("get", entry_id=entry_id, direction="outgoing").relations
    return {(relation.relation_type, relation.to_id) for relation in relations if not relation.is_automatic}
