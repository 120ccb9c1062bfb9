"""The SQLite implementation of the `MetadataStore` port: index state, budget, collections and tokens."""

import json
from datetime import date
from sqlite3 import Connection

from rickhouse.domain.auth import Token
from rickhouse.domain.collection import Collection
from rickhouse.domain.index_queries import SortKey, parse_cursor
from rickhouse.domain.index_state import IndexState
from rickhouse.domain.oauth import OAUTH_SETTINGS_KEY, OAuthSettings
from rickhouse.embedded.store.database import Database


def read_index_state(connection: Connection) -> IndexState | None:
    row = connection.execute("SELECT document FROM layout").fetchone()
    return IndexState.model_validate_json(row[0]) if row else None


def _read_collection(connection: Connection, collection_id: str) -> Collection | None:
    row = connection.execute("SELECT document FROM collections WHERE id = ?", [collection_id]).fetchone()
    return Collection.model_validate_json(row[0]) if row else None


def _read_oauth_settings(connection: Connection) -> OAuthSettings | None:
    row = connection.execute("SELECT document FROM tokens WHERE digest = ?", [OAUTH_SETTINGS_KEY]).fetchone()
    return OAuthSettings.model_validate_json(row[0]) if row else None


class SqliteMetadataStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_index_state(self) -> IndexState | None:
        with self._database.acquire_connection() as connection:
            return read_index_state(connection)

    def swap_index_state(self, before: IndexState | None, after: IndexState) -> bool:
        with self._database.write_transaction() as connection:
            if unchanged := read_index_state(connection) == before:
                connection.execute("REPLACE INTO layout VALUES (1, ?)", [after.model_dump_json()])
            return unchanged

    def consume_budget(self, day: date, amount: int, cap: int) -> bool:
        return amount <= cap and self._database.execute_write(
            "INSERT INTO budget VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET used = used + excluded.used WHERE used + excluded.used <= ?",
            day.isoformat(),
            amount,
            cap,
        )

    def get_collection(self, collection_id: str) -> Collection | None:
        with self._database.acquire_connection() as connection:
            return _read_collection(connection, collection_id)

    def list_collections(self) -> list[Collection]:
        rows = self._database.fetch_all("SELECT document FROM collections")
        return [Collection.model_validate_json(document) for (document,) in rows]

    def swap_collection(self, before: Collection | None, after: Collection) -> bool:
        with self._database.write_transaction() as connection:
            if unchanged := _read_collection(connection, after.id) == before:
                row = [after.id, after.model_dump_json()]
                connection.execute("REPLACE INTO collections VALUES (?, ?)", row)
            return unchanged

    def get_cursor(self, scan_id: str) -> SortKey | None:
        rows = self._database.fetch_all("SELECT document FROM cursors WHERE id = ?", scan_id)
        return parse_cursor(rows[0][0]) if rows else None

    def put_cursor(self, scan_id: str, cursor: SortKey | None) -> None:
        self._database.execute_write("REPLACE INTO cursors VALUES (?, ?)", scan_id, json.dumps(cursor))

    def get_token(self, digest: str) -> Token | None:
        rows = self._database.fetch_all("SELECT document FROM tokens WHERE digest = ?", digest)
        return Token.model_validate_json(rows[0][0]) if rows else None

    def list_tokens(self) -> list[Token]:
        rows = self._database.fetch_all("SELECT document FROM tokens WHERE digest != ?", OAUTH_SETTINGS_KEY)
        return [Token.model_validate_json(document) for (document,) in rows]

    def add_token(self, token: Token) -> None:
        self._database.execute_write(
            "INSERT INTO tokens VALUES (?, ?)", token.digest, token.model_dump_json()
        )

    def remove_token(self, digest: str) -> None:
        self._database.execute_write("DELETE FROM tokens WHERE digest = ?", digest)

    def get_oauth_settings(self) -> OAuthSettings | None:
        with self._database.acquire_connection() as connection:
            return _read_oauth_settings(connection)

    def swap_oauth_settings(self, before: OAuthSettings | None, after: OAuthSettings) -> bool:
        with self._database.write_transaction() as connection:
            if unchanged := _read_oauth_settings(connection) == before:
                row = [OAUTH_SETTINGS_KEY, after.model_dump_json()]
                connection.execute("REPLACE INTO tokens VALUES (?, ?)", row)
            return unchanged
