"""Finding files that have the same or nearly the same text."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from more_itertools import map_reduce, unique_everseen

from rickhouse.checking.changes import list_differing_parts, select_added
from rickhouse.checking.findings import Finding
from rickhouse.checking.page_store import ProgressCallback
from rickhouse.checking.pages import Page, Part
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import near_duplicates, templates
from rickhouse.operations.repository import entry_reads
from rickhouse.text import sentence_features
from rickhouse.text.sentences import split_sentences


def find_duplicates(
    context: Context,
    pages: Mapping[str, Page],
    base_pages: Mapping[str, Page] | None,
    progress: ProgressCallback,
) -> list[Finding]:
    """Return the duplicates in `pages`, without the pairs that were duplicates in `base_pages`."""
    replaced_parts = _filter_unsuppressed(list_differing_parts(base_pages or {}, pages))
    changed_parts = _filter_unsuppressed(list_differing_parts(pages, base_pages or {}))
    added_parts = select_added(replaced_parts, changed_parts, lambda part: part.body_hash)
    added_paths = {part.path for part in added_parts}
    # A copy is reported against the first file with its text, so the existing files come first.
    parts = sorted(
        _filter_unsuppressed(list_differing_parts(pages, {})), key=lambda part: part.path in added_paths
    )
    search = _DuplicateSearch(context, parts)
    history = _History(context, pages, replaced_parts, {part.path for part in changed_parts})
    findings = []
    for index, part in enumerate(added_parts):
        progress("Comparing pages", index, len(added_parts))
        findings += [
            Finding(
                kind="duplicate",
                path=part.path,
                line=part.first_line,
                other_path=other.path,
                other_line=other.first_line,
                score=round(score, 2),
            )
            for other, score in search.iter_duplicates(part)
            if other.path != part.path and not history.is_existing_pair(part, other)
        ]
    return list(unique_everseen(findings, lambda finding: frozenset({finding.path, finding.other_path})))


class _DuplicateSearch:
    def __init__(self, context: Context, parts: Sequence[Part]) -> None:
        self._context = context
        self._originals_by_hash = {part.body_hash: part for part in reversed(parts)}
        self._parts_by_id = {part.entry.id: part for part in parts}

    def iter_duplicates(self, part: Part) -> Iterator[tuple[Part, float]]:
        """Yield the original that `part` is a copy of, or else its near-duplicates, with their similarity."""
        # Placeholders, such as empty index pages, are equal without being redundant.
        if not any(sentence_features.is_statement(item.plain) for item in split_sentences(part.body)):
            return
        if (original := self._originals_by_hash[part.body_hash]) is not part:
            yield original, 1.0
            return
        embedding = entry_reads.get_embeddings(self._context, [part.entry.id])[part.entry.id]
        matches = near_duplicates.find_near_duplicates(self._context, part.entry, embedding)
        if not templates.is_template_group(matches):
            for hit, entry in matches:
                if other := self._parts_by_id.get(entry.id):
                    yield self._originals_by_hash[other.body_hash], hit.similarity


class _History:
    """The versions of the changed files in the merge base, which are the `replaced_parts`."""

    def __init__(
        self,
        context: Context,
        pages: Mapping[str, Page],
        replaced_parts: Sequence[Part],
        changed_paths: set[str],
    ) -> None:
        self._context, self._changed_paths = context, changed_paths
        self._old_parts_by_path = map_reduce(replaced_parts, lambda part: part.path)
        self._deleted_parts = [part for part in replaced_parts if part.path not in pages]

    def is_existing_pair(self, part: Part, other: Part) -> bool:
        pairs = product(self._find_old_versions(part), self._find_old_versions(other))
        return any(left.path != right.path and self._is_duplicate(left, right) for left, right in pairs)

    def _find_old_versions(self, part: Part) -> Sequence[Part]:
        """Return the old parts at the same path, or else the deleted parts that `part` may be a rename of."""
        if part.path not in self._changed_paths:
            return [part]
        return self._old_parts_by_path.get(part.path) or [
            deleted for deleted in self._deleted_parts if self._is_duplicate(deleted, part)
        ]

    def _is_duplicate(self, part: Part, other: Part) -> bool:
        return part.body_hash == other.body_hash or near_duplicates.is_near_duplicate(
            self._context, part.entry, other.entry
        )


def _filter_unsuppressed(parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if not part.is_suppressed("duplicate", part.first_line, part.first_line)]
