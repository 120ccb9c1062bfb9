"""`history` by writer, `written_by` in results, and the records of erasures and redactions."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from rickhouse.domain import records
from rickhouse.domain.index_queries import MIN_TIMESTAMP, Filter
from rickhouse.operations.maintenance.upgrade import upgrade_store
from rickhouse.operations.repository import writers
from tests.support.profiles import assert_error, create_named_client, open_store
from tests.support.raw_storage import find_traces
from tests.support.released_stores import FORMAT_1, FORMAT_2

SECRET = "zqxhunter2secret"


def import_entry(client, entry_id, content="Wait 30 seconds.", **fields):
    client.import_batch(entries=[{"id": entry_id, "content": content, "author": "ada"} | fields])


def list_versions(client, **arguments):
    return [(revision.entry_id, revision.version) for revision in client.history(**arguments).revisions]


def list_candidate_ids(client, writer):
    candidates = writers.iter_candidate_records(client.connection.context, Filter(), writer, MIN_TIMESTAMP)
    return [record.entry.id for record in candidates]


def list_removals(client, **arguments):
    return [(removal.action, removal.by) for removal in client.history(**arguments).removals]


def test_writer_history_pages_through_overwritten_revisions(store, monkeypatch):
    monkeypatch.setattr(writers, "_CANDIDATE_PAGE_SIZE", 1)
    ada, bot = create_named_client(store, "ada"), create_named_client(store, "bot")
    for entry_id in "abc":
        import_entry(ada, entry_id)
    expected = [
        (entry_id, bot.update(entry_id, tags=[f"tag{index}"]).version)
        for index, entry_id in enumerate("abaaaaaba")
    ][::-1]
    since = datetime.now(UTC)
    ada.update("b", status="archived")

    pages = [store.history(writer="bot", limit=4, offset=offset) for offset in (0, 4, 8)]
    assert [(item.entry_id, item.version) for page in pages for item in page.revisions] == expected
    assert [page.has_more for page in pages] == [True, True, False]
    assert list_versions(store, writer="bot", entry_id="b") == [("b", 3), ("b", 2)]
    assert list_versions(store, writer="bot", since=since.isoformat()) == []
    assert list_candidate_ids(store, "bot") == ["b", "a"]
    assert store.history().truncated_entry_ids == ["a"]
    assert "`writer`" in store.history(author="bot").message


def test_writer_history_is_complete_above_writer_limit(store, monkeypatch):
    monkeypatch.setattr(records, "MAX_EARLIER_WRITERS", 1)
    import_entry(store, "a")
    for name in ("one", "two", "three"):
        create_named_client(store, name).update("a", tags=[name])
    assert store.connection.context.backend.store.get_records(["a"])["a"].earlier_writers is None
    assert list_versions(store, writer="two") == [("a", 3)]
    assert list_versions(store, writer="nobody") == []


def test_writer_history_omits_versions_outside_scope(store):
    import_entry(create_named_client(store, "bot"), "moved", project="hr")
    store.update("moved", project="web")
    reader = create_named_client(store, "reader", ("web",))
    assert reader.history(writer="bot", limit=1) == reader.history(writer="nobody", limit=1)
    assert list_versions(store, writer="bot") == [("moved", 1)]


def test_backdated_export_is_attributed_to_importer(store):
    ada, bot = create_named_client(store, "ada"), create_named_client(store, "bot")
    import_entry(ada, "a")
    [line] = store.export()
    del line["links"], line["rickhouse"]["revisions"]
    line["rickhouse"]["written"] |= {"at": "2001-01-01T00:00:00Z", "carried_by": "ada"}
    since = datetime.now(UTC)
    bot.import_batch(entries=[line | {"id": "forged"}])
    [revision] = store.history(writer="bot", since=since.isoformat()).revisions
    assert (revision.entry_id, revision.by, revision.carried_by) == ("forged", "ada", "bot")


@pytest.mark.parametrize("released", [FORMAT_1, FORMAT_2], ids=["format-1", "format-2"])
def test_upgrade_indexes_writers(environment, released):
    with open_store(released.restore_store(environment), judge="off", judge_in_background=False) as store:
        upgrade_store(store.connection.context)
        create_named_client(store, "ada").update(next(store.export())["id"], tags=["upgraded"])
        counts = Counter(
            revision.by for line in store.export() for revision in store.history(line["id"]).revisions
        )
        del counts[""]
        assert {name: store.history(writer=name, limit=200).count for name in counts} == counts
        assert list_candidate_ids(store, "nobody") == []


def get_result_writers(store, **arguments):
    """Return the distinct `written_by` values of entry `a` in each type of result."""
    entries = [store.call("get", entry_id="a", **arguments)]
    for mode in ("full", "summary"):
        entries += store.call("list", output_mode=mode, **arguments)["entries"]
    for mode in ("full", "summary", "passages"):
        entries.append(
            store.call("search", query="wait", output_mode=mode, **arguments)["results"][0]["entry"]
        )
    if not arguments:
        reply = store.call("find_similar", content="Wait 30 seconds.", dedup_action=True)
        entries += [reply["results"][0]["entry"], *reply["dedup"]["similar_entries"]]
        entries += store.call("list", output_mode="review")["entries"]
    return {entry.get("written_by", "absent") for entry in entries}


def test_results_show_authenticated_writer_that_is_not_author(store):
    import_entry(store, "a", status="pending_review", last_modified_by="eve")
    assert get_result_writers(store) == {"absent"}
    import_entry(create_named_client(store, "bot"), "a", tags=["bot"], last_modified_by="ada")
    assert get_result_writers(store) == {"bot"}
    as_of = datetime.now(UTC).isoformat()
    create_named_client(store, "ada").update("a", tags=["ada"])
    assert get_result_writers(store) == {"absent"}
    assert get_result_writers(store, as_of=as_of) == {"bot"}


def test_results_omit_writer_that_export_states(store):
    import_entry(store, "a", status="pending_review")
    [line] = store.export()
    store.erase("a")
    del line["links"], line["rickhouse"]["revisions"]
    line["rickhouse"]["written"]["by"] = line["last_modified_by"] = "eve"
    create_named_client(store, "bot").import_batch(entries=[line])
    assert get_result_writers(store) == {"absent"}
    as_of = datetime.now(UTC).isoformat()
    create_named_client(store, "eve").update("a", tags=["eve"])
    assert get_result_writers(store) == {"eve"}
    assert get_result_writers(store, as_of=as_of) == {"absent"}


def test_removals_record_writer_without_text(environment, store):
    entry_id = f"note-{SECRET}"
    import_entry(store, entry_id, f"The password is {SECRET}.", project="hr")
    create_named_client(store, "ada").redact(SECRET, dry_run=True)
    assert list_removals(store) == []
    create_named_client(store, "ada").redact(SECRET)
    create_named_client(store, "bot").call("erase", entry_id=entry_id)

    expected = [("erase", "bot"), ("redact", "ada")]
    for client in (store, create_named_client(store, "reader", ("hr",))):
        assert list_removals(client) == list_removals(client, entry_id=entry_id) == expected
    assert list_removals(store, writer="ada") == list_removals(store, offset=1) == expected[1:]
    assert store.history(limit=1).has_more
    assert list_removals(store, project="web") == list_removals(store, tags=["any"]) == []
    outsider = create_named_client(store, "reader", ("web",))
    assert list_removals(outsider) == []
    with assert_error("NOT_FOUND"):
        outsider.history(entry_id)
    assert SECRET not in store.history().to_json()
    # Write events and judge tasks hold the id until they are processed.
    store.settle()
    store.connection.context.backend.store.purge_erased_data()
    assert not find_traces(environment, store, SECRET)


def test_redaction_record_requires_access_to_redacted_text(store):
    import_entry(store, "moved", SECRET, project="hr")
    import_entry(store, "linked", project="hr")
    store.update("moved", content="Public.", project="web")
    store.relations("add", from_id="linked", to_id="moved", relation_type="related", metadata={"why": SECRET})
    create_named_client(store, "ada").redact(SECRET)
    for entry_id in ("moved", "linked"):
        assert list_removals(store, entry_id=entry_id) == [("redact", "ada")]
    for project in ("hr", "web"):
        assert list_removals(create_named_client(store, "reader", (project,))) == []


def test_erasure_is_listed_through_api(project_client):
    entry_id = project_client.store_entry("Otters swim.")["entry_id"]
    project_client.call("erase", entry_id=entry_id)
    [removal] = project_client.call("history", entry_id=entry_id)["removals"]
    assert (removal["entry_id"], removal["project"]) == (entry_id, project_client.name)
    reply = project_client.call("history", writer=removal["by"], project=project_client.name)
    assert reply["removals"] == [removal]
