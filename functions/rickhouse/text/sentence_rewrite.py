"""Word-level replacement of a stale sentence, and whether one text covers another.

Both are conservative: a false negative costs the reviewer one manual edit, and a false positive loses text.
"""

from collections import defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain

import regex

from rickhouse.text.alignment import AlignedRange
from rickhouse.text.patch import SEGMENT_BOUNDARY, Edit, apply_edits
from rickhouse.text.sentences import Sentence
from rickhouse.text.terms import UNSPACED_SCRIPTS, extract_key_tokens

# Link destinations, footnote references, HTML tags and blockquote markers contain no words.
_MARKUP = regex.compile(
    r"(?<=\])(?:\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\])|\[\^[^\]]*\]|</?\w[^<>]*>|(?m:^ *>)"
)
_LINK = regex.compile(r"\[[^\]]*\]|\w+://\S+")
# Paired emphasis delimiters outside code spans.
_EMPHASIS = regex.compile(r"`[^`]*`(*SKIP)(*FAIL)|(?<!\w)(_+|~~)([^\s_~].*?)(?<=\S)\1(?!\w)", regex.DOTALL)
_HEADING = regex.compile(r" {0,3}(#{1,6})\s+(.*)")
_STEP_NUMBER = regex.compile(r"\s*(\d+[.)])\s")
_DELIMITERS = rf'\s*`|\[\]()"“”。、，；：！？{UNSPACED_SCRIPTS}'
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]|(?![_~])[^{_DELIMITERS}]*[^{_DELIMITERS}.,;:!?_~]")
_CLAUSE_BOUNDARY = regex.compile(r"[|;.!?\n。；！？]")
_SEPARATOR = regex.compile(r"[|;.!?\n。；！？,:()、，：]")
# Removing one of these changes the statement, but drops no part of it.
_REMOVABLE_WORDS = frozenset({"not", "no", "never", "longer", "now", "still", "currently"})
_CONDITION_WORDS = frozenset(
    {"unless", "except", "excluding", "but", "if", "when", "until", "only", "without", "provided"}
)
# A separate clause that starts with one of these restricts the statement.
_SCOPE_WORDS = frozenset({"for", "in", "on", "at", "during"})


