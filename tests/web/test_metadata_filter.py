"""The metadata filter of the search view."""

import pytest
from playwright.sync_api import expect

from tests.web.helpers import get_button, get_results

pytestmark = pytest.mark.slow


def test_page_groups_and_filters_by_metadata(page, add_entries):
    add_entries(
        *(
            {"id": f"pager-{index}", "content": f"Pager rota {index}.", "metadata": {"steward": steward}}
            for index, steward in enumerate(["<b>ops</b>", "<b>ops</b>", "web"])
        )
    )
    page.goto("/")
    page.get_by_label("Metadata key").fill("steward")
    value_select = page.get_by_role("combobox", name="Metadata value")
    expect(value_select.locator("option")).to_have_text(["Any", "<b>ops</b> (2)", "web (1)"])
    value_select.select_option(label="<b>ops</b> (2)")
    expect(get_results(page)).to_have_count(2)

    page.reload()
    expect(page.get_by_label("Metadata key")).to_have_value("steward")
    page.get_by_role("searchbox").fill("pager")
    expect(page.get_by_text("Best matches")).to_be_visible()
    expect(get_results(page)).to_have_count(2)

    get_button(page, "Clear filters").click()
    expect(get_results(page)).to_have_count(20)
    page.get_by_label("Metadata key").fill("absent")
    expect(page.get_by_text("No matching entry has a value")).to_be_visible()
