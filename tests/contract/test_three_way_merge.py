"""Re-importing an entry that may have been edited in the store since the previous import."""

import pytest

from rickhouse.importing.loader import Loader
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import SourceRecord

BASE = "Otters swim.\nKites fly.\nTides turn."


def import_row(project_client, content=BASE, **fields):
    """Import entry `a` from the source `rows.csv`, and return the outcome."""
    line = {"id": project_client.get_id("a"), "project": project_client.name, "content": content} | fields
    return project_client.store.import_batch(entries=[line], source="rows.csv").entries[0].outcome


def get_content(project_client):
    return project_client.store.get(project_client.get_id("a")).content


def get_proposal(project_client):
    """Return the relation id and the content of the only pending proposal."""
    [candidate] = project_client.list_candidates().values()
    return candidate["id"], project_client.store.get(candidate["from_id"]).content


def test_non_overlapping_changes_are_merged(project_client):
    import_row(project_client, tags=["a", "b"], metadata={"x": 1, "y": 1})
    source_content = BASE.replace("swim", "dive")
    assert import_row(project_client, source_content, tags=["a", "b"], metadata={"x": 1, "y": 1}) == "updated"
    project_client.update_entry(
        "a", content=source_content.replace("fly", "soar"), tags=["a", "b", "mine"], metadata={"x": 2, "y": 1}
    )
    assert (
        import_row(project_client, source_content, tags=["a", "b"], metadata={"x": 1, "y": 1}) == "unchanged"
    )
    assert (
        import_row(project_client, f"{source_content}\nOvens heat.", tags=["b"], metadata={"x": 1, "z": None})
        == "merged"
    )
    entry = project_client.store.get(project_client.get_id("a"))
    assert entry.content == "Otters dive.\nKites soar.\nTides turn.\nOvens heat."
    assert (entry.tags, entry.metadata) == (["b", "mine"], {"x": 2, "z": None})
    assert import_row(project_client, source_content) == "merged"
    assert get_content(project_client) == "Otters dive.\nKites soar.\nTides turn."
    assert project_client.list_candidates() == {}


@pytest.mark.parametrize(
    ("decision", "expected_line"), [("accept", "Kites drift."), ("reject", "Kites soar.")]
)
def test_conflicting_line_creates_proposal(project_client, decision, expected_line):
    import_row(project_client)
    project_client.update_entry("a", content=BASE.replace("fly", "soar"))
    source_content = BASE.replace("fly", "drift")
    assert [import_row(project_client, source_content), import_row(project_client, source_content)] == [
        "conflict",
        "unchanged",
    ]
    assert ("Kites soar." in get_content(project_client), get_proposal(project_client)[1]) == (
        True,
        source_content,
    )
    import_row(project_client, source_content := source_content.replace("swim", "dive"))
    relation_id, proposed_content = get_proposal(project_client)
    assert proposed_content == source_content
    project_client.store.relations("resolve_candidate", relation_id=relation_id, decision=decision)
    assert get_content(project_client) == f"Otters dive.\n{expected_line}\nTides turn."
    assert (project_client.search_names("kites"), project_client.list_candidates()) == (["a"], {})


def test_reimport_merges_into_correction_of_archived_entry(project_client):
    import_row(project_client, status="active")
    correction = project_client.store.correct(project_client.get_id("a"), BASE.replace("fly", "soar"))
    assert import_row(project_client, BASE.replace("swim", "dive"), status="active") == "merged"
    [result] = project_client.search("otters", output_mode="full")["results"]
    assert result["entry"]["id"] == correction.correction_entry_id
    assert result["entry"]["content"] == "Otters dive.\nKites soar.\nTides turn."


def test_corrected_chunk_persists_after_reingest(project_client):
    def import_document(document):
        return project_client.store.ingest_doc(
            document, author="a", project=project_client.name, external_id="guide"
        )

    corrected_content = BASE.replace("fly", "soar")
    correction_id = project_client.store.correct(
        import_document(BASE).entry_ids[0], corrected_content
    ).correction_entry_id
    reply = import_document(BASE)
    assert (reply.entry_ids, reply.persisted, project_client.search("kites")["count"]) == (
        [correction_id],
        False,
        1,
    )
    assert import_document(BASE.replace("fly", "drift")).conflicts
    assert project_client.store.get(correction_id).content == corrected_content


def test_row_older_than_previous_import_is_ignored(project_client):
    outcomes = [
        import_row(project_client, f"Draft {n}.", updated_at=f"2026-03-0{day}")
        for n, day in enumerate([1, 1, 2, 1])
    ]
    assert (outcomes, get_content(project_client)) == (
        ["created", "updated", "updated", "unchanged"],
        "Draft 2.",
    )


