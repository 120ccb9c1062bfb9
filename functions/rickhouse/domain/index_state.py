"""A store's current index generation, and the progress of a reindex or format upgrade."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

# The current version of the storage format.
FORMAT = 3


class Generation(BaseModel, frozen=True):
    """One build of the index, with vectors of one model. Its id is lower-case hex."""

    id: str
    model: str


class ReindexProgress(BaseModel, frozen=True):
    target: Generation
    phase: Literal["build", "clean"] = "build"
    cursor: str | None = None
    done: int = 0


class IndexState(BaseModel, frozen=True):
    """The generation that serves queries, and the generation that is being built, if any."""

    current: Generation
    reindexing: ReindexProgress | None = None
    # The format that all entries have been migrated to, and the scan cursor of the migration to `FORMAT`.
    format: int = 1
    upgrade_cursor: str | None = None
    # The error message and time of the last failed attempt to load the NLI model.
    judge_problem: tuple[str, datetime] | None = None
    # A moving average of the wall-clock time per judge task, or None until it has been measured.
    judge_seconds_per_task: float | None = None

    @property
    def generations(self) -> list[Generation]:
        """The generations that a write must update: the current one and any that is being built."""
        building = self.reindexing and self.reindexing.phase == "build" and self.reindexing.target
        return [self.current, building] if building else [self.current]
