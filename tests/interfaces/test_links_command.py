"""`rickhouse links`, and suggested links in `rickhouse review`."""

import json

import pytest

from rickhouse import Rickhouse
from tests.importing.helpers import get_entries_by_path, import_path, write_files
from tests.support.servers import run_cli

pytestmark = pytest.mark.slow


def test_suggestion_is_listed_queued_and_accepted(tmp_path):
    with Rickhouse.open(tmp_path, judge_in_background=False) as store:
        store.import_batch(
            entries=[
                {
                    "id": "trip",
                    "content": "# Trip\n\nRead the Tide Tables first.",
                    "created_at": "2020-01-01",
                },
                {"id": "tides", "content": "# Tide Tables\n\nHigh water is later each day."},
            ]
        )
    assert "3: Read the Tide Tables first." in run_cli(tmp_path, "links", "trip").stdout
    assert json.loads(run_cli(tmp_path, "links", "--json").stdout)["candidates_queued"] == 1
    output = run_cli(tmp_path, "review", "--kind", "link", "--no-wait", stdin="a\n").stdout
    assert "Line 3 mentions “Tide Tables” without a link." in output
    assert "Decided on 1 pair." in output
    assert json.loads(run_cli(tmp_path, "links", "trip", "--json").stdout)["suggestions"] == []


def test_evidence_and_broken_links_name_the_line_of_the_file(tmp_path):
    home, trip = tmp_path / "store", "---\ntags: [sea]\n---\n# Trip\n\nRead the Tide Tables and [[Gone]].\n"
    notes = write_files(tmp_path / "notes", {"trip.md": trip, "tides.md": "# Tide Tables\n\nHigh water."})
    with Rickhouse.open(home, judge_in_background=False) as store:
        import_path(store, notes)
        entry_id = get_entries_by_path(store)["trip.md"].id
    assert "trip.md:6 mentions “Tide Tables”" in run_cli(home, "links", entry_id).stdout
    assert "trip.md:6: Gone" in run_cli(home, "graph", "broken_links").stdout
