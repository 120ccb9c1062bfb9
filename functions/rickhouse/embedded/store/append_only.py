"""Writes to the append-only tables, which hold entry text and the data derived from it.

`secure_delete` zeroes a freed cell or page. It does not zero the copy that stays in a page's unallocated
area when SQLite rebalances a b-tree, which a DELETE, a growing UPDATE or an INSERT between rows can cause.
So these tables get only two writes, and neither moves a row:

- an INSERT with a new highest `row_id`, which starts a new page when the last one is full;
- an UPDATE that clears a row: every other column becomes NULL, and `secure_delete` zeroes the old values.

Triggers reject other writes. The indexes are partial and omit cleared rows, so a query that filters on an
indexed column never sees one. Indexes do get rebalanced, so they must contain no entry text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from sqlite3 import Connection

# The part of a row that exceeds one page is stored in overflow pages, which SQLite reuses once it is cleared.
_PAGE_BYTES = 4096
_MIN_COMPACTION_BYTES = 8_000_000


@dataclass(frozen=True)
class AppendOnlyTable:
    name: str
    # Comma-separated, without `row_id`.
    columns: str

    def append_row(self, connection: Connection, row: Sequence[object]) -> None:
        placeholders = ", ".join("?" * len(row))
        connection.execute(f"INSERT INTO {self.name} ({self.columns}) VALUES ({placeholders})", row)

    def clear_rows(self, connection: Connection, condition: str, *parameters: object) -> None:
        """Clear the rows that match the SQL `condition`, and add their size to `garbage.byte_count`."""
        query = f"SELECT row_id, {self._size_expression} FROM {self.name} WHERE {condition}"
        for row_id, byte_count in connection.execute(query, parameters).fetchall():
            connection.execute(f"UPDATE {self.name} SET {self._null_assignments} WHERE row_id = ?", [row_id])
            connection.execute(
                "UPDATE garbage SET byte_count = byte_count + ?", [min(byte_count, _PAGE_BYTES)]
            )

    @cached_property
    def _size_expression(self) -> str:
        # Without the cast, `length` counts the characters of a text value instead of its bytes.
        return " + ".join(f"ifnull(length(CAST({column} AS BLOB)), 0)" for column in self.columns.split(", "))

    @cached_property
    def _null_assignments(self) -> str:
        return ", ".join(f"{column} = NULL" for column in self.columns.split(", "))


def should_compact(connection: Connection) -> bool:
    """Return whether cleared rows take over half of the file. Only VACUUM makes their space usable again."""
    garbage_bytes, file_bytes = connection.execute(
        "SELECT byte_count, page_count * page_size FROM garbage, pragma_page_count, pragma_page_size"
    ).fetchone()
    return bool(garbage_bytes > max(_MIN_COMPACTION_BYTES, file_bytes // 2))
