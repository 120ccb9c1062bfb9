"""Reading Distillery's DuckDB file, which unlike its export contains relations and verification."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError, require_extra
from rickhouse.importing.records.json_files import validate_record
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import Diagnostic, SourceRecord
from rickhouse.messages.import_batch import RelationLine

with require_extra("distillery"):
    import duckdb

# The database is untrusted, so it may neither install an extension nor read another file.
_SANDBOX_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "enable_external_access": False,
}
_FETCH_ROW_COUNT = 200


@contextmanager
def open_database(path: Path) -> Iterator[Source]:
    """Open the database read-only, converting DuckDB errors to `InvalidParamsError`."""
    try:
        with duckdb.connect(path.resolve(), read_only=True, config=_SANDBOX_CONFIG) as database:
            yield _build_source(database, path)
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        # DuckDB reports a file that another process has locked as an `IOException`.
        advice = " Stop Distillery if it is running." if isinstance(error, duckdb.IOException) else ""
        raise InvalidParamsError(f"{path} could not be read as a DuckDB database.{advice} {cause}") from None


def _build_source(database: duckdb.DuckDBPyConnection, path: Path) -> Source:
    entry_sql = _build_json_object_sql(database, "entries", set(Entry.model_fields))
    if "'content'" not in entry_sql:
        raise InvalidParamsError(f"{path} is not a Distillery database: it has no entries table.")
    relation_sql = _build_json_object_sql(
        database, "entry_relations", set(RelationLine.model_fields) - {"id"}
    )
    # An old database has no `entry_relations` table.
    has_relations = "'from_id'" in relation_sql
    links_sql = (
        f"SELECT from_id, to_json(list({relation_sql})) AS links FROM entry_relations GROUP BY from_id"
        if has_relations
        else "SELECT '' AS from_id, NULL AS links"
    )
    [(row_count,)] = database.execute("SELECT count(*) FROM entries").fetchall()
    read_count = 0

    def iter_records() -> Iterator[SourceRecord | Diagnostic]:
        nonlocal read_count
        database.execute(
            f"SELECT id, {entry_sql}, links FROM entries LEFT JOIN ({links_sql}) ON from_id = id"
        )
        while rows := database.fetchmany(_FETCH_ROW_COUNT):
            for id_, fields, links in rows:
                read_count += 1
                # If `links` is absent, the loader uses `metadata.related_entries`.
                link_fields = {"links": json.loads(links or "[]")} if has_relations else {}
                yield validate_record(json.loads(fields) | link_fields, f"entry {id_}")

    return Source(iter_records(), lambda: read_count / max(row_count, 1))


def _build_json_object_sql(database: duckdb.DuckDBPyConnection, table: str, column_names: set[str]) -> str:
    """Return SQL for a row of `table` as a JSON object.

    Columns differ between Distillery versions, so only those of `column_names` that exist are selected.
    """
    query = (
        "SELECT column_name, data_type FROM duckdb_columns() WHERE schema_name = 'main' AND table_name = ?"
    )
    pairs = [
        # Distillery stores naive local times. The cast interprets them in this machine's time zone.
        f"'{name}', {f'{name}::TIMESTAMPTZ' if data_type == 'TIMESTAMP' else name}"
        for name, data_type in database.execute(query, [table]).fetchall()
        if name in column_names
    ]
    return f"json_object({', '.join(pairs)})"
