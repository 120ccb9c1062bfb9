"""Selecting what a change adds, regardless of moves between files."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Protocol

from rickhouse.checking.pages import Page, Part


class _InFile(Protocol):
    @property
    def path(self) -> str: ...


def select_added[T: _InFile](
    old_items: Iterable[T], new_items: Iterable[T], get_key: Callable[[T], Hashable]
) -> list[T]:
    """Return the `new_items` that remain after each old item cancels one with the same key.

    An old item cancels one in its own file if it can, so a copy is added and a move is not.
    """
    old_counts = Counter((item.path, get_key(item)) for item in old_items)
    unmatched = [item for item in new_items if not _decrement_count(old_counts, (item.path, get_key(item)))]
    removed_counts = Counter(key for _, key in old_counts.elements())
    return [item for item in unmatched if not _decrement_count(removed_counts, get_key(item))]


def _decrement_count[K](counts: Counter[K], key: K) -> bool:
    """Decrement the count of `key` if it is positive, and return whether it was."""
    is_positive = counts[key] > 0
    counts[key] -= is_positive
    return is_positive


def list_differing_parts(pages: Mapping[str, Page], other_pages: Mapping[str, Page]) -> list[Part]:
    """Return the parts of the `pages` that are missing or different in `other_pages`."""
    other_digests = {page.digest for page in other_pages.values()}
    return [part for page in pages.values() if page.digest not in other_digests for part in page.parts]