def test_import_does_not_recreate_removed_relation(project_client):
    project_client.import_entries(a="Otters.", b="Jazz.")
    link = {"from_id": project_client.get_id("a"), "to_id": project_client.get_id("b")}
    relation_id = project_client.store.import_batch(relations=[link]).relations[0].id
    project_client.store.relations("remove", relation_id=relation_id)
    project_client.store.import_batch(relations=[link])
    assert project_client.get_links("a") == set()
    project_client.add_relation("a", "b")
    assert project_client.get_links("a") == {("a", "b", "related")}


def test_equal_row_ids_from_different_sources_do_not_collide(profile):
    with profile.open_temporary_store() as store:

        def import_invoices(month, state="open", name=None):
            rows = [
                {"id": n, "content": f"Invoice {n} of {month} is {state}.", "links": [3 - n]} for n in (1, 2)
            ]
            return Loader(store).load(Source([SourceRecord("row", row) for row in rows], name=name)).entries

        assert (
            import_invoices("March", name="march.csv")
            == import_invoices("April", name="april.csv")
            == import_invoices("May")
            == {"created": 2}
        )
        assert (
            import_invoices("April", "paid", "april.csv")
            == import_invoices("March", "paid", "march.csv")
            == {"updated": 2}
        )
        assert import_invoices("May") == {"unchanged": 2}
        lines = {line["id"]: line for line in store.export()}
        assert len(lines) == 6
        for line in lines.values():
            [linked_line] = (lines[link["to_id"]] for link in line["links"] if link["origin"] == "caller")
            assert linked_line["content"].split()[3] == line["content"].split()[3]


def test_accept_keeps_non_conflicting_edits_and_erase_removes_proposal(project_client):
    import_row(project_client)
    project_client.update_entry("a", content=BASE.replace("fly", "soar").replace("swim", "dive"))
    import_row(project_client, BASE.replace("fly", "drift"))
    project_client.update_entry("a", content=get_content(project_client).replace("turn", "rise"))
    project_client.store.relations(
        "resolve_candidate", relation_id=get_proposal(project_client)[0], decision="accept"
    )
    assert get_content(project_client) == "Otters dive.\nKites drift.\nTides rise."
    project_client.call("erase", entry_id=project_client.get_id("a"))
    assert project_client.search_names("kites", status="any") == []


def test_metadata_conflict_does_not_block_other_keys(project_client):
    import_row(project_client, metadata={"a": 1, "b": 1})
    project_client.update_entry("a", metadata={"a": 2, "b": 1})
    assert import_row(project_client, metadata={"a": 3, "b": 5}) == "conflict"
    assert project_client.store.get(project_client.get_id("a")).metadata == {"a": 2, "b": 5}


def test_chunk_edit_persists_when_chunks_are_reordered(project_client):
    parts = {name: "\n".join(f"{name} fact number {n} is stated here." for n in range(90)) for name in "ABC"}

    def import_document(names):
        document = "\n\n".join(parts[name] for name in names)
        reply = project_client.store.ingest_doc(
            document, author="a", project=project_client.name, external_id="guide"
        )
        assert reply.conflicts == []
        assert project_client.store.list(project=project_client.name).count == len(names)
        return [project_client.store.get(id_).content for id_ in reply.entry_ids], reply.entry_ids

    project_client.store.update(
        import_document("AB")[1][0], content=(edited_part := f"{parts['A']}\nA is deprecated.")
    )
    assert import_document("CAB")[0] == [parts["C"], edited_part, parts["B"]]
    assert import_document("AC")[0] == [edited_part, parts["C"]]


@pytest.mark.parametrize(("decision", "verb"), [("accept", "drift"), ("reject", "soar")])
def test_non_conflicting_hunks_survive_either_decision(project_client, decision, verb):
    import_row(project_client, "Kites fly.\n\nOtters swim.\n\nTides turn.")
    project_client.update_entry("a", content="Kites soar.\nGulls glide.\n\nOtters swim.\n\nTides rise.")
    assert import_row(project_client, "Kites drift.\n\nOtters dive.\n\nTides turn.") == "conflict"
    assert "Otters dive." in get_content(project_client)
    project_client.store.relations(
        "resolve_candidate", relation_id=get_proposal(project_client)[0], decision=decision
    )
    assert get_content(project_client) == f"Kites {verb}.\nGulls glide.\n\nOtters dive.\n\nTides rise."


def test_proposal_is_deleted_when_source_reverts(project_client):
    import_row(project_client)
    project_client.update_entry("a", content=BASE.replace("fly", "soar"))
    import_row(project_client, BASE.replace("fly", "drift"))
    import_row(project_client)
    assert get_content(project_client) == BASE.replace("fly", "soar")
    assert (project_client.list_candidates(), project_client.search_names("kites")) == ({}, ["a"])
