"""`redact` replaces a string in every entry, revision, snapshot and relation."""

import os
import pty
import subprocess
from itertools import count

import pytest

from rickhouse import Rickhouse
from rickhouse.domain import limits
from rickhouse.domain.auth import Scope
from rickhouse.domain.errors import UnavailableError
from rickhouse.operations.maintenance import redact, redacted_pairs
from rickhouse.operations.repository import entry_writes, history_rewrite
from rickhouse.text.redaction import redact_value
from rickhouse.text.sentences import split_sentences
from tests.support.profiles import assert_error, create_scoped_client
from tests.support.raw_storage import find_traces, save_index_snapshots
from tests.support.servers import RICKHOUSE, build_environment, run_cli

SECRET = "zqxHunter2Secret"
NOTE = f"Otters swim.\n\nThe password is {SECRET}.\n\nKites fly.\n\nTides turn.\n"


def import_note(store, content, **fields):
    line = {"id": "note", "content": content} | fields
    return store.import_batch(entries=[line], source="rows.csv").entries[0].outcome


def read_versions(store, entry_id):
    return [store.get(entry_id, version=n + 1).content for n in range(store.get(entry_id).version)]


def test_redact_removes_string_from_every_field_revision_and_file(environment, store):
    metadata = {SECRET: 1, "[redacted]": 2, "nested": [{"key": f"a {SECRET}"}]}
    import_note(store, NOTE, tags=[SECRET], author=SECRET, metadata=metadata, session_id=SECRET)
    store.update("note", content=NOTE.replace("swim", "dive"))
    entries = {"past": SECRET, "link": f"See [[{SECRET}]].", "other": "Jazz in June."}
    store.import_batch(entries=[{"id": id_, "content": content} for id_, content in entries.items()])
    store.update("past", content="Removed.")
    store.update("note", metadata=metadata | {"title": SECRET})
    store.relations("add", from_id="other", to_id="note", relation_type="related", metadata={"why": SECRET})
    # Enough text for the embedded index to be saved.
    store.import_batch(entries=[{"content": f"Note {n}. " + "." * 500, "project": str(n)} for n in range(70)])
    store.settle()
    save_index_snapshots(environment, store)
    versions, traces = read_versions(store, "note"), find_traces(environment, store, SECRET)

    preview = store.redact(SECRET, dry_run=True)
    assert (set(preview.entry_ids), preview.revision_count) == ({"note", *entries}, 5)
    assert find_traces(environment, store, SECRET) == traces
    reply = store.redact(SECRET)

    assert (set(reply.entry_ids), reply.revision_count) == (set(preview.entry_ids), 5)
    assert (reply.sources, reply.unchangeable) == (["rows.csv"], [])
    assert not find_traces(environment, store, SECRET) | find_traces(environment, store, SECRET.lower())
    assert read_versions(store, "note") == [
        text.replace(SECRET, "[redacted]") for text in [*versions, versions[-1]]
    ]
    assert read_versions(store, "past") == ["[redacted]", "Removed."]
    assert store.get("note").metadata == {
        "[redacted]2": 1,
        "[redacted]": 2,
        "nested": [{"key": "a [redacted]"}],
        "title": "[redacted]",
    }
    assert store.search(store.get("link").content, limit=1).results[0].entry.id == "link"
    with assert_error("CONFLICT"):
        store.update("note", content=NOTE, expected_version=len(versions))
    assert store.redact(SECRET).entry_ids == []


def test_imports_merge_after_redaction(store):
    import_note(store, NOTE)
    store.update("note", content=NOTE.replace("swim", "dive"))
    store.redact(SECRET)
    assert import_note(store, NOTE) == "unchanged"
    assert import_note(store, NOTE.replace(SECRET, "in the vault")) == "merged"
    assert store.get("note").content == NOTE.replace(SECRET, "in the vault").replace("swim", "dive")


def test_every_version_is_readable_after_each_step(environment, store, monkeypatch):
    import_note(store, NOTE)
    for number in range(7):
        store.update("note", content=f"{NOTE if number % 3 else ''}Edit {number}.")
    expected = [text.replace(SECRET, "[redacted]") for text in read_versions(store, "note")]
    monkeypatch.setattr(history_rewrite, "REVISIONS_PER_WRITE", 2)
    monkeypatch.setattr(redact, "_STEP_SECONDS", 0)

    steps = [store.redact_step(text=SECRET)]
    while cursor := steps[-1].cursor:
        assert [text.replace(SECRET, "[redacted]") for text in read_versions(store, "note")] == expected
        steps.append(store.redact_step(text=SECRET, cursor=cursor))

    assert len(steps) > 3
    assert sum(step.revision_count for step in steps) == 5
    assert not find_traces(environment, store, SECRET)


def test_redact_handles_history_longer_than_one_transaction(environment, store):
    import_note(store, NOTE)
    for number in range(110):
        store.update("note", author=f"author {number}")
    assert store.redact(SECRET).revision_count == 111
    assert store.get("note", version=1).content == NOTE.replace(SECRET, "[redacted]")
    assert not find_traces(environment, store, SECRET)


