"""Whether a sentence is a statement, a question or a reference. These tests apply to any language."""

import re

import regex

from rickhouse.text.terms import UNSPACED_SCRIPTS

_NOT_PROSE = re.compile(r"<[^<>]*>|\S*(?:://|[/\\#_\d])\S*")
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]{{2}}|\p{{L}}{{2,}}")
_FIELD = re.compile(r"[\w-]+::|\[[^\]]*\]:")
_REFERENCE = re.compile(r"://|#\d|[{}<>_]|\d\.\d+\.\d")
_MIN_WORDS_WITH_PERIOD = 3
_MIN_WORDS_WITHOUT_PERIOD = 5


def is_question(text: str) -> bool:
    return text.rstrip("*_\"')").endswith(("?", "？"))


def is_statement(text: str) -> bool:
    """Return False for a question, a line that ends in a colon, a metadata field or a fragment."""
    if is_question(text) or text.rstrip("*_").endswith(":") or _FIELD.match(text):
        return False
    min_word_count = _MIN_WORDS_WITH_PERIOD if text.endswith((".", "。")) else _MIN_WORDS_WITHOUT_PERIOD
    return len(_WORD.findall(_NOT_PROSE.sub(" ", text))) >= min_word_count


def has_reference(text: str) -> bool:
    """Whether `text` has a URL, ticket number, version or code. These can differ without a conflict."""
    return _REFERENCE.search(text) is not None
