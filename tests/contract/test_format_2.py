"""A store written by the release with format 2 keeps its data, its review state and its import sources."""

import base64
import random

import pytest

from rickhouse.domain.index_state import FORMAT
from rickhouse.importing.loader import Loader
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import SourceRecord
from rickhouse.importing.sources import open_source
from rickhouse.operations.embed import embed_texts
from rickhouse.operations.maintenance.tokens import authenticate
from rickhouse.operations.maintenance.upgrade import upgrade_store
from rickhouse.operations.repository import entry_reads, indexing
from tests.support.profiles import assert_error, open_store
from tests.support.released_stores import FORMAT_2, index_by_id, migrate_queues


@pytest.fixture
def environment(profile):
    return FORMAT_2.restore_store(profile.create_environment())


@pytest.fixture
def expected(environment):
    return FORMAT_2.read_expected(environment)


@pytest.fixture
def ids(expected):
    return expected["ids"]


@pytest.fixture
def store(environment):
    with open_store(environment, judge_in_background=False) as store:
        migrate_queues(environment)
        upgrade_store(store.connection.context)
        yield store


@pytest.fixture
def directories(environment, expected, tmp_path):
    return {name: FORMAT_2.restore_source(environment, name, tmp_path) for name in expected["sources"]}


def import_path(store, path, collection=None, **options):
    with open_source(str(path), collection=collection) as source:
        report = Loader(store).load(source, **options)
    store.settle(judge=False)
    assert report.succeeded
    return report


def get_versions(store):
    return {line["id"]: line["version"] for line in store.export()}


def get_link_ids(store):
    return {link["id"] for line in store.export() for link in line["links"]}


def list_pairs(store, action, **filters):
    return index_by_id(store.call("relations", action=action, **filters)["candidates"])


def replace_in_file(path, old_text, new_text):
    path.write_text(path.read_text().replace(old_text, new_text))


def test_format_2_store_opens_intact(environment, expected):
    with open_store(environment, judge_in_background=False) as store:
        FORMAT_2.assert_intact(store, environment)
        upgrade_store(store.connection.context)
        FORMAT_2.assert_intact(store, environment)
        assert store.status().status == "ok"
        assert store.get(expected["ids"]["revised"], version=2).content == "Jazz concerts are held in July."
        with assert_error("UNAUTHORIZED"):
            authenticate(
                store.connection.context.backend.metadata_store, f"Bearer {expected['tokens']['revoked']}"
            )


def test_upgrade_indexes_every_entry_and_embeds_only_base64_entries(environment, monkeypatch):
    data = base64.b64encode(random.Random(1).randbytes(600)).decode()
    content = f"Rye bread needs a cool rise. ![loaf](data:image/png;base64,{data})"
    with open_store(environment, judge_in_background=False) as store:
        context = store.connection.context
        backend, model = context.backend, context.generation.model
        entry_id = store.store(content, entry_type="reference", author="ada").entry_id
        store.settle(judge=False)
        correct_embedding, outdated_embedding = embed_texts(context, [content, "Unrelated characters."])
        record = entry_reads.get_records(context, [entry_id])[entry_id]
        backend.store.add_embeddings(model, [(record, outdated_embedding)])
        state = backend.metadata_store.get_index_state()
        assert backend.metadata_store.swap_index_state(state, state.model_copy(update={"format": 2}))
        entry_ids = get_versions(store).keys()
        ids_by_function = {"index_records": set(), "recompute_embeddings": set()}
        for name, recorded_ids in ids_by_function.items():
            monkeypatch.setattr(indexing, name, record_entry_ids(getattr(indexing, name), recorded_ids))

        upgrade_store(context)

        assert backend.metadata_store.get_index_state().format == FORMAT
        assert ids_by_function == {"index_records": set(entry_ids), "recompute_embeddings": {entry_id}}
        assert (
            backend.store.get_embeddings([entry_id], model)[entry_id].whole @ correct_embedding.whole > 0.99
        )


def record_entry_ids(function, recorded_ids):
    """Wrap an `indexing` function, and add the ids of its `records` argument to `recorded_ids`."""

    def call_function(context, target, records, *arguments):
        recorded_ids.update(record.entry.id for record in records)
        return function(context, target, records, *arguments)

    return call_function


