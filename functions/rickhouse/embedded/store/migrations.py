"""Schema migrations. The format version is the number applied. Never edit a migration: append a new one."""

import sqlite3

from rickhouse.domain.errors import InvalidParamsError

# "Rick" in ASCII. It distinguishes a store from another application's database.
APPLICATION_ID = 0x5269636B


def _make_append_only(table: str, column_definitions: str) -> tuple[str, ...]:
    """Return the statements that copy `table` to an append-only table of that name, without its indexes.

    See `append_only.py`. The triggers also reject the writes of an older server that is still running.
    """
    columns = [definition.split()[0] for definition in column_definitions.split(",")]
    column_list = ", ".join(columns)
    abort = "BEGIN SELECT RAISE(ABORT, 'the store has a newer format, whose rows are append-only'); END"
    return (
        f"ALTER TABLE {table} RENAME TO old_{table}",
        f"CREATE TABLE {table} (row_id INTEGER PRIMARY KEY, {column_definitions})",
        f"INSERT INTO {table} ({column_list}) SELECT {column_list} FROM old_{table} ORDER BY rowid",
        f"DROP TABLE old_{table}",
        f"CREATE TRIGGER {table}_reject_delete BEFORE DELETE ON {table} {abort}",
        f"CREATE TRIGGER {table}_reject_update BEFORE UPDATE ON {table} "
        f"WHEN new.{columns[0]} IS NOT NULL {abort}",
    )


_APPEND_ONLY_STATEMENTS = (
    "DROP TRIGGER every_change_is_kept",
    "DROP TRIGGER history_is_erased",
    *_make_append_only(
        "entries",
        """key INTEGER, id TEXT, revision INTEGER, imported TEXT, document TEXT, written TEXT,
        upstream TEXT, peer TEXT, note TEXT, earlier_writers TEXT""",
    ),
    "CREATE INDEX entries_id ON entries (id, key) WHERE id IS NOT NULL",
    "CREATE INDEX entries_key ON entries (key, id) WHERE key IS NOT NULL",
    *_make_append_only("vectors", "key INTEGER, model TEXT, id TEXT, data BLOB"),
    "CREATE UNIQUE INDEX vectors_key ON vectors (key, model) WHERE key IS NOT NULL",
    *_make_append_only("revisions", "id TEXT, version INTEGER, document TEXT"),
    "CREATE UNIQUE INDEX revisions_id ON revisions (id, version) WHERE id IS NOT NULL",
    *_make_append_only(
        "relations", "id TEXT, from_id TEXT, to_id TEXT, queue_score REAL, document TEXT, decided INTEGER"
    ),
    "CREATE UNIQUE INDEX relations_id ON relations (id) WHERE id IS NOT NULL",
    "CREATE INDEX relations_from ON relations (from_id) WHERE from_id IS NOT NULL",
    "CREATE INDEX relations_to ON relations (to_id) WHERE to_id IS NOT NULL",
    "CREATE INDEX relations_pending ON relations (queue_score DESC, id) WHERE queue_score IS NOT NULL",
    "CREATE INDEX relations_decided ON relations (decided) WHERE decided IS NOT NULL",
    *_make_append_only(
        "agenda",
        """entry_id TEXT, tick INTEGER, version INTEGER, since INTEGER, sentence TEXT, done INTEGER,
        parked INTEGER""",
    ),
    "CREATE UNIQUE INDEX agenda_order ON agenda (parked, tick, entry_id) WHERE parked IS NOT NULL",
    "CREATE INDEX agenda_entries ON agenda (entry_id) WHERE entry_id IS NOT NULL",
    "CREATE INDEX changes_key ON changes (key)",
    # One row: the estimated size of the rows that were cleared since the last VACUUM.
    "CREATE TABLE garbage (byte_count INTEGER NOT NULL)",
    "INSERT INTO garbage VALUES (0)",
)

