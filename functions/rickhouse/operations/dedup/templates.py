"""Recognizing instances of a template, such as alerts, which are neither conflicts nor duplicates."""

from collections.abc import Sized
from functools import cache, partial

from more_itertools import unique_everseen

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, ListQuery, Range
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.facets import format_facet, format_project_facet
from rickhouse.operations.context import Context
from rickhouse.operations.dedup.conflict_candidates import is_stated_fact
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.normalize import hash_content, hash_template

# More similarly worded sentences or entries than this are instances of a template.
_MAX_SIMILAR_TEXTS = 5
# A fact may have several historical values. This many distinct texts with one template hash are treated as
# instances of a template.
_MIN_TEMPLATE_INSTANCES = 8
_TEMPLATE_SAMPLE_SIZE = 24


def is_template_group(similar_texts: Sized) -> bool:
    """Whether one sentence or entry has so many `similar_texts` that they are instances of a template."""
    return len(similar_texts) > _MAX_SIMILAR_TEXTS


class VariantFinder:
    """Finds an entry's variants: the live entries of its project that differ only in words with a digit.

    Results are cached, and later writes can change them, so an instance must be short-lived.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._hash_template = cache(hash_template)
        self._load_variants = cache(partial(_load_variants, context))

    def find_variants(self, entry: Entry) -> list[Entry]:
        """Return the newest distinct variants, or none if any search would find them all."""
        return self._load_variants(entry.project, self._hash_template(entry.content))

    def find_template_ids(self, entry: Entry) -> set[str]:
        """Return the ids of the instances of the template that all of `entry` fills in, if there is one."""
        variants = self.find_variants(entry)
        if len(variants) < _MIN_TEMPLATE_INSTANCES or is_stated_fact(entry):
            return set()
        return {variant.id for variant in variants}

    def find_previous_variants(self, entry: Entry) -> list[Entry]:
        """Return the last variant that was created before `entry`, if any."""
        entry_filter = _build_variant_filter(entry.project, self._hash_template(entry.content)).with_range(
            Range("created", high=to_microseconds(entry.created_at) - 1)
        )
        [page] = entry_reads.list_ids(self._context, [ListQuery(entry_filter, 1, newest_first=True)])
        return list(entry_reads.get_entries(self._context, page.ids).values())


def _build_variant_filter(project: str | None, template_hash: str) -> Filter:
    return (
        LIVE.to_filter()
        .with_any_facet(format_project_facet(project))
        .with_any_facet(format_facet("shape", template_hash))
    )


def _load_variants(context: Context, project: str | None, template_hash: str) -> list[Entry]:
    entry_filter = _build_variant_filter(project, template_hash)
    [page] = entry_reads.list_ids(
        context, [ListQuery(entry_filter, _TEMPLATE_SAMPLE_SIZE, newest_first=True)]
    )
    if not is_template_group(page.ids):
        return []
    entries = entry_reads.get_entries(context, page.ids)
    variants = (entries[id_] for id_ in page.ids if id_ in entries)
    return list(unique_everseen(variants, lambda entry: hash_content(entry.content)))
