"""The audit record of an erasure or a redaction. It has no entry text, title or redaction pattern."""

import re

from pydantic import BaseModel

from rickhouse.domain.auth import Scope
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.revision import WriteInfo

# Values of `written.action`, besides `redact`. The second removes erased text from another entry's history.
ERASE_ACTION, ERASE_COPY_ACTION = "erase", "erase_copy"
_GENERATED_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-part[0-9]+)?")


class Removal(BaseModel, frozen=True, defer_build=True):
    """Identified by `written.at` and `entry_id`."""

    # The result of `mask_entry_id`.
    entry_id: str
    project: str | None
    written: WriteInfo
    # The projects of the versions or relations that lost text.
    affected_projects: tuple[str | None, ...]

    def is_visible(self, scope: Scope) -> bool:
        return scope.includes_project(self.project) and any(
            map(scope.includes_project, self.affected_projects)
        )


def mask_entry_id(entry_id: str) -> str:
    """Return a UUID unchanged, and a hash of any other id, which an import may have derived from text."""
    return entry_id if _GENERATED_ID.fullmatch(entry_id) else f"hash:{hash_values(entry_id)}"
