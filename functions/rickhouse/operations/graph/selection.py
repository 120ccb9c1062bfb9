"""Selection of the entries that a metric examines, and bounded reading of their links."""

from collections import deque
from dataclasses import dataclass, field
from itertools import batched

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.messages.filters import FilterArguments
from rickhouse.messages.relations import RelationsRequest
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, relation_reads
from rickhouse.operations.search.filters import build_filter

# DynamoDB needs one query for each entry's relations, and a request must finish within 29 seconds.
MAX_ENTRIES = 5000
MAX_LINKS = 30_000
_READ_BATCH_SIZE = 100

Pair = tuple[str, str]


@dataclass
class Selection:
    # The number of entries that the request matches. For a truncated ego scope, a lower bound.
    total_count: int = 0
    # The examined entries. The two sets below have all their links, including those to other entries.
    ids: list[str] = field(default_factory=list)
    # Undirected: each pair is sorted.
    links: set[Pair] = field(default_factory=set)
    # (first chunk, later chunk).
    chunk_links: set[Pair] = field(default_factory=set)

    @property
    def is_full(self) -> bool:
        return len(self.ids) >= MAX_ENTRIES or len(self.links) + len(self.chunk_links) >= MAX_LINKS

    def add_entries(self, context: Context, ids: list[str]) -> set[str]:
        """Add `ids` and their links, and return the endpoints of those links."""
        self.ids += ids
        endpoint_ids = set()
        for link in relation_reads.get_live_links(context, ids):
            # Nobody wrote the link from an exact copy to its original, and it relates no two subjects.
            if link.is_copy_link or link.from_id == link.to_id:
                continue
            endpoint_ids |= {link.from_id, link.to_id}
            if link.relation_type == "chunk":
                self.chunk_links.add((link.from_id, link.to_id))
            else:
                self.links.add(sort_pair(link.from_id, link.to_id))
        return endpoint_ids


def sort_pair(first_id: str, second_id: str) -> Pair:
    return (first_id, second_id) if first_id < second_id else (second_id, first_id)


def build_entry_filter(request: RelationsRequest) -> Filter:
    """Return the filter for the live entries that match the request's project, tags and dates."""
    names = {"project", "tags", "date_from", "date_to", "timezone"}
    return build_filter(FilterArguments.model_construct(**{name: getattr(request, name) for name in names}))


def select_entries(context: Context, request: RelationsRequest, *, include_links: bool = True) -> Selection:
    """Return the newest entries that match the filters, or for the ego scope those nearest to `entry_id`."""
    if request.scope == "ego":
        return _select_neighborhood(context, request)
    query = ListQuery(build_entry_filter(request), MAX_ENTRIES, newest_first=True)
    [page] = entry_reads.list_ids(context, [query])
    if not include_links:
        return Selection(page.total, page.ids)
    selection = Selection(page.total)
    for batch in batched(page.ids, _READ_BATCH_SIZE, strict=False):
        if not selection.is_full:
            selection.add_entries(context, list(batch))
    return selection


def _select_neighborhood(context: Context, request: RelationsRequest) -> Selection:
    """Search breadth-first from `request.entry_id`, up to `request.hops` deep."""
    if request.entry_id is None:
        raise InvalidParamsError('entry_id is required when scope is "ego".', {"field": "entry_id"})
    selection, depths, queue = Selection(), {request.entry_id: 0}, deque([request.entry_id])
    while queue and not selection.is_full:
        depth, batch = depths[queue[0]], list[str]()
        batch_size = min(_READ_BATCH_SIZE, MAX_ENTRIES - len(selection.ids))
        while queue and depths[queue[0]] == depth and len(batch) < batch_size:
            batch.append(queue.popleft())
        endpoint_ids = selection.add_entries(context, batch)
        if depth < request.hops:
            new_ids = sorted(id_ for id_ in endpoint_ids if id_ not in depths)
            depths |= dict.fromkeys(new_ids, depth + 1)
            queue += new_ids
    selection.total_count = len(depths)
    return selection
