"""Rejection of a metadata filter or group for which the index could miss an entry."""

from rickhouse.domain import limits
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.index_queries import ListQuery
from rickhouse.domain.metadata_facets import build_filter_facets, format_key_facet
from rickhouse.messages.filters import FilterArguments
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.search.filters import build_filter


def reject_unindexed_keys(context: Context, request: FilterArguments) -> None:
    """Raise if an entry in scope that may match `request` has unindexed values under one of its keys."""
    problems = {key: _describe_unindexed_facets(key) for key in request.metadata_keys}
    # Operations differ in which statuses they include, so this covers all of them.
    candidate_filter = build_filter(
        request.model_copy(update={"metadata": None, "status": "any", "include_archived": True})
    )
    for key, values in (request.metadata or {}).items():
        candidate_filter = candidate_filter.with_any_facet(*build_filter_facets(key, values), *problems[key])
    descriptions = {facet: text for facets in problems.values() for facet, text in facets.items()}
    queries = [ListQuery(candidate_filter.with_any_facet(facet), 1) for facet in descriptions]
    for page, description in zip(entry_reads.list_ids(context, queries), descriptions.values(), strict=True):
        if page.ids:
            raise InvalidParamsError(
                f"metadata cannot be filtered or grouped, because entry {page.ids[0]} has {description}. "
                "Change that entry's metadata, or exclude it with another filter such as project.",
                {"field": "metadata"},
            )


def _describe_unindexed_facets(key: str) -> dict[str, str]:
    """Return the facets that mark an entry whose values for `key` are not indexed, each with the cause."""
    descriptions = {
        format_key_facet(key, "overflow"): f'more than {limits.MAX_METADATA_KEY_VALUES} values under "{key}"'
    }
    parent_key, separator, _ = key.partition(".")
    if separator:
        descriptions[format_key_facet(parent_key, "nested")] = (
            f'an object under "{parent_key}", and nested keys such as "{key}" are not indexed'
        )
    return descriptions
