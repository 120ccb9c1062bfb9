"""Architecture rules that import-linter cannot express."""

import re
from pathlib import Path

import rickhouse

OPERATIONS_DIRECTORY = Path(rickhouse.__file__).with_name("operations")


def test_store_and_index_are_accessed_only_by_repository():
    """The repository applies the caller's project scope, so any other access could leak an entry.

    `snapshot` wraps the store and the index beneath the repository, so the scope applies to it too.
    """
    packages = {
        path.relative_to(OPERATIONS_DIRECTORY).parts[0]
        for path in OPERATIONS_DIRECTORY.rglob("*.py")
        if re.search(r"\bbackend\.(store|index)\b", path.read_text())
    }
    assert packages == {"repository", "snapshot"}
