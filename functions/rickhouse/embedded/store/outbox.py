"""The SQLite implementation of the `Outbox` port, which queues write events."""

from collections.abc import Collection, Sequence

from rickhouse.domain.event import MAX_EVENT_ATTEMPTS, OutboxStats, WriteEvent
from rickhouse.embedded.store.database import JSON_ARRAY_VALUES, Database, to_json_array

_IS_PENDING = f"attempts < {MAX_EVENT_ATTEMPTS}"


class SqliteOutbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_pending(self, limit: int) -> list[WriteEvent]:
        query = f"SELECT entry_id, revision, attempts FROM outbox WHERE {_IS_PENDING} ORDER BY rowid LIMIT ?"
        return [WriteEvent(*row) for row in self._database.fetch_all(query, limit)]

    def get_pending_events(self, ids: Collection[str]) -> list[WriteEvent]:
        query = (
            "SELECT entry_id, revision, attempts FROM outbox "
            f"WHERE entry_id IN {JSON_ARRAY_VALUES} AND {_IS_PENDING} ORDER BY revision"
        )
        return [WriteEvent(*row) for row in self._database.fetch_all(query, to_json_array(ids))]

    def get_queued_events(self, ids: Collection[str]) -> list[WriteEvent]:
        query = f"SELECT entry_id, revision, attempts FROM outbox WHERE entry_id IN {JSON_ARRAY_VALUES}"
        return [WriteEvent(*row) for row in self._database.fetch_all(query, to_json_array(ids))]

    def acknowledge_events(self, events: Sequence[WriteEvent]) -> None:
        with self._database.write_transaction() as connection:
            rows = [(event.entry_id, event.tick) for event in events]
            connection.executemany("DELETE FROM outbox WHERE entry_id = ? AND revision <= ?", rows)

    def add_failures(self, events: Sequence[WriteEvent], count: int) -> None:
        statement = "UPDATE outbox SET attempts = attempts + ? WHERE entry_id = ? AND revision = ?"
        with self._database.write_transaction() as connection:
            connection.executemany(statement, [(count, event.entry_id, event.tick) for event in events])

    def retry_failed(self) -> None:
        self._database.execute_write("UPDATE outbox SET attempts = 0")

    def get_stats(self) -> OutboxStats:
        [row] = self._database.fetch_all(
            f"SELECT count(*) FILTER (WHERE {_IS_PENDING}), count(*) FILTER (WHERE NOT {_IS_PENDING}), "
            f"min(revision) FILTER (WHERE {_IS_PENDING}) FROM outbox"
        )
        return OutboxStats(*row)