class _Tokens:
    """The words of a sentence. Gap `i` is the text before word `i`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._masked = _MARKUP.sub(lambda markup: "*" * len(markup[0]), text)
        self.spans = [word.span() for word in _WORD.finditer(self._masked)]
        # Only the initial is folded, because `Mb` and `MB` are different values.
        self.words = [text[start].lower() + text[start + 1 : end] for start, end in self.spans]

    def get_gap(self, index: int) -> str:
        return self._masked[self.spans[index - 1][1] : self.spans[index][0]]

    def get_separators(self, index: int) -> str:
        return "".join(_SEPARATOR.findall(self.get_gap(index)))

    def get_plain_span(self, first: int, stop: int) -> tuple[int, int] | None:
        """Return the span of words `first` to `stop`, or None if it has markup, punctuation or a link."""
        start, end = self.spans[first][0], self.spans[stop - 1][1]
        if any(self.get_gap(index).strip() for index in range(first + 1, stop)) or any(
            link.start() < end and start < link.end() for link in _LINK.finditer(self.text)
        ):
            return None
        return start, end

    def get_affixes(self, start: int, end: int) -> tuple[str, str]:
        """Return the non-emphasis `_` and `~` characters around a span, as in `_site` and `~5`."""
        text = _EMPHASIS.sub(lambda match: match[2].center(len(match[0]), "*"), self.text)
        before, after = text[:start], text[end:]
        return before.removeprefix(before.rstrip("_~")), after.removesuffix(after.lstrip("_~"))


def rewrite_sentence(stale: Sentence, current: Sentence) -> str | None:
    """Replace the differing words of `stale` with those of `current`. Return None if more must change."""
    old, new = _Tokens(stale.text), _Tokens(current.text)
    changes = [change for change in _diff_words(old, new) if not _is_extra_clause(old, new, change)]
    if not changes or _has_new_restriction(old, new) or not _is_substitution(old, new, changes):
        return None
    edits: list[Edit] = []
    for change in changes:
        edit = _build_edit(old, new, change)
        if edit is None or (edits and edit[0] < edits[-1][1]):
            return None
        edits.append(edit)
    return apply_edits(stale.text, edits)


def is_sentence_covered(current: Sentence, stale: Sentence) -> bool:
    """Whether `current` has a counterpart for every part of `stale`."""
    old, new = _Tokens(stale.text), _Tokens(current.text)
    changes = [
        change
        for change in _diff_words(old, new)
        if change.a_start < change.a_end or not _is_extra_clause(old, new, change)
    ]
    has_markup = all(markup in current.text for markup in _MARKUP.findall(stale.text))
    is_replaced = not changes or _is_substitution(old, new, changes)
    return has_markup and is_replaced and not _has_new_restriction(old, new)


def is_text_covered(current: str, stale: str) -> bool:
    """Whether every sentence and line of `stale` is in `current`, with the same headings and step number."""
    current_contexts = defaultdict(list)
    for statement, context in _iter_statements(current):
        current_contexts[statement].append(context)
    return all(
        any(context <= current_context for current_context in current_contexts[statement])
        for statement, context in _iter_statements(stale)
    )


def _iter_statements(text: str) -> Iterator[tuple[str, set[str]]]:
    """Yield each statement with its enclosing ATX headings and its ordered-list number."""
    headings: dict[int, str] = {}
    for line in text.split("\n"):
        if heading := _HEADING.match(line):
            level = len(heading[1])
            headings = {outer: title for outer, title in headings.items() if outer < level}
            headings[level] = " ".join(heading[2].split())
        step_number = _STEP_NUMBER.match(line)
        context = {*headings.values(), *(step_number.groups() if step_number else ())}
        yield from ((statement, context) for statement in split_statements(line))


def split_statements(text: str) -> list[str]:
    """Return all sentences and lines, including headings and code, without bullets and final periods."""
    segments = (" ".join(segment.split()) for segment in SEGMENT_BOUNDARY.split(text))
    return list(filter(None, (regex.sub(r"^(?:[-*+>](?: |$))+|\.$", "", segment) for segment in segments)))


def _diff_words(old: _Tokens, new: _Tokens) -> list[AlignedRange]:
    opcodes = SequenceMatcher(None, old.words, new.words, autojunk=False).get_opcodes()
    return [AlignedRange(*indexes) for tag, *indexes in opcodes if tag != "equal"]


def _is_extra_clause(old: _Tokens, new: _Tokens, change: AlignedRange) -> bool:
    """Whether `change` is leading or trailing text that only one side has, behind a separator."""
    if change.a_start < change.a_end and change.b_start < change.b_end:
        return False
    tokens, first, stop = (old, *change[:2]) if change.a_start < change.a_end else (new, *change[2:])
    is_leading, is_trailing = first == 0, stop == len(tokens.words)
    return is_leading != is_trailing and bool(tokens.get_separators(stop if is_leading else first))


def _has_new_restriction(old: _Tokens, new: _Tokens) -> bool:
    """Whether `new` has an extra condition or clause that makes it apply to fewer cases than `old`."""
    has_new_condition = not _CONDITION_WORDS.isdisjoint(set(new.words) - set(old.words))
    return has_new_condition or any(
        new.words[change.b_start] in _SCOPE_WORDS
        for change in _diff_words(old, new)
        if change.b_start < change.b_end and _is_extra_clause(old, new, change)
    )


def _is_substitution(old: _Tokens, new: _Tokens, changes: list[AlignedRange]) -> bool:
    """Whether `changes` stay within one clause of `old` and drop no qualifier or condition."""
    gaps = map(old.get_gap, range(changes[0].a_start + 1, changes[-1].a_end))
    removed = [old.words[change.a_start : change.a_end] for change in changes]
    growth = [
        _count_content_words(new.words[change.b_start : change.b_end]) - _count_content_words(words)
        for change, words in zip(changes, removed, strict=True)
    ]
    return (
        not any(map(_CLAUSE_BOUNDARY.search, gaps))
        and _CONDITION_WORDS.intersection(chain(*removed)) <= set(new.words)
        and sum(growth) >= 0
        # Words added elsewhere do not make up for a qualifier at either end.
        and (changes[0].a_start > 0 or growth[0] >= 0)
        and (changes[-1].a_end < len(old.words) or growth[-1] >= 0)
    )


def _count_content_words(words: list[str]) -> int:
    return sum(bool(extract_key_tokens(word)) for word in words if word not in _REMOVABLE_WORDS)


def _build_edit(old: _Tokens, new: _Tokens, change: AlignedRange) -> Edit | None:
    old_first, old_stop, new_first, new_stop = change
    if old_first == old_stop or new_first == new_stop:
        # Including an adjacent word gives an insertion or deletion the right spacing and capitalization.
        if old_stop < len(old.words) and new_stop < len(new.words):
            old_stop, new_stop = old_stop + 1, new_stop + 1
        elif old_first and new_first:
            old_first, new_first = old_first - 1, new_first - 1
        else:
            return None
    separators = [
        (old.get_separators(old_index), new.get_separators(new_index))
        for old_index, new_index in ((old_first, new_first), (old_stop, new_stop))
        if 0 < old_index < len(old.words) and 0 < new_index < len(new.words)
    ]
    # Different separators mean different cells or clauses. Line wrapping may differ on one side.
    is_aligned = any(a == b for a, b in separators) and all(a.strip() == b.strip() for a, b in separators)
    target, source = old.get_plain_span(old_first, old_stop), new.get_plain_span(new_first, new_stop)
    if not (is_aligned and target and source) or old.get_affixes(*target) != new.get_affixes(*source):
        return None
    return *target, " ".join(new.text[slice(*source)].split())
