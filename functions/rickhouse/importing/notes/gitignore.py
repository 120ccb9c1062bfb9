"""Matching paths against nested .gitignore files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pathspec import GitIgnoreSpec


@dataclass(frozen=True)
class IgnoreRules:
    # Pairs of (base directory, patterns relative to it), the innermost first.
    rules: tuple[tuple[str, GitIgnoreSpec], ...] = ()

    @classmethod
    def from_ancestors(cls, directory: Path) -> Self:
        """Load the rules of the parents of `directory`, up to the root of any work tree.

        If they ignore `directory` itself, which the user named explicitly, no rules apply.
        """
        ignore_rules, ancestors = cls(), [directory, *directory.parents]
        if work_tree := next((path for path in ancestors if os.path.exists(path / ".git")), None):  # noqa: PTH110
            ignore_rules = ignore_rules._with_file(work_tree, work_tree / ".git/info/exclude")
        for parent in reversed(ancestors[1 : ancestors.index(work_tree) + 1 if work_tree else None]):
            ignore_rules = ignore_rules.with_directory(parent)
        return cls() if ignore_rules.is_ignored(f"{directory}/") else ignore_rules

    def with_directory(self, directory: Path) -> Self:
        """Return these rules plus those of the .gitignore in `directory`."""
        return self._with_file(directory, directory / ".gitignore")

    def is_ignored(self, path: str) -> bool:
        """`path` is absolute, and ends with a slash if it is a directory."""
        results = (
            spec.check_file(path.removeprefix(base)).include for base, spec in self.rules if path != base
        )
        return next((result for result in results if result is not None), False)

    def _with_file(self, directory: Path, file: Path) -> Self:
        if not file.is_file():
            return self
        lines = file.read_text("utf-8-sig", errors="surrogateescape").splitlines()
        return type(self)(((f"{directory}{os.sep}", GitIgnoreSpec.from_lines(lines)), *self.rules))
