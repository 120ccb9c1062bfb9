"""Splitting a new version of a document at the old chunk boundaries, so that each chunk keeps its topic."""

from collections.abc import Sequence

from rickhouse.text import passages
from rickhouse.text.alignment import find_changed_ranges, find_matching_ranges
from rickhouse.text.patch import SEGMENT_BOUNDARY

# An insertion between two chunks becomes a new chunk if it is longer than `size` divided by this.
_MIN_INSERTION_DIVISOR = 4
# An existing chunk may grow to this multiple of `size` before it is split.
_MAX_GROWTH_FACTOR = 2


def rechunk_text(old_chunks: Sequence[str], document: str, size: int) -> list[tuple[int | None, str]]:
    """Return the chunks of `document`, each with the index of the old chunk that it replaces, or None."""
    segments = SEGMENT_BOUNDARY.split(document)
    chunk_by_segment = _map_segments_to_chunks(old_chunks, segments, size)
    groups: list[tuple[int | None, list[str]]] = []
    for index, segment in enumerate(segments):
        if index in chunk_by_segment and (not groups or groups[-1][0] != chunk_by_segment[index]):
            groups.append((chunk_by_segment[index], []))
        if groups:
            groups[-1][1].append(segment)
    return [
        chunk
        for chunk_index, group in groups
        for chunk in _split_oversized_chunk(old_chunks, chunk_index, "".join(group).rstrip(), size)
    ]


def _map_segments_to_chunks(
    old_chunks: Sequence[str], segments: Sequence[str], size: int
) -> dict[int, int | None]:
    """Map the index of each non-blank segment to the index of its old chunk, or to None for a new chunk."""
    old_segments, old_chunk_indexes = [], []
    for chunk_index, chunk in enumerate(old_chunks):
        for segment in filter(str.strip, SEGMENT_BOUNDARY.split(chunk)):
            old_segments.append(segment.strip())
            old_chunk_indexes.append(chunk_index)
    nonblank_indexes = [index for index, segment in enumerate(segments) if segment.strip()]
    matches = find_matching_ranges(old_segments, [segments[index].strip() for index in nonblank_indexes])
    chunk_by_segment: dict[int, int | None] = {}
    for aligned in (*matches, *find_changed_ranges(matches)):
        new_indexes = nonblank_indexes[aligned.b_start : aligned.b_end]
        replaced_chunks = old_chunk_indexes[aligned.a_start : aligned.a_end]
        adjacent_chunks = old_chunk_indexes[max(aligned.a_start - 1, 0) : aligned.a_start + 1]
        is_inside_chunk = len(adjacent_chunks) > len(set(adjacent_chunks))
        is_long = sum(len(segments[index]) for index in new_indexes) > size // _MIN_INSERTION_DIVISOR
        is_new_chunk = is_long and not (replaced_chunks or is_inside_chunk)
        target_chunks = replaced_chunks or adjacent_chunks[:1]
        for offset, index in enumerate(new_indexes):
            scaled_offset = offset * len(replaced_chunks) // len(new_indexes)
            chunk_by_segment[index] = None if is_new_chunk else target_chunks[scaled_offset]
    return chunk_by_segment


def _split_oversized_chunk(
    old_chunks: Sequence[str], chunk_index: int | None, text: str, size: int
) -> list[tuple[int | None, str]]:
    """Split `text` if it is too long. The part with most of the old chunk's text keeps `chunk_index`."""
    if chunk_index is not None and len(text) <= _MAX_GROWTH_FACTOR * size:
        return [(chunk_index, text)]
    parts = passages.split_chunks(text, size)
    old_segments = set() if chunk_index is None else set(SEGMENT_BOUNDARY.split(old_chunks[chunk_index]))
    successor = max(
        parts, key=lambda part: sum(map(len, old_segments.intersection(SEGMENT_BOUNDARY.split(part))))
    )
    return [(chunk_index if part is successor else None, part) for part in parts]
