"""Whether most sentences of one text have an equivalent in another. The model runs only where needed."""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
from more_itertools import map_reduce

from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_sentences
from rickhouse.text.statements.statement import Statement
from rickhouse.text.statements.words import get_terms

type Values = tuple[frozenset[str], bool]

# The fraction of the sentences, by length, that must have an equivalent.
_MIN_COVERAGE = 0.7
# At this cosine, the embedding model does not distinguish two sentences.
_MIN_EQUIVALENT_COSINE = 0.9
# Bounds the cosine matrix, and the sentences that are embedded after the result is certain.
_BATCH_SIZE = 32


def extract_values(text: str) -> Values:
    """Return the quantities in `text` and whether it is negated. Embeddings barely reflect either."""
    statement = Statement(text)
    return get_terms(word for word in statement.words if word.dimension), statement.is_negated


def is_covered(context: Context, texts: Sequence[str], other_texts: Sequence[str]) -> bool:
    """Whether enough of the sentences `texts` have one in `other_texts` with equal values and meaning."""
    total_length = sum(map(len, texts))
    shared_texts = set(texts).intersection(other_texts)
    undecided_texts = [text for text in texts if text not in shared_texts]
    # The lower and upper bounds on the length of the sentences that have an equivalent.
    min_length, max_length = total_length - sum(map(len, undecided_texts)), total_length
    results = _iter_equivalences(context, undecided_texts, other_texts)
    while min_length / total_length < _MIN_COVERAGE <= max_length / total_length:
        text, has_equivalent = next(results)
        if has_equivalent:
            min_length += len(text)
        else:
            max_length -= len(text)
    return min_length / total_length >= _MIN_COVERAGE


def _iter_equivalences(
    context: Context, texts: Sequence[str], other_texts: Sequence[str]
) -> Iterator[tuple[str, bool]]:
    """Yield each of `texts` with whether it has an equivalent, starting with those that need no model."""
    texts_by_values = map_reduce(texts, extract_values)
    others_by_values = map_reduce(dict.fromkeys(other_texts), extract_values)
    for values in texts_by_values.keys() - others_by_values.keys():
        yield from ((text, False) for text in texts_by_values.pop(values))
    for values, group in texts_by_values.items():
        other_vectors = np.stack(list(embed_sentences(context, others_by_values[values]).values()))
        for batch in batched(group, _BATCH_SIZE, strict=False):
            vectors = embed_sentences(context, batch)
            cosines = np.stack([vectors[text] for text in batch]) @ other_vectors.T
            yield from zip(batch, (cosines >= _MIN_EQUIVALENT_COSINE).any(axis=1).tolist(), strict=True)
