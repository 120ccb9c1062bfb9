"""The evidence for a suggested link. It is derived on each read, so no relation contains entry text."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np

from rickhouse.domain.entry import PREVIEW_LENGTH, Entry, truncate_text
from rickhouse.domain.vectors import Embedding
from rickhouse.domain.visible_text import get_visible_text
from rickhouse.messages.link_suggestions import LinkEvidence, Mention, Quotation, SharedNeighbour
from rickhouse.operations.context import Context
from rickhouse.operations.links import mentions, neighbours
from rickhouse.operations.links.ranking import MIN_SIMILARITY
from rickhouse.operations.repository import entry_reads, relation_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.markdown_blocks import get_line_range

_PAIR_BATCH_SIZE = 50
_MAX_LISTED_NEIGHBOURS = 3
_MAX_PASSAGE_LENGTH = 2 * PREVIEW_LENGTH


class Explanation(NamedTuple):
    reason: str
    evidence: LinkEvidence


def build_explanations(context: Context, pairs: Sequence[tuple[Entry, Entry]]) -> Iterator[Explanation]:
    """Yield an explanation for each (source, target) in `pairs`."""
    for batch in batched(pairs, _PAIR_BATCH_SIZE, strict=False):
        entry_ids = {entry.id for pair in batch for entry in pair}
        embeddings = entry_reads.get_embeddings(context, entry_ids)
        for (source, target), shared in zip(batch, _find_shared_neighbours(context, batch), strict=True):
            evidence = LinkEvidence()
            if mention := _find_mention(source, target):
                evidence.mention = mention
            if source.id in embeddings and target.id in embeddings:
                passages = _find_similar_passages(
                    source, embeddings[source.id], target, embeddings[target.id]
                )
                if passages:
                    evidence.passages = passages
            if shared:
                evidence.shared_neighbour_count = len(shared)
                evidence.shared_neighbours = [
                    SharedNeighbour(id=entry.id, title=entry.title)
                    for entry in shared[:_MAX_LISTED_NEIGHBOURS]
                ]
            yield Explanation(_format_reason(source, evidence), evidence)


def _find_shared_neighbours(context: Context, pairs: Sequence[tuple[Entry, Entry]]) -> list[list[Entry]]:
    """Return, for each of `pairs`, the live entries that are linked to both sides."""
    relations_by_entry = relation_reads.get_relations_by_entry(
        context, {entry.id for pair in pairs for entry in pair}
    )
    neighbour_ids = {
        id_: neighbours.get_neighbour_ids(id_, found) for id_, found in relations_by_entry.items()
    }
    shared_ids = [sorted(neighbour_ids[source.id] & neighbour_ids[target.id]) for source, target in pairs]
    entries = entry_reads.get_entries(context, {id_ for ids in shared_ids for id_ in ids})
    return [
        [entries[id_] for id_ in ids if id_ in entries and LIVE.is_visible(entries[id_])]
        for ids in shared_ids
    ]


def _find_mention(source: Entry, target: Entry) -> Mention | None:
    """Return a mention of `target` in `source`, or else one in the opposite direction."""
    forward = mentions.find_mentions(source, [target]).get(target.id)
    entry = source if forward else target
    if not (occurrence := forward.occurrence if forward else mentions.find_reverse_mention(source, target)):
        return None
    content, start, end = entry.content, occurrence.start, occurrence.end
    before = truncate_text(get_visible_text(content[:start].rpartition("\n")[2])[::-1], PREVIEW_LENGTH)[::-1]
    after = truncate_text(get_visible_text(content[end:].partition("\n")[0]), PREVIEW_LENGTH)
    lines = get_line_range(content, start, end)
    return Mention(
        entry_id=entry.id,
        phrase=content[start:end],
        text=f"{before}{content[start:end]}{after}".strip(),
        lines=lines,
        file_location=entry.locate_in_file(lines[0]),
    )


def _find_similar_passages(
    source: Entry, source_embedding: Embedding, target: Entry, target_embedding: Embedding
) -> list[Quotation]:
    """Return the most similar passage of each entry, or nothing if the entries are not similar."""
    cosines = source_embedding.passages @ target_embedding.passages.T
    if max(cosines.max(), source_embedding.whole @ target_embedding.whole) < MIN_SIMILARITY:
        return []
    source_index, target_index = np.unravel_index(cosines.argmax(), cosines.shape)
    return [
        _build_quotation(source, *source_embedding.spans[source_index]),
        _build_quotation(target, *target_embedding.spans[target_index]),
    ]


def _build_quotation(entry: Entry, start: int, end: int) -> Quotation:
    passage = entry.content[start:end]
    lines = get_line_range(entry.content, end - len(passage.lstrip()), start + len(passage.rstrip()))
    return Quotation(
        entry_id=entry.id,
        text=truncate_text(get_visible_text(passage).strip(), _MAX_PASSAGE_LENGTH),
        lines=lines,
        file_location=entry.locate_in_file(lines[0]),
    )


def _format_reason(source: Entry, evidence: LinkEvidence) -> str:
    sentences = []
    if mention := evidence.mention:
        owner = "" if mention.entry_id == source.id else " of the target"
        location = mention.file_location or f"Line {mention.lines[0]}{owner}"
        phrase = " ".join(mention.phrase.split())
        sentences.append(f"{location} mentions “{phrase}” without a link.")
    if evidence.passages:
        source_location, target_location = (
            passage.file_location or f"line {passage.lines[0]}" for passage in evidence.passages
        )
        sentences.append(f"The passage at {source_location} is similar to the target's at {target_location}.")
    if evidence.shared_neighbours:
        titles = ", ".join(f"“{neighbour.title.lstrip('# ')}”" for neighbour in evidence.shared_neighbours)
        omitted_count = evidence.shared_neighbour_count - len(evidence.shared_neighbours)
        sentences.append(
            f"Both are linked to {titles}{f' and {omitted_count} more' if omitted_count else ''}."
        )
    return " ".join(sentences) or "The evidence for this link no longer exists."
