"""Which delimiters form a comment in Markdown."""

import re

import pytest

from rickhouse.text.comments import remove_comments
from rickhouse.text.markdown_links import parse_note
from rickhouse.text.rendering import render_html


@pytest.mark.parametrize(("opener", "closer"), [("<!--", "-->"), ("%%", "%%")])
@pytest.mark.parametrize(
    ("template", "expected_text"),
    [
        ("a {0} b\nc {1} d", "a \n d"),
        ("a\n\n{0}\nb\n\nc\n{1}\nd", "a\n\n\n\n\n\n\nd"),
        ("{0} a\r\n\r\nb {1}\r\nc", "\n\n\r\nc"),
        ("a {0} b\n\nc\n\nd {1}", None),
        ("{0} a\n\nb {1} c", None),
        ("- a {0} b\n- c {1} d", None),
        ("`{0} a {1}`\n```\n{0} a {1}\n```", None),
    ],
)
def test_comment_is_inline_or_occupies_whole_lines(opener, closer, template, expected_text):
    markdown = template.format(opener, closer)
    assert remove_comments(markdown) == (expected_text or markdown)


def test_links_between_unpaired_delimiters_are_extracted():
    assert parse_note("a %% b\n\n[[Tides]]\n\nc %% d").names == ["Tides"]


@pytest.mark.parametrize(
    "markdown",
    [
        "> ```html\n> <!-- literal -->\n> ```",
        "- a\n\n\t```html\n\t<!-- literal -->\n\t```",
        "1. ```html\n   <!-- literal -->\n   ```",
        "a\n\n    <!-- literal -->\n    <p>b</p>",
        "a \\<!-- literal --> b",
    ],
)
def test_comment_syntax_is_rendered_in_code_and_after_backslash(markdown):
    html = render_html(f"{markdown}\n\n<!-- hidden\n\n    hidden\n-->")
    assert "&lt;!-- literal --&gt;" in html
    assert "hidden" not in html


@pytest.mark.parametrize("code", ["```", "~~~ text", "- ```", "a ` b"])
def test_delimiter_in_indented_code_does_not_open_code(code):
    markdown = (
        f"a\n\n    {code}\n\n<!-- hidden -->\n\nb %% [[hidden]] %% [[Tides]]\n\n```\n<!-- literal -->\n```"
    )
    html = render_html(markdown)
    assert f"<code>{code}\n</code>" in re.sub(' data-lines="[^"]*"', "", html)
    assert "&lt;!-- literal --&gt;" in html
    assert "hidden" not in html
    assert parse_note(markdown).names == ["Tides"]
