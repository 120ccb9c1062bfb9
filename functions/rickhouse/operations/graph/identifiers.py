"""Resolution of Distillery's references by identifier: `[[entry-1a2b3c4d]]`, and URLs or `#123`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from more_itertools import flatten, unique_everseen

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.facets import format_metadata_facet
from rickhouse.operations.context import Context
from rickhouse.operations.entries.text_links import iter_records_with_facets
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.markdown_links import parse_note

_PREFIX_LENGTH = 8
_PREFIX_LINK = re.compile(rf"entry-([0-9a-f]{{{_PREFIX_LENGTH}}})", re.IGNORECASE)
_REPOSITORY = r"(?P<repository>[\w.-]++/[\w.-]++)"
# A URL without trailing punctuation, `#123` or `owner/name#123`.
_EXTERNAL_REFERENCE = re.compile(
    rf"""https?://[^\s<>()\[\]"`]*[^\s<>()\[\]"`'.,;:!?*]|(?<![\w&/.#-]){_REPOSITORY}?#(?P<number>\d+)\b"""
)
_GITHUB_ISSUE_URL = re.compile(rf"https?://github\.com/{_REPOSITORY}/(?:issues|pull)/(?P<number>\d+)\b")
_MAX_EXTERNAL_REFERENCES = 1000
# OpenSearch's maximum page size.
_ID_PAGE_SIZE = 10_000


def resolve_prefix_links(context: Context, entries: Sequence[Entry]) -> Iterator[tuple[Entry, str, Entry]]:
    """Yield (entry, link target as written, referenced entry) for each unambiguous `[[entry-<prefix>]]`."""
    links = [
        (entry, name, match[1].lower())
        for entry in entries
        if _PREFIX_LINK.search(entry.content)
        for name in dict.fromkeys(parse_note(entry.content).names)
        if (match := _PREFIX_LINK.fullmatch(name))
    ]
    candidates = defaultdict(list)
    for candidate in _find_entries_by_prefix(context, {prefix for *_, prefix in links}):
        candidates[candidate.id[:_PREFIX_LENGTH].lower()].append(candidate)
    for entry, name, prefix in links:
        if target := _select_target(entry, candidates[prefix], allow_no_project=True):
            yield entry, name, target


def resolve_external_references(context: Context, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """Yield (entry, referenced entry) for each URL or issue number that matches one `external_id`."""
    references = [
        (entry, match[0], _list_external_ids(entry, match))
        for entry in entries
        for match in islice(
            unique_everseen(_EXTERNAL_REFERENCE.finditer(entry.content), re.Match.group),
            _MAX_EXTERNAL_REFERENCES,
        )
    ]
    facets = {format_metadata_facet("external_id", id_) for *_, ids in references for id_ in ids}
    candidates = defaultdict(list)
    for record in iter_records_with_facets(context, facets):
        candidates[record.entry.metadata.get("external_id")].append(record.entry)
    for entry, text, external_ids in references:
        matching_entries = flatten(candidates.get(id_, ()) for id_ in external_ids)
        # A number alone has a meaning only within its own project.
        if target := _select_target(entry, matching_entries, allow_no_project=not text.startswith("#")):
            yield entry, target


def _list_external_ids(entry: Entry, reference: re.Match[str]) -> set[str]:
    """Return the values of `external_id` that `reference`, in the content of `entry`, can refer to."""
    issue = _GITHUB_ISSUE_URL.match(reference[0]) or reference
    external_ids = {reference[0]}
    if number := issue["number"]:
        # In an entry that is itself an issue, a number alone refers to the same repository.
        repository = issue["repository"] or str(entry.metadata.get("external_id")).rpartition("#")[0]
        external_ids |= {f"{repository}#{kind}{number}" for kind in ("", "issue-", "pr-")}
        external_ids |= set() if issue["repository"] else {number}
    return external_ids


def _select_target(source: Entry, candidates: Iterable[Entry], *, allow_no_project: bool) -> Entry | None:
    """Return the best of `candidates`, or None if several are equally good.

    A candidate in the source's project is preferred, and then a live one. Two named projects never match.
    """
    ranked: dict[tuple[bool, bool], list[Entry]] = defaultdict(list)
    for candidate in candidates:
        is_other_project = candidate.project != source.project
        is_allowed = not is_other_project or (allow_no_project and not (candidate.project and source.project))
        # The chunks of a document share its identifiers, and the first one represents it.
        if is_allowed and not (candidate.metadata.get("chunk_index") or "part_of" in candidate.metadata):
            ranked[is_other_project, not LIVE.is_visible(candidate)].append(candidate)
    best = ranked[min(ranked)] if ranked else []
    return best[0] if len(best) == 1 else None


def _find_entries_by_prefix(context: Context, prefixes: Collection[str]) -> Iterator[Entry]:
    """Yield the entries whose ids start with one of `prefixes`. The index has no prefix query."""
    query = ListQuery(Filter(), _ID_PAGE_SIZE)
    while prefixes and (ids := entry_reads.list_ids(context, [query])[0].ids):
        matching_ids = [id_ for id_ in ids if id_[:_PREFIX_LENGTH].lower() in prefixes]
        yield from entry_reads.get_entries(context, matching_ids).values()
        if len(ids) < _ID_PAGE_SIZE or not (last := entry_reads.get_entries(context, ids[-1:]).get(ids[-1])):
            return
        query = replace(query, after=(to_microseconds(last.created_at), last.id))