def test_scoped_caller_redacts_only_its_projects(store):
    lines = [{"id": project, "content": NOTE, "project": project} for project in ("web", "hr")]
    store.import_batch(entries=[*lines, {"id": "moved", "content": NOTE, "project": "hr"}])
    store.update("moved", project="web")
    reply = create_scoped_client(store, "web").redact(SECRET)
    assert (sorted(reply.entry_ids), reply.revision_count) == (["moved", "web"], 2)
    assert store.get("hr").content == NOTE
    assert [SECRET in text for text in read_versions(store, "moved")] == [True, False, False]


def store_conflict(store, secret=SECRET, prefix="", projects=(None, None)):
    """Store two entries that conflict, and return their pending pair."""
    for key_count, project in zip((5, 8), projects, strict=True):
        content = f"{prefix}The {secret} vault holds {key_count} keys."
        reply = store.store(content, entry_type="inbox", author="me", project=project)
    store.settle()
    [pair] = store.relations("list_candidates", entry_id=reply.entry_id).candidates
    return pair


def send_verdict(store, source_id, entry_id, **fields):
    response = {"entry_id": entry_id, "reasoning": "Checked."} | fields
    reply = store.find_similar(source_entry_id=source_id, conflict_check=True, llm_responses=[response])
    assert reply.verdicts[0].outcome != "not_recorded"


def list_pairs(store, action):
    """Return [decision, verdict, reasoning, sentences] by pair id, once the judge has finished."""
    store.settle()
    return {
        pair.id: [
            pair.decision,
            pair.verdict,
            pair.reasoning,
            [side.evidence and side.evidence.sentence for side in (pair.from_entry, pair.to_entry)],
        ]
        for pair in store.relations(action).candidates
    }


def list_review_state(store):
    return [list_pairs(store, action) for action in ("list_candidates", "list_decisions")]


@pytest.mark.parametrize("outcome", ["pending", "confirmed", "denied", "reject", "edit", "supersedes"])
def test_pair_keeps_its_state_and_loses_old_sentence_keys(environment, store, outcome):
    pair = store_conflict(store)
    if outcome in ("confirmed", "denied"):
        send_verdict(store, pair.from_id, pair.to_id, is_conflict=outcome == "confirmed")
    elif outcome != "pending":
        store.relations("resolve_candidate", relation_id=pair.id, decision=outcome)
    expected = redact_value(list_review_state(store), SECRET, "[redacted]")

    store.redact(SECRET)

    assert list_review_state(store) == expected
    for side in (pair.from_entry, pair.to_entry):
        assert not find_traces(environment, store, split_sentences(side.evidence.sentence)[0].key)


@pytest.mark.parametrize(
    ("prefix", "text"),
    [("Jazz is in June. ", "June. The hunter2"), ("# Safe\n\nhunter2 is old. hunter2 too.\n\n", "hunter2")],
    ids=["joined_sentences", "split_sentences"],
)
def test_confirmed_pair_follows_sentence_when_boundaries_change(store, prefix, text):
    pair = store_conflict(store, "hunter2", prefix)
    keys = (split_sentences(side.evidence.sentence)[0].key for side in (pair.from_entry, pair.to_entry))
    send_verdict(store, pair.from_id, pair.to_id, is_conflict=True, sentence_pair=":".join(keys))
    store.redact(text)
    _, verdict, _, sentences = list_pairs(store, "list_candidates")[pair.id]
    assert verdict == "confirmed"
    assert [sentence[-19:] for sentence in sentences] == ["vault holds 8 keys.", "vault holds 5 keys."]


def test_scoped_redaction_keeps_pair_with_unreadable_entry(store):
    pair = store_conflict(store, projects=(None, "web"))
    send_verdict(store, pair.from_id, pair.to_id, is_conflict=True)
    reply = create_scoped_client(store, "web").redact(SECRET)
    assert (reply.entry_ids, reply.relation_count) == ([pair.from_id], 0)
    assert list_pairs(store, "list_candidates")[pair.id][1] == "confirmed"


@pytest.mark.parametrize("pairs_per_rewrite", [0, 6], ids=["overflow", "one_transaction"])
@pytest.mark.parametrize("is_conflict", [True, False], ids=["confirmed", "denied"])
def test_verdict_survives_interruption_after_each_commit(store, monkeypatch, pairs_per_rewrite, is_conflict):
    pair = store_conflict(store)
    send_verdict(store, pair.from_id, pair.to_id, is_conflict=is_conflict)
    expected = redact_value(list_review_state(store), SECRET, "[redacted]")
    monkeypatch.setattr(redacted_pairs, "_PAIRS_PER_REWRITE", pairs_per_rewrite)
    commit_all = entry_writes.commit_all

    def commit_and_fail(context, transactions):
        commit_all(context, transactions)
        if transactions and context.action == "redact":
            raise UnavailableError("Injected failure.")

    monkeypatch.setattr(entry_writes, "commit_all", commit_and_fail)
    for attempt in count():
        assert attempt < 12
        try:
            store.redact(SECRET)
            break
        except UnavailableError:
            # Write events delete stale pairs, and the judge queues uncovered sentences.
            for entry_id in (pair.from_id, pair.to_id):
                store.update(entry_id, tags=[f"attempt-{attempt}"])
            store.settle()

    assert attempt >= 2
    assert list_review_state(store) == expected


