"""The writer filter and the removals of the Changes view, and the writer in an entry's byline."""

import pytest
from playwright.sync_api import expect

from rickhouse import Rickhouse
from tests.support.profiles import create_named_client
from tests.web.helpers import open_view

pytestmark = pytest.mark.slow


def test_changes_view_filters_by_writer_and_lists_erasures(page, served_home, store, add_entries):
    add_entries({"id": "barge", "content": "The audit barge is moored."})
    with Rickhouse.open(served_home, judge="off", judge_in_background=False) as local_store:
        create_named_client(local_store, "<b>bot</b>").update("barge", tags=["moored"])
    erased_id = store.store("The audit kite is red.", entry_type="inbox", author="ada").entry_id
    store.erase(erased_id)
    writer = store.history("barge").revisions[-1].by
    open_view(page, "entry", "barge")
    expect(page.get_by_text("written by <b>bot</b>")).to_be_visible()

    open_view(page, "changes")
    page.get_by_label("Writer").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No changes by this writer")).to_be_visible()
    page.get_by_label("Writer").fill(writer)
    page.keyboard.press("Enter")
    expect(page.get_by_role("listitem").filter(has_text=erased_id)).to_contain_text("Entry erased")
    expect(page.get_by_role("link", name="The audit barge is moored.")).to_be_visible()
