"""A store written by the release with format 1 keeps its data, its decisions and its import sources."""

import pytest

from rickhouse.importing.loader import Loader
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import SourceRecord
from rickhouse.operations.maintenance.upgrade import upgrade_store
from tests.importing.helpers import import_path, write_files
from tests.support.profiles import open_store
from tests.support.released_stores import FORMAT_1


@pytest.fixture
def environment(profile):
    return FORMAT_1.restore_store(profile.create_environment())


@pytest.fixture
def store(environment):
    with open_store(environment) as store:
        yield store


def get_candidate_ids(store):
    """Return the relation id of each review candidate, keyed by its `from_id`."""
    return {candidate.from_id: candidate.id for candidate in store.relations("list_candidates").candidates}


def test_format_1_store_opens_intact(store, environment):
    FORMAT_1.assert_intact(store, environment)
    upgrade_store(store.connection.context)
    FORMAT_1.assert_intact(store, environment)
    assert store.status().status == "ok"
    assert store.list(project="superseded", status="archived").entries[0].superseded_by == ["superseded-new"]


def test_upgrade_queues_legacy_duplicate_and_keeps_decisions(store):
    upgrade_store(store.connection.context)
    for name in ("long", "copy-new", "rejected-new"):
        store.update(name, tags=["touched"])
    store.settle()
    assert get_candidate_ids(store).keys() == {"flag-new", "pending-new"}
    relations = store.relations("get", entry_id="copy-old").relations
    assert {relation.from_id for relation in relations} == {"copy-new", "long"}
    relation_id = get_candidate_ids(store)["pending-new"]
    assert store.relations("resolve_candidate", relation_id=relation_id, decision="reject").removed


def test_format_1_export_imports_with_decisions(profile):
    with profile.open_temporary_store() as store:
        lines = FORMAT_1.read_expected({})["lines"]
        assert Loader(store).load(Source([SourceRecord("line", line) for line in lines])).succeeded
        store.settle()
        assert get_candidate_ids(store).keys() == {"flag-new", "pending-new"}
        assert store.relations("get", entry_id="long").relations[0].metadata["origin"] == "dedup"


def test_format_1_import_sources_are_recognized(store, environment, tmp_path):
    upgrade_store(store.connection.context)
    notes = FORMAT_1.read_expected(environment)["notes"]
    original_contents = {line["id"]: line["content"] for line in store.export()}
    # The directory is recognized without the collection name that it was imported under.
    import_path(store, write_files(tmp_path / "notes", notes))
    assert {line["id"]: line["content"] for line in store.export()} == original_contents
    assert import_path(store, tmp_path / "notes", collection="team").entries == {"unchanged": 3}
    changed_notes = {name: text.replace("# ", "# The ") for name, text in notes.items()}
    report = import_path(store, write_files(tmp_path / "notes", changed_notes), collection="team")
    assert report.entries == {"updated": 2, "merged": 1}
    lunch = store.search("canteen", output_mode="full").results[0].entry
    assert (lunch.content, lunch.version) == ("# The Lunch\n\nThe canteen serves pasta on Fridays.", 3)
    assert store.get(lunch.id, version=2).title == "Lunch"
    document = store.ingest_doc("Kiosks need a network.", author="a", external_id="kiosks")
    assert (store.get(document.entry_ids[0]).version, document.conflicts) == (2, [])


def test_import_does_not_overwrite_format_1_edit(store, environment, tmp_path):
    upgrade_store(store.connection.context)
    notes = FORMAT_1.read_expected(environment)["notes"] | {"Lunch.md": "Closed."}
    report = import_path(store, write_files(tmp_path / "notes", notes), collection="team")
    assert report.entries["conflict"] == 1
    assert "pasta" in store.search("canteen").results[0].entry.content_preview
