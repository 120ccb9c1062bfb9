"""The SQLite implementation of the `TaskQueue` port. Judge tasks are stored in the `agenda` table."""

from collections.abc import Sequence
from datetime import timedelta
from sqlite3 import Connection

from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.limits import MAX_TASK_COUNT
from rickhouse.embedded.store.append_only import AppendOnlyTable
from rickhouse.embedded.store.database import Database

# Append-only, because `sentence` is derived from entry text.
TASKS = AppendOnlyTable("agenda", "entry_id, tick, version, since, sentence, done, parked")


def write_tasks(connection: Connection, tasks: Sequence[JudgeTask]) -> None:
    for task in tasks:
        _clear_task(connection, task)
        row = [task.entry_id, task.tick, task.version, task.since, task.sentence, task.done, task.parked]
        TASKS.append_row(connection, row)


def _clear_task(connection: Connection, task: JudgeTask) -> None:
    condition = "parked = ? AND tick = ? AND entry_id = ?"
    TASKS.clear_rows(connection, condition, task.parked, task.tick, task.entry_id)


class SqliteTaskQueue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def peek_tasks(self, limit: int, *, parked: bool = False, skip_leased: bool = False) -> list[JudgeTask]:
        query = f"SELECT {TASKS.columns} FROM agenda WHERE parked = ? ORDER BY tick DESC LIMIT ?"
        return [JudgeTask(*row) for row in self._database.fetch_all(query, parked, limit)]

    def lease_tasks(self, tasks: Sequence[JudgeTask], duration: timedelta) -> list[JudgeTask]:
        """Store no lease: a worker holds a file lock, which the operating system releases after a crash."""
        return list(tasks)

    def put(self, tasks: Sequence[JudgeTask]) -> None:
        if tasks:
            with self._database.write_transaction() as connection:
                write_tasks(connection, tasks)

    def remove(self, tasks: Sequence[JudgeTask]) -> None:
        if tasks:
            with self._database.write_transaction() as connection:
                for task in tasks:
                    _clear_task(connection, task)

    def count_tasks(self, *, parked: bool = False) -> int:
        query = "SELECT count(*) FROM (SELECT 1 FROM agenda WHERE parked = ? LIMIT ?)"
        return int(self._database.fetch_all(query, parked, MAX_TASK_COUNT)[0][0])
