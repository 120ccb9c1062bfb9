"""Rendering Markdown as safe HTML, with extensions for task lists, footnotes, callouts and comments."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.renderer import RendererHTML
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin  # type: ignore[attr-defined,unused-ignore]
from mdit_py_plugins.footnote import footnote_plugin  # type: ignore[attr-defined,unused-ignore]

from rickhouse.text.comments import find_indented_code_lines, remove_comments
from rickhouse.text.markdown_links import parse_wikilink

_HEADING_ID = re.compile(r"\{:? *#([^\s{}]+) *\}$")
# markdown-it's `alerts` option accepts only GitHub's five types, without Obsidian's titles and fold markers.
_CALLOUT = re.compile(r"\[!(\w+)\][+-]? *(.*)")


def render_html(markdown: str) -> str:
    """Render `markdown` without its comments. Each block has its source line range in `data-lines`."""
    if "<!--" in markdown or "%%" in markdown:
        markdown = remove_comments(markdown, find_indented_code_lines(_get_parser().parse(markdown)))
    return str(_get_parser().render(markdown))


@cache
def _get_parser() -> MarkdownIt:
    # This preset escapes HTML and rejects script URLs.
    parser = (
        MarkdownIt("js-default", {"linkify": True, "tasklists": True}).use(footnote_plugin).use(admon_plugin)
    )
    # Otherwise a file name such as setup.py would become a link.
    parser.linkify.set({"fuzzy_link": False})  # type: ignore[union-attr,unused-ignore]
    parser.core.ruler.after("block", "notes", _mark_blocks)
    parser.core.ruler.after("block", "heading_ids", _extract_heading_ids)
    # After `link`, because `[[1]](url)` is a Markdown link.
    parser.inline.ruler.after("link", "wikilink", _parse_wikilink)
    parser.add_render_rule("wikilink", _render_wikilink)
    parser.add_render_rule("image", _render_image)
    return parser


def _mark_blocks(state: StateCore) -> None:
    """Add `data-lines` to each block, and insert the display text of task checkboxes and callout titles."""
    for index, token in enumerate(state.tokens):
        if token.type in ("paragraph_open", "paragraph_close"):
            # A tight list omits <p>, which leaves an item's text before a nested list without a line range.
            token.hidden = False
        if token.map and token.type != "inline":
            token.attrSet("data-lines", f"{token.map[0] + 1}-{token.map[1]}")
        # An inline token follows the opening tokens of its container and its paragraph.
        if token.type != "inline" or index < 2:
            continue
        container = state.tokens[index - 2]
        if container.type == "list_item_open" and "checked" in container.meta:
            # The web page allows no <input> in an entry, so a character replaces markdown-it's checkbox.
            token.content = f"{'☑' if container.meta.pop('checked') else '☐'} {token.content}"
        elif container.type == "blockquote_open" and (callout := _CALLOUT.match(token.content)):
            title = callout[2].strip() or callout[1].capitalize()
            token.content = f"**{title}**  {token.content[callout.end() :]}"


def _extract_heading_ids(state: StateCore) -> None:
    """Move a heading's trailing `{#id}` to its `id` attribute."""
    for opening, inline in pairwise(state.tokens):
        if opening.type == "heading_open" and (match := _HEADING_ID.search(inline.content)):
            opening.attrSet("id", match[1])
            inline.content = inline.content[: match.start()].rstrip()


def _parse_wikilink(state: StateInline, silent: bool) -> bool:
    # `silent` is set while a link's text is scanned, where a match would invalidate that link.
    return not silent and parse_wikilink(state, silent)


def _render_wikilink(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> str:
    """Render the wikilink as literal text, without emphasis. The web page converts it to a link."""
    return escapeHtml(f"[[{tokens[index].content}]]".replace("\\|", "|"))


def _render_image(renderer: RendererHTML, tokens: Sequence[Token], index: int, *_: object) -> str:
    """Render only the alt text, because loading the image would reveal the reader to its host."""
    return f"<em>{escapeHtml(f'Image: {tokens[index].content}'.removesuffix(': '))}</em>"
