"""Finding the offsets of a few terms in a text without tokenizing all of it."""

from collections.abc import Collection

from rickhouse.text.passage_layout import PassageLayout
from rickhouse.text.terms import expand_token, is_literal
from rickhouse.text.word_index import PrefixQuery, iter_offsets

_MIN_PREFIX_LENGTH = 3


class TermMatcher:
    def __init__(self, terms: Collection[str]) -> None:
        self._terms = frozenset(terms)
        # A stem is not always a prefix of its word: `policy` stems to `polici`, and `making` to `make`.
        prefixes = {
            term[:-1] if len(term) > _MIN_PREFIX_LENGTH and term[-1] in "ie" else term
            for term in terms
            if not is_literal(term)
        }
        self._prefix_query = PrefixQuery(prefixes)
        self._literals = sorted(filter(is_literal, terms), key=len)
        self._terms_by_token: dict[str, frozenset[str]] = {}

    def find_occurrences(self, layout: PassageLayout) -> list[tuple[int, str]]:
        """Return (content offset, term) for each occurrence in the visible text, in offset order."""
        occurrences, previous_end = [], 0
        for offset, token in sorted(self._find_tokens(layout).items()):
            if offset < previous_end:
                continue
            previous_end = offset + len(token)
            if token not in self._terms_by_token:
                self._terms_by_token[token] = self._terms.intersection((token, *expand_token(token)))
            for term in self._terms_by_token[token]:
                occurrences.append((offset, term))
        for rewritten in (layout.folded, layout.visible):
            if not rewritten.is_unchanged:
                occurrences = [(rewritten.to_source_offset(offset), term) for offset, term in occurrences]
        return occurrences

    def _find_tokens(self, layout: PassageLayout) -> dict[int, str]:
        """Return the literals, and the words that start with a prefix, by their offset in the folded text.

        Among matches at one offset, a literal takes precedence, and then the longest match.
        """
        text = layout.folded.text
        return layout.word_index.find_words(self._prefix_query) | {
            offset: literal for literal in self._literals for offset in iter_offsets(text, literal)
        }
