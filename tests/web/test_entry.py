"""The entry view: Markdown, the relation graph, note links and archiving."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from tests.support.servers import run_cli
from tests.web.helpers import expect_heading, get_button, get_graph_nodes, get_link, get_panel, open_view

pytestmark = pytest.mark.slow

LABEL_BOXES = "labels => labels.map((label) => label.getBoundingClientRect().toJSON())"
NOTES = {
    "trips/start.md": "# Start\n\n[[TIDE table#May|tides]], [[Moorings]], [near](./list.md), "
    "[far](../port%20office/list.md#top), [folder](../crew/), [[Nowhere]], [gone](gone.md), `[[Moorings]]`",
    "tide table.md": "# High and low water",
    "berths.md": "---\naliases: [Moorings]\n---\n# Berths",
    "trips/list.md": "# Packing",
    "port office/list.md": "# Forms",
    "crew/README.md": "# Crew",
}


def test_markdown_is_rendered_and_graph_is_keyboard_navigable(page):
    open_view(page, "entry", "rollback")
    expect_heading(page, "Rolling back a deploy")
    expect(page.locator("article code")).to_have_text("harbor deploy --to PREVIOUS_TAG")
    expect(page.locator("article ol > li")).to_have_count(3)
    expect(get_graph_nodes(page)).to_have_count(3)

    page.get_by_text("Details").focus()
    page.keyboard.press("Tab")
    expect(get_graph_nodes(page).first).to_be_focused()
    title = get_graph_nodes(page).first.locator(".label").inner_text()
    page.keyboard.press("Enter")
    expect_heading(page, title)


def test_similar_entry_can_be_linked_and_unlinked(page, store, add_entries):
    add_entries({"id": "cats", "content": "Cats and other animals travel in a carrier on the outer decks."})
    open_view(page, "entry", "cats")
    page.get_by_role("button", name="Link Dogs travel free").click()
    expect(get_graph_nodes(page)).to_contain_text(["Dogs travel free"])
    expect(get_panel(page, "Similar, not yet linked")).not_to_contain_text("Dogs")
    assert [relation.to_id for relation in store.relations("get", entry_id="cats").relations] == ["pets"]

    page.get_by_text("Remove a link").click()
    page.get_by_role("button", name="Unlink Dogs").click()
    expect(get_panel(page, "Relations")).to_contain_text("Nothing is linked")


@pytest.mark.parametrize("count", [1, 6, 60])
def test_graph_labels_do_not_overlap(page, add_entries, count):
    title = "# Landing {} with a name that is far too long to be shown whole beside its node"
    leaves = [{"id": f"leaf{n}", "content": title.format(n), "project": str(n)} for n in range(count)]
    links = [{"from_id": "hub", "to_id": leaf["id"]} for leaf in leaves]
    add_entries({"id": "hub", "content": "# Hub"}, *leaves, relations=links)
    open_view(page, "entry", "hub")
    expect(get_graph_nodes(page)).to_have_count(count)

    boxes = page.locator(".graph .label span").evaluate_all(LABEL_BOXES)
    assert min(box["height"] for box in boxes) >= 16
    for box, other_box in combinations(boxes, 2):
        assert any(
            first[end] <= second[start]
            for first, second in ((box, other_box), (other_box, box))
            for start, end in (("left", "right"), ("top", "bottom"))
        )


def test_note_links_resolve_to_entries_or_stay_plain_text(page, store, served_home, tmp_path):
    for path, text in NOTES.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    run_cli(served_home, "import", tmp_path, "--collection", "notes")
    ids = {entry.title: entry.id for entry in store.list(collection="notes").entries}
    open_view(page, "entry", ids["Start"])

    prose = page.locator(".prose")
    expected_titles = {
        "tides": "High and low water",
        "Moorings": "Berths",
        "near": "Packing",
        "far": "Forms",
        "folder": "Crew",
    }
    for label, title in expected_titles.items():
        section = {"tides": "?section=May", "far": "?section=top"}.get(label, "")
        expect(get_link(prose, label)).to_have_attribute("href", f"#/entry/{ids[title]}{section}")
    expect(prose.get_by_role("link")).to_have_count(len(expected_titles))
    expect(prose).to_contain_text("Nowhere, gone, [[Moorings]]")


def test_archived_entry_shows_graph_and_can_be_restored(page, store, add_entries):
    add_entries(
        {"id": "old", "content": "# Paper tickets"}, relations=[{"from_id": "old", "to_id": "kiosks"}]
    )
    open_view(page, "entry", "old")
    get_button(page, "Archive").click()
    expect(page.get_by_text("This entry is archived")).to_be_visible()
    expect(get_graph_nodes(page)).to_contain_text(["Kiosks keep working offline"])

    get_button(page, "Restore").click()
    expect(get_button(page, "Archive")).to_be_visible()
    assert store.get("old").status == "active"


def test_special_character_id_opens_and_unknown_id_shows_not_found(page, add_entries):
    entry_id = "docs/船 #1?100%25 + ü"
    add_entries({"id": entry_id, "content": "# Awkward", "project": "awkward"})
    open_view(page, "?project=awkward")
    get_link(page, "Awkward").click()
    expect_heading(page, "Awkward")
    page.reload()
    expect_heading(page, "Awkward")

    page.goto("/#/entry/100%")
    expect(page.get_by_role("heading", name="There is no such entry")).to_be_visible()