MIGRATIONS: list[tuple[str, ...]] = [
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE entries (
            key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
            revision INTEGER NOT NULL, imported TEXT, document TEXT NOT NULL)""",
        """CREATE TABLE vectors (
            key INTEGER NOT NULL, model TEXT NOT NULL, id TEXT NOT NULL, data BLOB NOT NULL,
            PRIMARY KEY (key, model))""",
        "CREATE TABLE changes (sequence INTEGER PRIMARY KEY, key INTEGER NOT NULL, stamp INTEGER NOT NULL)",
        """CREATE TABLE relations (
            id TEXT PRIMARY KEY, from_id TEXT NOT NULL, to_id TEXT NOT NULL,
            queue_score REAL, document TEXT NOT NULL)""",
        "CREATE INDEX relations_from ON relations (from_id)",
        "CREATE INDEX relations_to ON relations (to_id)",
        "CREATE INDEX relations_pending ON relations (queue_score DESC, id) WHERE queue_score IS NOT NULL",
        """CREATE TABLE outbox (
            entry_id TEXT PRIMARY KEY, revision INTEGER NOT NULL, attempts INTEGER NOT NULL DEFAULT 0)""",
        "CREATE TABLE layout (one INTEGER PRIMARY KEY CHECK (one = 1), document TEXT NOT NULL)",
        "CREATE TABLE budget (day TEXT PRIMARY KEY, used INTEGER NOT NULL)",
        "CREATE TABLE tokens (digest TEXT PRIMARY KEY, document TEXT NOT NULL)",
    ),
    (
        "ALTER TABLE entries ADD COLUMN written TEXT",
        "ALTER TABLE entries ADD COLUMN upstream TEXT",
        "ALTER TABLE entries ADD COLUMN peer TEXT",
        """CREATE TABLE revisions (
            id TEXT NOT NULL, version INTEGER NOT NULL, document TEXT NOT NULL, PRIMARY KEY (id, version))""",
        """CREATE TABLE agenda (
            entry_id TEXT NOT NULL, tick INTEGER NOT NULL, version INTEGER NOT NULL, since INTEGER NOT NULL,
            sentence TEXT, done INTEGER NOT NULL, parked INTEGER NOT NULL,
            PRIMARY KEY (parked, tick, entry_id))""",
        "CREATE INDEX agenda_entries ON agenda (entry_id)",
        "ALTER TABLE relations ADD COLUMN decided INTEGER",
        "CREATE INDEX relations_decided ON relations (decided) WHERE decided IS NOT NULL",
        # Rejects updates from a format 1 server that is still running, which would save no revision.
        """CREATE TRIGGER every_change_is_kept BEFORE UPDATE OF document ON entries
            WHEN new.document != old.document AND new.written IS old.written
            BEGIN SELECT RAISE(ABORT, 'the store has a newer format'); END""",
        """CREATE TRIGGER history_is_erased AFTER DELETE ON entries
            BEGIN DELETE FROM revisions WHERE id = old.id;
            DELETE FROM agenda WHERE entry_id = old.id; END""",
    ),
    (
        "ALTER TABLE entries ADD COLUMN note TEXT",
        "ALTER TABLE entries ADD COLUMN earlier_writers TEXT",
        """CREATE TABLE removals (
            at INTEGER NOT NULL, entry_id TEXT NOT NULL, document TEXT NOT NULL,
            PRIMARY KEY (at, entry_id))""",
        "CREATE INDEX removals_entries ON removals (entry_id, at)",
        "CREATE TABLE collections (id TEXT PRIMARY KEY, document TEXT NOT NULL)",
        "CREATE TABLE cursors (id TEXT PRIMARY KEY, document TEXT NOT NULL)",
        *_APPEND_ONLY_STATEMENTS,
    ),
]


def read_format_version(connection: sqlite3.Connection) -> int:
    """Return the format version. Raises `InvalidParamsError` for a foreign database or a newer format."""
    version, application_id, schema_object_count = connection.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if schema_object_count and application_id != APPLICATION_ID:
        raise InvalidParamsError("RICKHOUSE_HOME contains a database that is not a Rickhouse store.")
    if version > len(MIGRATIONS):
        raise InvalidParamsError(
            f"The store has format {version}, and this Rickhouse reads up to {len(MIGRATIONS)}. Upgrade it."
        )
    return int(version)


def migrate(connection: sqlite3.Connection) -> None:
    """Apply the pending migrations. Call it in a transaction, so that an interruption changes nothing."""
    for migration in MIGRATIONS[read_format_version(connection) :]:
        for statement in migration:
            connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
