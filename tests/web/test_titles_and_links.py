"""Titles, headings and the links that depend on them, in the entry view and the editor's form."""

import pytest
from playwright.sync_api import expect

from tests.web.helpers import expect_heading, get_button, get_content_field, get_link, open_view

pytestmark = pytest.mark.slow

GUIDE = """# Guide

[second](#setup-1) [[Guide#Usage|by title]] [by path](./guide.md#limits) [by id](#custom) [[__init__ notes]]

Open with <!-- and %% here.

Middle paragraph.

Close with --> and %% here.

## Setup

## Usage

## Setup

## Limits

## Errors {#custom}
"""


def test_links_to_sections_resolve_and_unpaired_comment_delimiters_are_text(page, add_entries):
    add_entries(
        {"id": "package", "content": "Imports.", "metadata": {"title": "__init__ notes"}},
        {"id": "guide-note", "content": GUIDE, "metadata": {"path": "docs/guide.md"}},
    )
    open_view(page, "entry", "guide-note")
    prose = page.locator(".prose")
    expect(prose).to_contain_text("<!-- and %% here. Middle paragraph. Close with --> and %% here.")
    expect(get_link(prose, "__init__ notes")).to_have_attribute("href", "#/entry/package")
    outline_links = get_link(page.locator(".outline"), "Setup")
    for link, heading_index in [
        (get_link(prose, "second"), 2),
        (get_link(prose, "by title"), 1),
        (get_link(prose, "by path"), 3),
        (get_link(prose, "by id"), 4),
        (outline_links.first, 0),
        (outline_links.last, 2),
    ]:
        link.click()
        expect(prose.get_by_role("heading").nth(heading_index)).to_have_class("highlighted")


def test_title_follows_heading_and_broken_links_are_reported(page, store, add_entries):
    add_entries(
        {"id": "rigging", "content": "# Rigging guide", "metadata": {"title": "Rigging guide"}},
        {"id": "by-title", "content": "# Spring checklist\n\nSee [[Rigging guide]]."},
        {"id": "by-id", "content": "# Autumn checklist\n\nSee [[rigging]]."},
    )
    store.settle(judge=False)
    open_view(page, "edit", "rigging")
    title_field = page.get_by_role("textbox", name="Title")
    get_content_field(page).fill("# Masts\n\nCheck the shrouds.")
    expect(title_field).to_have_value("Masts")
    expect(page.get_by_text("Saving breaks")).to_have_text(
        "Saving breaks the links to the old title in 1 entry: Spring checklist."
    )

    title_field.press("End")
    for _ in "Masts":
        title_field.press("Backspace")
    get_button(page, "Save").click()
    expect_heading(page, "Masts")
    assert store.get("rigging").content == "# Masts\n\nCheck the shrouds."


def test_new_entry_has_default_author_and_splits_hashtags(page, store):
    open_view(page, "new")
    get_content_field(page).fill("Lifejackets are under the benches.")
    page.get_by_label("Tags").fill("#alpha #beta, on call")
    get_button(page, "Save").click()
    expect_heading(page, "Lifejackets are under the benches.")
    entry = store.get(page.url.rpartition("/")[2])
    store.erase(entry.id)
    assert (entry.author, entry.tags) == ("owner", ["alpha", "beta", "on-call"])
