"""A side-by-side diff with context and word-level changes, as it appears in replies."""

from typing import Literal

from pydantic import BaseModel

# An `excerpt` has only the changed rows and their context, up to a length limit. `full` has every row.
DiffExtent = Literal["excerpt", "full"]


class DiffSegment(BaseModel, defer_build=True):
    before: str
    after: str
    differs: bool


# One line of both texts, or several if a change includes a line break.
type DiffRow = list[DiffSegment]


class DiffBlock(BaseModel, defer_build=True):
    """Consecutive rows. A block has the same index in the excerpt and in the full diff."""

    # True for unchanged rows that are not next to a change. An excerpt omits those from `rows`.
    is_collapsed: bool
    row_count: int
    rows: list[DiffRow]


class Diff(BaseModel, defer_build=True):
    blocks: list[DiffBlock]
    # The number of differing segments in the full diff.
    change_count: int
    # True if an excerpt reached its length limit before the last row that it would show.
    truncated: bool
