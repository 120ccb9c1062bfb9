"""Extraction of a note's title heading, tags, links and anchors from its Markdown, ignoring code."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

import regex

from rickhouse.text.comments import find_indented_code_lines, remove_obsidian_comments

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

type _InlineRule = Callable[[StateInline, bool], bool]

_WIKILINK = regex.compile(r"\[\[([^\[\]\n]{1,1000})\]\]")
# As in Obsidian, a number alone is not a tag: #12 is usually a ticket number.
_LETTER = r"\w\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}"
_TAG = regex.compile(rf"(?<!\S)#(?![\d/-]+(?![{_LETTER}/-]))([{_LETTER}][{_LETTER}/-]*)")
# Requires a digit or a repeated first character, so that #bad and #decade remain tags.
_HEX_COLOUR = regex.compile(r"(?=.*\d|(.)\1)(?:[0-9a-f]{3}){1,2}|(?=.*\d)[0-9a-f]{8}", regex.IGNORECASE)
# In Logseq, leading tabs nest list items instead of starting code, and a link destination may be a wikilink.
_LOGSEQ_SYNTAX = regex.compile(r"^\t+(?=- |  )|(?<=\])\((\[\[[^\[\]\n]+\]\])\)", regex.MULTILINE)
_HUGO_REFERENCE = regex.compile(r"""\{\{[<%] *(?:rel)?ref +["']?([^"'<>%\n]{1,1000}?)["']? *[>%]\}\}""")
_EXTERNAL_URL = regex.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:|//")
# A heading's `{#id}`, an HTML `id` or `name` attribute, or an Obsidian block's `^id`.
_EXPLICIT_ANCHOR = regex.compile(r"""(?:\{:? *#|\s(?:id|name)=["']?|\s\^)([^\s"'<>{}]+)""")


class LinkOccurrence(NamedTuple):
    # The 1-based line on which the link starts.
    line: int
    # A name or a percent-decoded path. Empty for a link within the note.
    target: str
    # The heading or block id after `#`, if any.
    fragment: str
    # True for a wikilink or a Hugo reference.
    is_name: bool


@dataclass
class ParsedNote:
    # Set only by a level-1 heading at the start of the note. Other headings are section titles.
    heading: str | None = None
    tags: list[str] = field(default_factory=list)
    # Targets without their alias or heading: names for wikilinks, paths for Markdown links.
    names: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    # The 1-based line on which each name or path first occurs.
    target_lines: dict[str, int] = field(default_factory=dict)
    # Every link and image that is not external.
    links: list[LinkOccurrence] = field(default_factory=list)
    # The text of every heading.
    headings: list[str] = field(default_factory=list)


@lru_cache(maxsize=512)
def parse_note(text: str) -> ParsedNote:
    """Parse the Markdown in `text`. The result is cached, so callers must not mutate it."""
    hugo_targets = {_split_url(url)[0] for url in _HUGO_REFERENCE.findall(text)}
    # This precedes comment removal, which would treat a tab-indented list item as code.
    text = _LOGSEQ_SYNTAX.sub(lambda match: f" {match[1]}" if match[1] else "", text)
    if "%%" in text:
        text = remove_obsidian_comments(text, find_indented_code_lines(_get_parser().parse(text)))
    text = _HUGO_REFERENCE.sub(r"<\1>", text)
    blocks = [block for block in _get_parser().parse(text) if block.type != "html_block"]
    note = ParsedNote()
    note.headings = [
        " ".join("".join(map(_get_display_text, block.children or [])).split())
        for previous, block in pairwise(blocks)
        if previous.type == "heading_open"
    ]
    if blocks and blocks[0].tag == "h1":
        note.heading = note.headings[0]
    note.links = [link for block in blocks for link in _iter_block_links(block, hugo_targets)]
    note.target_lines = {link.target: link.line for link in reversed(note.links)}
    for block in blocks:
        previous_type = previous_text = ""
        for token in block.children or []:
            if token.type == "text":
                # In `Cache`#get the `#` starts a token but not a word, so a prefix keeps it from matching.
                prefix = (
                    "x" if previous_type in ("code_inline", "wikilink", "link_close", "text_special") else ""
                )
                tags = _TAG.findall(prefix + token.content)
                note.tags += [tag.rstrip("/") for tag in tags if not _HEX_COLOUR.fullmatch(tag)]
            elif token.type == "wikilink":
                note.names.append(_get_wikilink_target(token.content))
                # Logseq writes a multi-word tag as #[[two words]].
                note.tags += note.names[-1:] if previous_text.split(" ")[-1] == "#" else []
            elif token.type == "link_open" and not _EXTERNAL_URL.match(url := str(token.attrs["href"])):
                note.paths.append(_split_url(url)[0])
            previous_type, previous_text = token.type, token.content
    return note


def _iter_block_links(block: Token, hugo_targets: set[str]) -> Iterator[LinkOccurrence]:
    tokens = [token for token in block.children or [] if token.type in ("wikilink", "link_open", "image")]
    if not (tokens and block.map):
        return
    line_ends = [match.start() for match in regex.finditer("\n", block.content)]
    for token in tokens:
        line = block.map[0] + 1 + bisect_left(line_ends, token.meta.get("offset", 0))
        if token.type == "wikilink":
            fragment = token.content.partition("|")[0].partition("#")[2].rpartition("#")[2]
            yield LinkOccurrence(line, _get_wikilink_target(token.content), fragment.rstrip("\\"), True)
        elif not _EXTERNAL_URL.match(url := str(token.attrs["src" if token.type == "image" else "href"])):
            path, fragment = _split_url(url)
            yield LinkOccurrence(line, path, fragment, path in hugo_targets)


def _split_url(url: str) -> tuple[str, str]:
    """Return the percent-decoded path and fragment of a relative `url`."""
    path, _, fragment = url.partition("#")
    return unquote(path.partition("?")[0]), unquote(fragment)


def extract_anchors(text: str) -> list[str]:
    """Return the headings and explicit ids in `text`, which a link's fragment can name."""
    return parse_note(text).headings + _EXPLICIT_ANCHOR.findall(text)


def extract_wikilink_names(text: str) -> list[str]:
    return [_get_wikilink_target(link_text) for link_text in _WIKILINK.findall(text)]


def replace_wikilinks_with_labels(value: Any) -> Any:
    """Replace each wikilink with its label. Obsidian properties often use one for an author or a date."""
    if isinstance(value, list):
        return list(map(replace_wikilinks_with_labels, value))
    return (
        _WIKILINK.sub(lambda link: _get_wikilink_label(link[1]), value) if isinstance(value, str) else value
    )


def _get_wikilink_label(link_text: str) -> str:
    return link_text.rpartition("|")[2]


def _get_wikilink_target(link_text: str) -> str:
    # In a table, the pipe before an alias is escaped.
    return str(regex.split(r"\\?\||#|\^", link_text)[0]).strip()


def _get_display_text(token: Token) -> str:
    if token.type == "wikilink":
        return _get_wikilink_label(token.content)
    return {"html_inline": "", "softbreak": " "}.get(token.type, token.content)


def parse_wikilink(state: StateInline, silent: bool) -> bool:
    """Consume a wikilink at the current position, as a markdown-it inline rule."""
    if not (match := _WIKILINK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("wikilink", "", 0).content = match[1]
    state.pos = match.end()
    return True


def _record_offset(rule: _InlineRule) -> _InlineRule:
    """Wrap `rule` to set `meta["offset"]` on its tokens, since markdown-it locates only blocks."""

    def apply_rule(state: StateInline, silent: bool) -> bool:
        offset, token_count = state.pos, len(state.tokens)
        is_match = rule(state, silent)
        for token in state.tokens[token_count:]:
            token.meta.setdefault("offset", offset)
        return is_match

    return apply_rule


@cache
def _get_parser() -> MarkdownIt:
    from markdown_it import MarkdownIt, rules_inline
    from mdit_py_plugins.admon import admon_plugin  # type: ignore[attr-defined,unused-ignore]

    # Without `text_join`, an escaped \# remains a separate token and cannot start a tag. Without the plugin,
    # the indented body of a `!!! note` is code.
    parser = MarkdownIt("commonmark").disable("text_join").use(admon_plugin)
    parser.inline.ruler.before("link", "wikilink", _record_offset(parse_wikilink))
    parser.inline.ruler.at("link", _record_offset(rules_inline.link))
    parser.inline.ruler.at("image", _record_offset(rules_inline.image))
    return parser