def test_pending_judge_tasks_run_and_decisions_persist(store, expected, ids):
    assert store.status().judge.waiting >= len(expected["judge_tasks"])
    store.settle()
    [pair] = list_pairs(store, "list_candidates", project="unjudged").values()
    assert {pair["from_id"], pair["to_id"]} == {ids["unjudged_old"], ids["unjudged_new"]}
    assert list_pairs(store, "list_candidates").keys() == {pair["id"], *index_by_id(expected["candidates"])}
    assert list_pairs(store, "list_decisions").keys() == index_by_id(expected["decisions"]).keys()


def test_every_decision_can_be_undone(store, expected, ids):
    decisions = index_by_id(expected["decisions"])
    for relation_id in decisions:
        store.relations("undo", relation_id=relation_id)
    assert list_pairs(store, "list_decisions") == {}
    assert list_pairs(store, "list_candidates").keys() >= decisions.keys()
    assert "backups are kept for 30 days" in store.get(ids["edit_old"]).content
    assert store.get(ids["supersedes_old"]).status == "active"
    assert store.get(ids["kept_proposal"]).status == "pending_review"
    for name in ("supersedes_new", "related_new", "duplicate_new"):
        assert store.relations("get", entry_id=ids[name]).count == 0


def test_pending_proposal_can_be_accepted(store, expected, ids):
    [pair] = (
        pair
        for pair in expected["candidates"]
        if (pair["from_id"], pair["to_id"]) == (ids["pending_proposal"], ids["parking"])
    )
    store.relations("resolve_candidate", relation_id=pair["id"], decision="accept")
    assert "Staff park in the east yard." in store.get(ids["parking"]).content
    assert pair["id"] not in list_pairs(store, "list_candidates")


def test_pending_sentence_conflict_can_be_accepted(store, expected, ids):
    [pair] = (pair for pair in expected["candidates"] if pair["to_id"] == ids["pending_old"])
    content = store.get(ids["pending_old"]).content
    store.relations("resolve_candidate", relation_id=pair["id"], decision="accept")
    assert store.get(ids["pending_old"]).content == content.replace("7 days", "21 days")


def test_unchanged_notes_create_no_version(store, expected, directories):
    versions, link_ids = get_versions(store), get_link_ids(store)
    for name in ("notes", "journal"):
        import_path(store, directories[name], **expected["sources"][name]["options"])
    assert (get_versions(store), get_link_ids(store)) == (versions, link_ids)


def test_unchanged_rows_and_documents_create_no_version(store, expected, directories):
    versions = get_versions(store)
    import_path(store, directories["tables"] / "invoices.csv", collection="invoices")
    # This file was imported without `collection`, so its original path identifies it.
    original_path = f"{expected['sources']['tables']['path']}/tickets.jsonl"
    import_path(store, directories["tables"] / "tickets.jsonl", collection=original_path)
    assert (
        store.ingest_doc(**expected["document"]["arguments"]).entry_ids == expected["document"]["entry_ids"]
    )
    assert get_versions(store) == versions


def test_changed_notes_update_their_entries(store, expected, ids, directories):
    versions = get_versions(store)
    changes = {
        "ledger": (directories["notes"] / "Ledger.md", "Postgres", "SQLite"),
        "restart": (directories["notes"] / "ops/Runbook.md", "dashboard", "logs"),
        "lunch": (directories["notes"] / "Lunch.md", "trolley", "rack"),
        "draft": (directories["notes"] / "Draft.md", "night", "morning"),
        "recipes": (directories["journal"] / "Recipes.md", "Rye", "Spelt"),
    }
    for change in changes.values():
        replace_in_file(*change)
    for name in ("notes", "journal"):
        import_path(store, directories[name], **expected["sources"][name]["options"])
    assert get_versions(store) == versions | {ids[name]: versions[ids[name]] + 1 for name in changes}
    for name, (_, _, new_text) in changes.items():
        assert new_text in store.get(ids[name]).content
    # The edit that was made in the store is merged with the change to the file.
    assert "pasta" in store.get(ids["lunch"]).content


def test_format_2_export_imports_with_history_and_decisions(profile):
    expected = FORMAT_2.read_expected({})
    with profile.open_temporary_store(judge_in_background=False) as store:
        assert (
            Loader(store).load(Source([SourceRecord("line", line) for line in expected["lines"]])).succeeded
        )
        store.settle(judge=False)
        assert get_versions(store) == {line["id"]: line["version"] for line in expected["lines"]}
        assert store.get(expected["ids"]["revised"], version=2).content == "Jazz concerts are held in July."
        assert list_pairs(store, "list_decisions").keys() == index_by_id(expected["decisions"]).keys()
        assert list_pairs(store, "list_candidates").keys() >= index_by_id(expected["candidates"]).keys()
