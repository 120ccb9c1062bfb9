"""An entry's History and the Changes view: diffs, dates, undo and restore."""

import re
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.web.helpers import expect_heading, get_button, open_view

pytestmark = pytest.mark.slow

LOG = "\n".join(f"Lifeboat {number} is checked by the mate." for number in range(100))


def open_history(page):
    page.get_by_text("History", exact=True).click()


def get_revision_row(page, version):
    return page.locator(".revisions li").filter(has=page.get_by_text(f"Version {version}", exact=True))


def test_undo_reverses_one_version_and_restore_replaces_the_entry(page, store, add_entries):
    text = "# Flags\n\nFly the {} flag.\n\nMind the gap.\n\nSail at {}."
    add_entries({"id": "flag", "content": text.format("red", "noon")})
    for words in (("blue", "noon"), ("blue", "dawn"), ("blue", "dusk")):
        store.update("flag", content=text.format(*words))
    open_view(page, "entry", "flag")
    open_history(page)
    expect(get_revision_row(page, 2).locator("del, ins")).to_have_text(["red", "blue"])
    expect(get_revision_row(page, 4).get_by_role("button", name=re.compile("Undo|Restore"))).to_have_text(
        ["Undo this change"]
    )
    get_button(get_revision_row(page, 3), "Undo this change").click()
    expect(page.get_by_role("alert")).to_contain_text("Version 3 was not undone. The undo overlaps version 4")

    get_button(get_revision_row(page, 2), "Undo this change").click()
    expect(page.locator(".prose")).to_contain_text("red flag")
    assert store.get("flag").content == text.format("red", "dusk")

    open_history(page)
    expect(get_revision_row(page, 5)).to_contain_text("undo of version 2")
    get_button(get_revision_row(page, 1), "Compare with now").click()
    expect(get_revision_row(page, 1).locator("del, ins")).to_have_text(["noon", "dusk"])
    get_button(page, "Restore version 1").click()
    expect(page.locator(".prose")).to_contain_text("Sail at noon")
    expect_heading(page, "Flags")


def test_diffs_are_complete_or_offer_the_rest(page, store, add_entries):
    add_entries({"id": "log", "content": f"{LOG}\n{LOG} The end."})
    edited_log = re.sub(r"(?<=Lifeboat \d)0", "5", LOG)
    store.update("log", content=f"{edited_log}\n{LOG} The end.")
    store.update("log", content="Lifeboats", metadata={"summary": f"{LOG[:300]} Last words."})
    open_view(page, "changes")
    edit = get_revision_row(page, 2).filter(has_text="Lifeboat 11")
    expect(edit.locator("ins")).to_have_text([f"{tens}5" for tens in range(1, 10)])
    expect(edit).not_to_contain_text("Lifeboat 3 is")
    edit.get_by_role("button", name="unchanged lines").first.click()
    expect(edit).to_contain_text("Lifeboat 3 is")

    deletion = get_revision_row(page, 3).filter(has_text="metadata.summary")
    expect(deletion).to_contain_text("Last words.")
    expect(deletion).not_to_contain_text("The end.")
    deletion.get_by_role("button", name="This diff is shortened").click()
    expect(deletion.locator("del").last).to_contain_text("The end.")


def test_changes_show_local_date_and_time(page, store, add_entries):
    add_entries({"id": "tide", "content": "The tide turns."})
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kathmandu"})
    open_view(page, "changes")
    written_at = store.history("tide").revisions[0].at
    expected = written_at.astimezone(ZoneInfo("Asia/Kathmandu")).strftime("%b %-d, %Y, %-I:%M")
    row = page.locator(".revisions li").filter(has_text="The tide turns.")
    expect(row.locator("time")).to_contain_text(expected)


def test_comparison_shows_every_field_that_restore_changes(page, store, add_entries):
    add_entries({"id": "chart", "content": "Charts are in the drawer.", "project": "deck"})
    store.update("chart", project="bridge")
    store.update("chart", tags=["paper"])
    open_view(page, "entry", "chart")
    open_history(page)
    row = get_revision_row(page, 1)
    get_button(row, "Compare with now").click()
    expect(row.locator(".difference")).to_have_text(["project: deck bridge", "tags: paper"])

    get_button(row, "Restore version 1").click()
    expect(page.locator("#toast")).to_contain_text("Version 1 is restored.")
    entry = store.get("chart")
    assert (entry.project, entry.tags) == ("deck", [])
