"""Finding what has replaced a result: the entries that supersede it, and the statements that dispute it.

Both come from relations, so no model runs. A dispute is a conflict that is pending review.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from more_itertools import always_iterable, unique_everseen

from rickhouse.domain.markers import DisputeMarkers, EntryMarkers
from rickhouse.domain.query_time import get_query_time
from rickhouse.domain.relation import REPLACING_TYPES, Relation
from rickhouse.domain.vectors import Span
from rickhouse.operations.context import Context
from rickhouse.operations.repository import relation_reads

if TYPE_CHECKING:
    from rickhouse.operations.repository.pending_conflicts import PendingConflict

_MAX_LISTED_DISPUTES = 5
# Fewer, because they count toward `max_chars`.
_MAX_PASSAGE_DISPUTES = 2
_MAX_CHAIN_LENGTH = 20


class MarkerReader:
    """Reads the markers of entries in batches, and caches them for one request.

    With `projects`, the request's project filter, another project's statement disputes nothing.
    """

    def __init__(self, context: Context, projects: Sequence[str | None] | None = None) -> None:
        self._context, self._projects = context, set(always_iterable(projects))
        self._successor_ids: dict[str, list[str]] = {}
        self._conflicts: dict[str, list[PendingConflict]] = defaultdict(list)

    def load(self, ids: Iterable[str]) -> None:
        """Read the markers of `ids`. If none of them has any, this costs one store read."""
        if not (new_ids := {id_ for id_ in ids if id_ not in self._successor_ids}):
            return
        relations = relation_reads.get_marker_relations(self._context, new_ids)
        self._successor_ids |= _group_successor_ids(new_ids, relations, get_query_time())
        # The review queue has only the oldest of several exact copies, so a copy takes that one's conflicts.
        original_ids = {id_: id_ for id_ in new_ids} | {
            link.from_id: link.to_id for link in relations if link.is_copy_link and link.from_id in new_ids
        }
        if unread_ids := set(original_ids.values()) - new_ids:
            relations += relation_reads.get_marker_relations(self._context, unread_ids)
        if pairs := {relation.id: relation for relation in relations if relation.is_pending_conflict}:
            # Most searches find no conflict, and would start more slowly with this module's imports.
            from rickhouse.operations.repository.pending_conflicts import load_conflicts

            for conflict in load_conflicts(self._context, list(pairs.values()), original_ids):
                project = conflict.other.record.entry.project
                if not (self._projects and project) or project in self._projects:
                    self._conflicts[conflict.marked.record.entry.id].append(conflict)

    def is_disputed(self, entry_id: str) -> bool:
        self.load([entry_id])
        return any(conflict.is_other_later for conflict in self._conflicts[entry_id])

    def get_successor_ids(self, entry_id: str) -> list[str]:
        if entry_id not in self._successor_ids:
            self.load([entry_id])
        return self._successor_ids[entry_id]

    def has_markers(self, entry_id: str) -> bool:
        return bool(self.get_successor_ids(entry_id) or self._conflicts[entry_id])

    def set_markers(self, target: DisputeMarkers, entry_id: str, span: Span | None = None) -> None:
        """Set the marker fields of `target`, a reply model of the entry or of its passage at `span`."""
        if not self.has_markers(entry_id):
            return
        limit = _MAX_PASSAGE_DISPUTES
        if isinstance(target, EntryMarkers):
            limit = _MAX_LISTED_DISPUTES
            target.superseded_by = self.get_successor_ids(entry_id)
        conflicts = self._find_conflicts(entry_id, span)
        later = [conflict for conflict in conflicts if conflict.is_other_later]
        unordered = [conflict for conflict in conflicts if conflict.is_unordered]
        target.disputed_by = [conflict.to_dispute() for conflict in later[:limit]]
        target.disagrees_with = [conflict.to_dispute() for conflict in unordered[:limit]]
        target.markers_truncated = max(len(later), len(unordered)) > limit

    def measure_passage_markers(self, entry_id: str, span: Span) -> int:
        """Return the length in JSON of the markers of the passage at `span`."""
        if not self.has_markers(entry_id):
            return 0
        self.set_markers(markers := DisputeMarkers(), entry_id, span)
        return len(markers.to_json())

    def find_replacements(self, entry_id: str, span: Span | None) -> list[tuple[str, Span | None]]:
        """Return what replaces the text at `span`, directly or through a chain, latest first.

        Each item is an entry id, with the span of the replacing sentence if it is not the whole entry.
        """
        visited = {(entry_id, span)}

        def iter_chain(current_id: str, current_span: Span | None) -> Iterator[tuple[str, Span | None]]:
            successors = [(id_, None) for id_ in self.get_successor_ids(current_id)]
            conflicts = self._find_conflicts(current_id, current_span)
            statements = [
                (conflict.other.record.entry.id, conflict.other.span)
                for conflict in conflicts
                # A dispute over one sentence of a successor does not replace the entry that it succeeds.
                if conflict.is_other_preferred and current_span
            ]
            for replacement in (*successors, *statements):
                if replacement not in visited and len(visited) <= _MAX_CHAIN_LENGTH:
                    visited.add(replacement)
                    yield from iter_chain(*replacement)
                    yield replacement

        chain = unique_everseen(iter_chain(entry_id, span), lambda replacement: replacement[0])
        return [replacement for replacement in chain if replacement[0] != entry_id]

    def _find_conflicts(self, entry_id: str, span: Span | None) -> list[PendingConflict]:
        """Return the conflicts whose sentence overlaps `span`, or all of them. The latest is first."""
        conflicts = (
            conflict
            for conflict in self._conflicts[entry_id]
            if not span
            or (conflict.marked.sentence.start < span[1] and span[0] < conflict.marked.sentence.end)
        )
        return sorted(
            conflicts,
            key=lambda conflict: (conflict.other.modified.latest, conflict.relation_id),
            reverse=True,
        )


def _group_successor_ids(
    ids: Collection[str], relations: Sequence[Relation], now: datetime
) -> dict[str, list[str]]:
    successor_ids: dict[str, set[str]] = {id_: set() for id_ in ids}
    for relation in relations:
        is_replacement = relation.relation_type in REPLACING_TYPES and relation.from_id != relation.to_id
        if is_replacement and relation.to_id in ids and relation.is_valid_at(now):
            successor_ids[relation.to_id].add(relation.from_id)
    return {id_: sorted(successors) for id_, successors in successor_ids.items()}
