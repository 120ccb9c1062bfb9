"""Construction and reading of the audit records of erasures and redactions."""

from collections.abc import Iterable, Iterator
from itertools import batched, takewhile

from rickhouse.domain.entry import Entry
from rickhouse.domain.removal import ERASE_ACTION, Removal, mask_entry_id
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_writes

_SCOPE_CHECK_BATCH_SIZE = 100


def build_removal(context: Context, entry: Entry, affected_projects: Iterable[str | None]) -> Removal:
    """Return the record that the caller removed text from `entry` now, by `context.action`."""
    return Removal(
        entry_id=mask_entry_id(entry.id),
        project=entry.project,
        written=entry_writes.build_write_info(context),
        affected_projects=tuple(dict.fromkeys(affected_projects)),
    )


def iter_removals(context: Context, entry_id: str | None, since: int) -> Iterator[Removal]:
    """Yield the visible removals of `entry_id`, or of all entries, at or after `since`, newest first."""
    stored = context.backend.store.iter_removals(entry_id and mask_entry_id(entry_id))
    recent = takewhile(lambda removal: to_microseconds(removal.written.at) >= since, stored)
    visible = (removal for removal in recent if removal.is_visible(context.caller.scope))
    for batch in batched(visible, _SCOPE_CHECK_BATCH_SIZE, strict=False):
        # A redacted entry may have moved out of the caller's scope since.
        hidden_ids = entry_reads.find_out_of_scope_ids(
            context, {entry_id or removal.entry_id for removal in batch}
        )
        for removal in batch:
            if removal.written.action == ERASE_ACTION or (entry_id or removal.entry_id) not in hidden_ids:
                yield removal
