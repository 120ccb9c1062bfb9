"""Unlinked mentions: occurrences of one entry's title, alias or file name in the prose of another."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rickhouse.domain.entry import Entry
from rickhouse.text.mentions import Occurrence, parse_prose
from rickhouse.text.references import extract_link_keys

# The weights of a mention's properties, as logits. See `ranking.py`.
_MENTION_WEIGHT, _MULTIWORD_WEIGHT, _CAPITALIZED_WEIGHT = 0.1, 0.5, 1.6


class WeightedMention(NamedTuple):
    weight: float
    occurrence: Occurrence


def find_mentions(source: Entry, targets: Iterable[Entry]) -> dict[str, WeightedMention]:
    """Return the strongest mention in `source` of each of `targets` that has one, by target id.

    An occurrence inside a longer name, or inside a name of `source`, does not count. Targets that have the
    same name share its weight.
    """
    prose = parse_prose(source.content)
    occurrences_by_id = {
        # A key with a newline is a path within a collection, not a name.
        target.id: {
            found for key in extract_link_keys(target) if "\n" not in key for found in prose.find_name(key)
        }
        for target in targets
    }
    target_counts = Counter(found for occurrences in occurrences_by_id.values() for found in occurrences)
    self_occurrences = {found for name in _get_explicit_names(source) for found in prose.find_name(name)}
    countable = _select_outermost({*target_counts, *self_occurrences}) - self_occurrences
    mentions = {}
    for target_id, occurrences in occurrences_by_id.items():
        weighted = [
            WeightedMention(_compute_weight(source.content, found) / target_counts[found], found)
            for found in sorted(occurrences & countable)
        ]
        if weighted:
            mentions[target_id] = max(weighted, key=lambda mention: mention.weight)
    return mentions


def find_reverse_mention(source: Entry, target: Entry) -> Occurrence | None:
    """Return a mention of `source` in `target`, if it has several words."""
    # The substring test avoids parsing most targets.
    if not any(name.casefold() in target.content.casefold() for name in _get_explicit_names(source)):
        return None
    mention = find_mentions(target, [source]).get(source.id)
    return mention.occurrence if mention and mention.occurrence.word_count > 1 else None


def _get_explicit_names(entry: Entry) -> list[str]:
    """Return the title and aliases, excluding a title that is only the first line of the prose."""
    return [*entry.names, *([entry.title.lstrip("# ")] if entry.title.startswith("#") else [])]


def _select_outermost(occurrences: Iterable[Occurrence]) -> set[Occurrence]:
    outermost, last_end = set(), 0
    for occurrence in sorted(occurrences, key=lambda found: (found.start, -found.end)):
        if occurrence.end > last_end:
            outermost.add(occurrence)
            last_end = occurrence.end
    return outermost


def _compute_weight(content: str, occurrence: Occurrence) -> float:
    is_capitalized = content[occurrence.start].isupper() and not occurrence.is_in_heading
    return (
        _MENTION_WEIGHT
        + _MULTIWORD_WEIGHT * (occurrence.word_count > 1)
        + _CAPITALIZED_WEIGHT * is_capitalized
    )
