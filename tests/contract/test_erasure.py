"""`erase` removes the copies that the store made of an entry's text."""

import pytest

from rickhouse.domain.errors import UnavailableError
from rickhouse.operations.maintenance import erased_copies
from rickhouse.operations.repository import entry_writes, history_rewrite
from tests.support.raw_storage import find_traces
from tests.support.servers import run_cli

SECRET = "zqxsecret7"
NOTE = "Otters swim.\n\nThe password is {}.\n\nKites fly.\n\nTides turn.\n"
SENTENCE = "The admin password for the gate database is {}."
MANUAL = f"# Ops\n\nThe ferry leaves at nine. {SENTENCE.format('changeme1')}"


def import_note(store, content):
    return (
        store.import_batch(entries=[{"id": "note", "content": content}], source="rows.csv").entries[0].outcome
    )


def get_pending_pair(store):
    store.settle()
    [pair] = store.relations("list_candidates").candidates
    return pair


def create_proposal(store):
    """Create an import conflict whose proposal contains `SECRET`, and return its review pair."""
    import_note(store, NOTE.format("in the vault"))
    store.update("note", content=NOTE.format("in the safe"))
    assert import_note(store, NOTE.format(SECRET)) == "conflict"
    return get_pending_pair(store)


def resolve_pair(store, pair, decision):
    store.relations("resolve_candidate", relation_id=pair.id, decision=decision)


def copy_by_decision(store):
    """Return the ids of the edited entry and the copied entry, and their pair."""
    ids = []
    for content in (MANUAL, SENTENCE.format(SECRET)):
        ids.append(store.store(content, entry_type="reference", author="ada").entry_id)
        store.settle()
    resolve_pair(store, pair := get_pending_pair(store), "accept")
    assert SECRET in store.get(ids[0]).content
    return *ids, pair


def read_versions(store, entry_id):
    return [store.get(entry_id, version=index + 1).content for index in range(store.get(entry_id).version)]


@pytest.mark.parametrize("decision", [None, "reject", "accept"])
def test_erase_proposal_purges_snapshot_and_later_imports_merge(environment, store, decision):
    pair = create_proposal(store)
    if decision:
        resolve_pair(store, pair, decision)
    if decision == "accept":
        store.relations("undo", relation_id=pair.id)
    assert find_traces(environment, store, SECRET)

    assert store.erase(pair.from_id).to_dict() == {"entry_id": pair.from_id, "erased": True}

    assert not find_traces(environment, store, SECRET)
    assert import_note(store, NOTE.format(SECRET)) == "unchanged"
    assert import_note(store, NOTE.format("in the vault").replace("turn", "rise")) == "merged"
    assert store.get("note").content == NOTE.format("in the safe").replace("turn", "rise")
    assert import_note(store, NOTE.format("in the desk")) == "conflict"


@pytest.mark.parametrize("state", ["pending", "rejected", "withdrawn", "transferred"])
def test_erase_entry_erases_its_proposals(environment, store, state):
    pair = create_proposal(store)
    match state:
        case "rejected":
            resolve_pair(store, pair, "reject")
        case "withdrawn":
            import_note(store, NOTE.format("in the safe"))
        case "transferred":
            store.correct("note", "Ask Priya for the password, since it changes every week.")

    assert store.erase("note").also_erased == [pair.from_id]

    assert not find_traces(environment, store, SECRET)


def test_erase_transferred_proposal_purges_corrected_entry(environment, store):
    pair = create_proposal(store)
    store.correct("note", "Ask Priya for the password, since it changes every week.")
    store.erase(pair.from_id)
    assert not find_traces(environment, store, SECRET)


def test_erase_reports_retained_proposal_and_purges_its_merge_base(environment, store):
    resolve_pair(store, pair := create_proposal(store), "related")
    reply = store.erase("note")
    assert (reply.also_erased, reply.still_in) == ([], [pair.from_id])
    assert store.get(pair.from_id).content == NOTE.format(SECRET)
    assert not find_traces(environment, store, "in the vault")


@pytest.mark.parametrize("is_pair_deleted", [False, True])
def test_erase_removes_undone_edit_from_other_entry_revisions(environment, store, is_pair_deleted):
    edited_id, copied_id, pair = copy_by_decision(store)
    store.relations("undo", relation_id=pair.id)
    if is_pair_deleted:
        store.update(copied_id, content="Removed.")
        store.settle()

    assert store.erase(copied_id).still_in == []

    assert not find_traces(environment, store, SECRET)
    assert read_versions(store, edited_id) == [MANUAL, MANUAL.replace("changeme1.", "[erased]"), MANUAL]


def test_erase_reports_copy_in_current_content_without_changing_it(store):
    edited_id, copied_id, _ = copy_by_decision(store)
    versions = read_versions(store, edited_id)
    reply = store.erase(copied_id)
    assert reply.still_in == [edited_id]
    assert "rickhouse redact" in reply.message
    assert read_versions(store, edited_id) == versions


def test_erase_can_be_retried_after_failure_between_rewrites(environment, store, monkeypatch):
    edited_id, copied_id, _ = copy_by_decision(store)
    for number in range(4):
        store.update(edited_id, content=MANUAL.replace("changeme1", f"{SECRET} since day {number}"))
    store.update(edited_id, content=MANUAL)
    store.settle()
    monkeypatch.setattr(history_rewrite, "REVISIONS_PER_WRITE", 2)
    commit = entry_writes.commit_transactions

    def commit_then_fail(*arguments):
        commit(*arguments)
        raise UnavailableError("Injected failure.")

    with monkeypatch.context() as patch:
        patch.setattr(entry_writes, "commit_transactions", commit_then_fail)
        with pytest.raises(UnavailableError):
            store.erase(copied_id)
    assert SECRET in read_versions(store, edited_id)[1]

    store.erase(copied_id)
    assert not find_traces(environment, store, SECRET)
    assert read_versions(store, edited_id)[5] == MANUAL.replace("changeme1", "[erased] since day 3")


def test_erase_reports_truncated_scan_for_copies(store, monkeypatch):
    monkeypatch.setattr(erased_copies, "MAX_SCANNED_ENTRIES", 1)
    for entry_id, content in {"first": "Otters swim.", "second": "Jazz in June."}.items():
        store.import_batch(entries=[{"id": entry_id, "content": content}])
    assert "rickhouse redact" in store.erase("first").message


def test_erase_split_note_erases_parts_and_import_does_not_restore_them(home, local, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "long.md").write_text(f"# Long\n\n{('.' * 999 + '\n\n') * 140}The key is {SECRET}.\n")
    run_cli(home, "import", notes)
    first_id, *part_ids = sorted(line["id"] for line in local.export())
    assert part_ids

    output = run_cli(home, "erase", first_id).stdout

    assert all(f"Also erased {part_id}." in output for part_id in part_ids)
    (notes / "other.md").write_text("Jazz in June.")
    run_cli(home, "import", notes)
    assert not find_traces({"RICKHOUSE_HOME": home}, local, SECRET)
