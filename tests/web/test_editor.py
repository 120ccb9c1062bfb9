"""The editor view: saving, drafts, near-duplicate warnings and edit conflicts."""

import pytest
from playwright.sync_api import expect

from tests.web.helpers import (
    expect_heading,
    get_button,
    get_content_field,
    get_link,
    get_panel,
    open_view,
    set_next_response_error,
)

pytestmark = pytest.mark.slow


def save_and_get_request(page, label="Save"):
    with page.expect_request(lambda request: request.method == "PATCH") as request_info:
        get_button(page, label).click()
    expect(get_link(page, "Edit")).to_be_visible()
    return request_info.value.post_data_json


def test_new_entry_is_saved_and_opened(page, store):
    open_view(page, "new")
    get_content_field(page).fill("# Galley hours\n\nSoup is served until **nine**.")
    page.get_by_label("Author").fill("galley")
    page.get_by_label("Tags").fill("Food, deck/upper,")
    page.keyboard.press("Control+Enter")
    expect_heading(page, "Galley hours")

    [entry] = store.list(author="galley", output_mode="full").entries
    assert (entry.tags, entry.source, entry.project) == (["food", "deck/upper"], "manual", None)
    get_link(page, "Add").click()
    expect(get_content_field(page)).to_be_empty()


def test_near_duplicate_diff_is_shown_before_save(page, store):
    open_view(page, "new")
    page.get_by_label("Author").fill("hasty")
    get_content_field(page).fill(store.get("gateway-timeout").content.replace("30", "60"))
    get_button(page, "Save").click()
    expect(get_button(page, "Save anyway")).to_be_visible()
    expect(get_panel(page, "Near-duplicates").locator("del").first).to_have_text("30")
    expect(get_panel(page, "Near-duplicates").locator("ins").first).to_have_text("60")
    assert store.list(author="hasty").total_count == 0

    get_button(page, "Save anyway").click()
    expect(get_link(page, "Edit")).to_be_visible()
    [entry] = store.list(author="hasty").entries
    store.erase(entry.id)


def test_save_sends_only_changed_fields(page, store, add_entries):
    metadata = {"title": "Ropes", "serial": 2**63 + 1, "sizes": [1.0, 1, 2.5]}
    add_entries({"id": "ropes", "content": "Coil them\r\nclockwise.", "tags": ["a,b"], "metadata": metadata})
    open_view(page, "edit", "ropes")
    page.get_by_role("combobox", name="Project").fill("deck")
    assert save_and_get_request(page) == {"project": "deck", "expected_version": 1}

    get_link(page, "Edit").click()
    page.get_by_role("textbox", name="Title").fill("Lines")
    assert save_and_get_request(page) == {"metadata": metadata | {"title": "Lines"}, "expected_version": 2}
    assert repr(store.get("ropes").metadata["sizes"]) == "[1.0, 1, 2.5]"


def test_concurrent_edit_requires_explicit_overwrite(page, store, add_entries):
    add_entries({"id": "horn", "content": "Sound the horn once."})
    open_view(page, "edit", "horn")
    get_content_field(page).fill("Sound the horn twice.")
    store.update("horn", content="Never sound the horn.")
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("changed while you were editing")
    expect(page.locator(".edit-conflict ins").first).to_contain_text("Never")
    get_content_field(page).press("End")
    get_content_field(page).press("!")
    with page.expect_response(lambda response: response.status == 409):
        page.keyboard.press("Control+Enter")
    expect(page.locator("form[inert]")).to_have_count(0)
    get_button(page, "Keep only mine").click()
    assert save_and_get_request(page) == {"content": "Sound the horn twice.!", "expected_version": 2}


def test_draft_persists_across_error_navigation_and_reload_until_discarded(page):
    dialog_types = []
    page.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    open_view(page, "new")
    get_content_field(page).press_sequentially("Gulls")
    page.get_by_label("Author").fill("lookout")
    set_next_response_error(page, "**/entries", "The disk is full.")
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("The disk is full.")

    get_link(page, "Search").click()
    expect(page.get_by_role("searchbox")).to_be_visible()
    page.go_back()
    expect(get_content_field(page)).to_have_value("Gulls")
    page.reload()
    expect(get_content_field(page)).to_have_value("Gulls")

    get_button(page, "Discard").click()
    expect(page.get_by_role("searchbox")).to_be_visible()
    get_link(page, "Add").click()
    expect(get_content_field(page)).to_be_empty()
    assert dialog_types == ["beforeunload", "confirm"]


def test_title_edit_updates_matching_heading(page, store, add_entries):
    add_entries({"id": "knots", "content": "# Knots\n\nUse a bowline.", "metadata": {"title": "Knots"}})
    open_view(page, "edit", "knots")
    page.get_by_role("textbox", name="Title").fill("")
    page.keyboard.type("Use `two` hitches")
    assert save_and_get_request(page)["content"] == "# Use `two` hitches\n\nUse a bowline."
    expect(page.locator("article").get_by_role("heading")).to_have_text(["Use two hitches"])


