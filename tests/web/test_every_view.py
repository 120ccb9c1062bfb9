"""Invariants of every view: entry text is never parsed as HTML, and nothing overflows a narrow viewport."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.web.helpers import open_view, wait_until_loaded

pytestmark = pytest.mark.slow

XSS_PAYLOAD = (
    "\"'><img src=x onerror=window.ran=1><svg onload=window.ran=1></script><script>window.ran=1</script>"
)
XSS_MARKDOWN = f"""# {XSS_PAYLOAD}

{XSS_PAYLOAD} [a](javascript:window.ran=1) [b](data:text/html,x) [c](//elsewhere.invalid) [[{XSS_PAYLOAD}]]
![d](https://elsewhere.invalid/pixel.png) <style>*{{color:red}}</style>

| left | right |
|:-----|------:|
| {XSS_PAYLOAD} | 1 |
"""
INJECTED_MARKUP_SELECTOR = "main :is(img, script, style, iframe, [onerror], [onload], [onclick], [style])"
LONG_WORD = "W" * 150
WIDE_MARKDOWN = f"# {LONG_WORD}\n\n{LONG_WORD}\n\n```\n{LONG_WORD}\n```\n\n|{LONG_WORD}|b|\n|-|-|\n|1|2|\n"


def iter_views(page, add_entries, name, content):
    """Import three entries with `name` in every field, then open each view that shows them."""
    fields = {"author": name, "project": name, "session_id": name, "tags": [name]}
    metadata = {"title": name, "path": name, name: name}
    entries = [
        {"id": f"{name}{n}", "content": f"{content}\nKept for {n} days.", "metadata": metadata, **fields}
        for n in range(3)
    ]
    pending = {"review_status": "pending", "suggestion_score": 1}
    relations = [
        {"from_id": f"{name}0", "to_id": f"{name}1"},
        {"from_id": f"{name}2", "to_id": f"{name}0", "relation_type": "link", "metadata": pending},
    ]
    add_entries(*entries, relations=relations)
    views = [
        (".search .results", f"?project={quote(name, safe='')}"),
        (".search .score", f"?q={quote(name, safe='')}&expand_graph=true&author={quote(name, safe='')}"),
        (".graph", "entry", f"{name}0"),
        (".near-duplicate .diff", "edit", f"{name}0"),
        (".review-card .diff", "review"),
        (".overview .members", f"overview?project={quote(name, safe='')}"),
    ]
    for selector, *route in views:
        open_view(page, *route)
        expect(page.locator(selector).first).to_be_visible()
        wait_until_loaded(page)
        page.locator("details").evaluate_all("elements => elements.forEach((element) => element.open = true)")
        yield selector


def test_markup_in_any_field_is_rendered_as_text(page, add_entries):
    for view in iter_views(page, add_entries, XSS_PAYLOAD, XSS_MARKDOWN):
        expect(page.locator("main")).to_contain_text(XSS_PAYLOAD)
        assert page.locator(INJECTED_MARKUP_SELECTOR).count() == 0, view
        targets = page.locator("main a[href]").evaluate_all(
            "links => links.map((link) => link.getAttribute('href'))"
        )
        assert all(target.startswith(("#/", "https://")) for target in targets), view
        assert page.evaluate("window.ran") is None


def test_server_html_is_sanitized(context):
    # Not the `page` fixture: the CSP reports these event handlers even though they never run.
    page = context.new_page()
    markup = f'<p onclick="window.ran=1">kept <a href="javascript:window.ran=1">too</a></p>{XSS_PAYLOAD}'
    page.route("**/render", lambda route: route.fulfill(json={"html": markup}))
    open_view(page, "entry", "pets")
    expect(page.locator(".prose p")).to_have_text("kept too")
    assert page.locator(f"{INJECTED_MARKUP_SELECTOR}, .prose :is([href], svg)").count() == 0
    assert page.evaluate("window.ran") is None
    page.close()


def test_narrow_viewport_has_no_horizontal_overflow(page, add_entries):
    page.set_viewport_size({"width": 320, "height": 640})
    page.emulate_media(color_scheme="dark")
    for view in iter_views(page, add_entries, LONG_WORD, WIDE_MARKDOWN):
        overflow = page.locator("html").evaluate("root => root.scrollWidth - root.clientWidth")
        assert overflow <= 0, view
