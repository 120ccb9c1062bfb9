"""The result of a check."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel

FindingKind = Literal["conflict", "duplicate", "broken_link"]
KINDS: tuple[FindingKind, ...] = get_args(FindingKind)


class Finding(BaseModel, frozen=True):
    """A problem between two locations. Lines are 1-based, and count front matter."""

    kind: FindingKind
    path: str
    line: int
    # For a broken link, its target. That has no line if it is missing, and no path if it is only a name.
    other_path: str | None
    other_line: int | None
    # The two sentences of a conflict. For a broken link, `text` is its destination.
    text: str | None = None
    other_text: str | None = None
    # The probability of a conflict, or the cosine similarity of duplicates.
    score: float | None = None

    @property
    def other_location(self) -> str:
        return f"{self.other_path}:{self.other_line}" if self.other_line else self.other_path or ""

    @property
    def summary(self) -> str:
        if self.kind == "conflict":
            return f"Conflicts with {self.other_location}."
        if self.kind == "duplicate":
            return f"Duplicates {self.other_location}."
        if self.other_line:
            return f"The link to {self.text} matches no heading or id in {self.other_location}."
        return (
            f"The link to {self.text} matches no file{f' at {self.other_path}' if self.other_path else ''}."
        )

    @property
    def evidence_lines(self) -> list[str]:
        return [f"here:  {self.text}", f"there: {self.other_text}"] if self.other_text else []

    def rebase_paths(self, old_directory: Path, new_directory: Path) -> Finding:
        """Return a copy whose paths are relative to `new_directory` instead of `old_directory`."""
        paths = {
            name: Path(os.path.relpath(old_directory / path, new_directory)).as_posix()
            for name, path in (("path", self.path), ("other_path", self.other_path))
            if path
        }
        return self.model_copy(update=paths)


@dataclass(frozen=True)
class CheckReport:
    # Sorted by location, with paths relative to `working_directory`.
    findings: list[Finding]
    file_count: int
    # Each names a path that was not checked.
    warnings: list[str]
    working_directory: Path
    # The root of the git work tree, or `working_directory` if there is none.
    repository_root: Path

    @property
    def repository_findings(self) -> list[Finding]:
        """The findings, with paths relative to `repository_root`."""
        return [
            finding.rebase_paths(self.working_directory, self.repository_root) for finding in self.findings
        ]