def test_entry_with_more_pairs_than_one_transaction_keeps_all(store):
    lines = [{"id": str(n), "content": f"The {SECRET} vault holds {n + 2} keys."} for n in range(16)]
    store.import_batch(entries=lines)
    for n in range(1, 16):
        send_verdict(store, str(n), "0", is_conflict=n % 3 > 0)
    expected = redact_value(list_review_state(store), SECRET, "[redacted]")
    store.redact(SECRET)
    pending, decided = list_review_state(store)
    confirmed = {id_: state for id_, state in expected[0].items() if state[1]}
    assert (len(confirmed), len(decided)) == (10, 5)
    assert ({id_: pending.get(id_) for id_ in confirmed}, decided) == (confirmed, expected[1])


def test_ids_and_projects_are_reported_as_unchangeable(store):
    store.import_batch(entries=[{"id": f"{SECRET}-1", "content": NOTE, "project": SECRET}])
    reply = store.redact(SECRET)
    assert [(item.entry_id, item.field) for item in reply.unchangeable] == [
        (f"{SECRET}-1", "id"),
        (f"{SECRET}-1", "project"),
    ]


@pytest.mark.parametrize(
    ("text", "content", "expected"),
    [
        ("4711", "4711" * 3, "………"),
        ("hunter2", "a hunter2", "a […]"),
        ("]abcdefghij", "]abcdefghij" * 2, "……"),
    ],
)
def test_marker_is_no_longer_than_string_and_creates_no_new_occurrence(store, text, content, expected):
    import_note(store, content, metadata={"pin": 4711})
    store.redact(text)
    entry = store.get("note")
    assert (entry.content, entry.metadata) == (expected, {"pin": "…" if text == "4711" else 4711})


@pytest.mark.parametrize(
    "text",
    ["zqx", " zq x \n", 471147, "zqx\ud800zqx", "zqx" * limits.MAX_CONTENT_BYTES],
    ids=["short", "whitespace", "number", "surrogate", "long"],
)
def test_invalid_string_is_rejected_without_being_echoed(profile, text):
    with assert_error(message_contains="text must be") as raised:
        profile.store.redact(text)
    assert str(text)[:3] not in raised.value.to_json()


def test_redact_works_over_http(profile, project_client):
    secret = f"key-{project_client.name[::-1]}"
    project_client.import_entries(note=f"The key is {secret}.")
    with Rickhouse.connect(profile.url, profile.token) as remote:
        remote.connection.restrict_scope(Scope(projects=[project_client.name]))
        assert remote.redact(secret).entry_ids == [project_client.get_id("note")]
    assert project_client.store.get(project_client.get_id("note")).content == "The key is [redacted]."


def test_redact_command_requires_confirmation_and_reports_source_file(home, local, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "db.md").write_text(NOTE)
    (notes / f"{SECRET}.md").write_text("Jazz in June.")
    run_cli(home, "import", notes)

    unconfirmed_result = subprocess.run(
        [RICKHOUSE, "redact"],
        input=f"{SECRET}\n",
        capture_output=True,
        text=True,
        env=build_environment(home),
        start_new_session=True,
    )
    assert (
        unconfirmed_result.returncode,
        "--yes" in unconfirmed_result.stderr,
        "Found in" in unconfirmed_result.stdout,
    ) == (1, True, True)
    result = run_cli(home, "redact", "--yes", stdin=f"{SECRET}\n")

    assert "db.md had the string" in result.stderr
    assert "the path of its source" in result.stderr
    assert SECRET.lower() not in (result.stdout + result.stderr).lower()
    run_cli(home, "import", notes)
    assert not any(SECRET in line["content"] for line in local.export())


@pytest.mark.parametrize(("response", "status"), [(b"y\n", 0), (b"\n", 130)])
def test_redact_command_reads_confirmation_from_terminal(home, local, response, status):
    import_note(local, NOTE)
    controller, terminal = pty.openpty()
    os.write(controller, response)
    # The first terminal that a session leader opens becomes its controlling terminal.
    command = ["sh", "-c", 'exec 3<>"$1" "$0" redact', RICKHOUSE, os.ttyname(terminal)]
    result = subprocess.run(
        command, input=SECRET.encode(), env=build_environment(home), start_new_session=True
    )
    os.close(terminal)
    os.close(controller)
    assert (result.returncode, SECRET in local.get("note").content) == (status, status != 0)