def test_typing_during_duplicate_check_does_not_cancel_save(page, add_entries):
    add_entries({"id": "bell", "content": "Ring the bell."})
    open_view(page, "edit", "bell")
    get_content_field(page).fill("Polish the bell.")
    page.keyboard.press("Control+Enter")
    page.keyboard.type("x")
    expect_heading(page, "Polish the bell.")


def test_validation_error_uses_field_label(page):
    open_view(page, "edit", "refunds")
    page.get_by_label("Tags").fill("a//b")
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("A tag must be")
    page.on("dialog", lambda dialog: dialog.accept())


@pytest.mark.parametrize(
    ("choice", "content", "tags"),
    [("Keep both", "Oil it.", ["a", "mine", "theirs"]), ("Keep only mine", "Wind it.", ["a", "b", "mine"])],
)
def test_edit_conflict_resolution_applies_to_every_field(page, store, add_entries, choice, content, tags):
    add_entries({"id": "winch", "content": "Wind it.", "tags": ["a", "b"]})
    open_view(page, "edit", "winch")
    page.get_by_label("Tags").fill("a, b, mine")
    page.get_by_role("combobox", name="Project").fill("bow")
    store.update("winch", content="Oil it.", tags=["a", "theirs"], project="stern")
    get_button(page, "Save").click()
    get_button(page, choice).click()
    expect(page.locator("form .notice")).to_contain_text(
        "theirs was “stern”" if choice == "Keep both" else "will replace"
    )
    save_and_get_request(page)
    assert ((entry := store.get("winch")).content, entry.tags, entry.project) == (content, tags, "bow")


@pytest.mark.parametrize(
    ("edited_content", "expected_content", "expected_notice"),
    [
        ("Winch\nOil it. Test it.", "Winch\nGrease it. Test it.", "Both changes are in the form"),
        ("Winch\nWash it. Wind it.", "Winch\nGrease it. Wind it.\nWash it. Wind it.", "at lines 2–3."),
    ],
)
def test_keep_both_reports_conflicting_lines(
    page, store, add_entries, edited_content, expected_content, expected_notice
):
    add_entries({"id": "winch", "content": "Winch\nOil it. Wind it."})
    open_view(page, "edit", "winch")
    get_content_field(page).fill(edited_content)
    store.update("winch", content="Winch\nGrease it. Wind it.")
    get_button(page, "Save").click()
    get_button(page, "Keep both").click()
    expect(page.locator("form .notice")).to_contain_text(expected_notice)
    expect(get_content_field(page)).to_have_value(expected_content)
    page.on("dialog", lambda dialog: dialog.accept())


def test_conflict_with_deletion_and_archiving_is_in_view_and_explained(page, store, add_entries):
    filler = "".join(f"Lifeboat {number} is checked by the mate.\n" for number in range(60))
    add_entries({"id": "winch", "content": f"Winch\nOil it weekly.\n{filler}"})
    page.set_viewport_size({"width": 375, "height": 667})
    open_view(page, "edit", "winch")
    get_content_field(page).fill(f"Winch\n{filler}")
    store.update("winch", content=f"Winch\nOil it daily.\n{filler}")
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    get_button(page, "Keep both").click()
    notice = page.locator("form .notice")
    expect(notice).to_contain_text("conflict with theirs at line 2.")
    expect(notice).to_be_in_viewport(ratio=1)
    expect(page.locator("form blockquote")).to_have_text("Oil it daily.")

    get_content_field(page).fill("Winch")
    store.update("winch", status="archived")
    get_button(page, "Save").click()
    get_button(page, "Keep only mine").click()
    expect(notice).to_contain_text(
        "replace nothing of theirs. They archived the entry, and it stays archived"
    )
    save_and_get_request(page)
    entry = store.get("winch", include_archived=True)
    assert (entry.content, entry.status) == ("Winch", "archived")


def test_title_edit_preserves_metadata_numbers_after_an_edit_conflict(page, store, add_entries):
    metadata = {"title": "Ropes", "sizes": {"all": [1.0, 1e21, -0.0, 1e-7]}, "serial": 2**63 + 1}
    add_entries({"id": "ropes", "content": "Coil them.", "metadata": metadata})
    open_view(page, "edit", "ropes")
    page.get_by_role("textbox", name="Title").fill("Lines")
    store.update("ropes", content="Coil them well.", metadata=metadata | {"serial": 2**63 + 3})
    get_button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("changed while you were editing")
    page.locator(".conflict-region button").first.click()
    save_and_get_request(page)
    saved_metadata = store.get("ropes").metadata
    assert (saved_metadata["title"], saved_metadata["serial"]) == ("Lines", 2**63 + 3)
    assert repr(saved_metadata["sizes"]) == repr(metadata["sizes"])
    page.get_by_text("History", exact=True).click()
    expect(page.locator(".revisions")).to_contain_text(str(2**63 + 3))
