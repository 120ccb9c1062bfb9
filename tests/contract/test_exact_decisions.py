"""Decisions, undo and corrections change only the displayed text, and never widen read access to it."""

import pytest

from tests.contract.test_review import (
    MANUAL,
    build_manual,
    build_timeout_sentence,
    get_only_pair,
    list_active_contents,
    resolve_pair,
)
from tests.contract.test_transfer import export_lines, import_lines
from tests.support.profiles import ProjectClient, assert_error, create_scoped_client

RUNBOOK = "# Restart\n\n1. Drain the node.\n2. Stop the service.\n3. Wait 30 seconds.\n4. Start the service."


@pytest.fixture
def isolated_client(profile):
    """A project in a new store, for tests that write entries with no project or export the whole store."""
    with profile.open_temporary_store() as store:
        yield ProjectClient(store)


def store_texts(project_client, *texts):
    return [project_client.store_entry(text)["entry_id"] for text in texts]


def undo_decision(project_client, pair, **arguments):
    return project_client.store.relations("undo", relation_id=pair["id"], **arguments)


@pytest.mark.parametrize("heading", ["Limits", "Quotas"])
def test_edit_rewrites_one_occurrence_and_queues_next(project_client, heading):
    template = f"## Dover\n### Limits\n{{}}\n\n## Calais\n### {heading}\n{{}}"
    entry_id, _ = store_texts(
        project_client,
        template.format(build_timeout_sentence(30), build_timeout_sentence(30)),
        build_timeout_sentence(60),
    )
    for expected_count in (1, 2):
        pair = next(iter(project_client.list_candidates().values()))
        resolve_pair(project_client, pair, "accept")
        content = project_client.store.get(entry_id).content
        assert content.count(pair["to_entry"]["rewording"]) == expected_count
    assert project_client.store.get(entry_id).content == template.format(*[build_timeout_sentence(60)] * 2)
    assert project_client.list_candidates() == {}


@pytest.mark.parametrize(
    "text", [build_timeout_sentence(30), build_manual(build_timeout_sentence(30))], ids=["supersedes", "edit"]
)
def test_exact_copy_is_unchanged_and_queued_next(project_client, text):
    _, copy_id = (project_client.store_entry(text, author=author)["entry_id"] for author in "ab")
    project_client.store_entry(build_timeout_sentence(60))
    resolve_pair(project_client, get_only_pair(project_client), "accept")
    assert project_client.store.get(copy_id).version == 1
    assert any(
        pair["to_id"] == copy_id and pair["kind"] == "conflict"
        for pair in project_client.list_candidates().values()
    )


@pytest.mark.parametrize("exception", [", except for uploads.", ". Uploads are exempt."])
def test_entry_with_exception_clause_is_never_archived(project_client, exception):
    rule = "The request timeout for all calls to the booking service is {} seconds"
    entry_id, _ = store_texts(project_client, rule.format(30) + exception, rule.format(60) + ".")
    with assert_error(message_contains="does not cover"):
        resolve_pair(project_client, get_only_pair(project_client), "supersedes")
    resolve_pair(project_client, get_only_pair(project_client), "accept")
    assert project_client.store.get(entry_id).content == rule.format(60) + exception


def test_only_covered_duplicate_can_be_archived(project_client):
    project_client.import_entries(short=MANUAL, long=f"{MANUAL}\nAsk at the gate.")
    with assert_error(message_contains="does not cover"):
        resolve_pair(
            project_client, get_only_pair(project_client), "supersedes", keep=project_client.get_id("short")
        )
    reply = resolve_pair(
        project_client, get_only_pair(project_client), "supersedes", keep=project_client.get_id("long")
    )
    assert reply.archived_entry_id == project_client.get_id("short")


@pytest.mark.parametrize(
    "text", [build_timeout_sentence(30), build_manual(build_timeout_sentence(30))], ids=["supersedes", "edit"]
)
def test_project_text_is_not_suggested_for_team_wide_entry(isolated_client, text):
    entry_id = isolated_client.store_entry(text, project=None)["entry_id"]
    isolated_client.store_entry(build_timeout_sentence(60))
    pair = get_only_pair(isolated_client)
    assert (pair["suggested_action"], pair["to_entry"].get("rewording")) == (None, None)
    with assert_error(message_contains="nothing is suggested"):
        resolve_pair(isolated_client, pair, "accept")
    with assert_error(message_contains="text is required"):
        resolve_pair(isolated_client, pair, "edit")
    resolve_pair(isolated_client, pair, "edit", text="Ask the owner.")
    assert isolated_client.store.get(entry_id).content == text.replace(
        build_timeout_sentence(30), "Ask the owner."
    )


def test_team_wide_text_is_suggested_for_project_entry(isolated_client):
    isolated_client.store_entry(build_manual(build_timeout_sentence(30)))
    isolated_client.store_entry(build_timeout_sentence(60), project=None)
    assert get_only_pair(isolated_client)["suggested_action"] == "edit"


def test_undo_returns_decision_and_rejects_stale_decided_at(project_client):
    store_texts(project_client, build_timeout_sentence(30), build_timeout_sentence(60))
    first_decided_at = resolve_pair(
        project_client, pair := get_only_pair(project_client), "related"
    ).decided_at
    reply = undo_decision(project_client, pair, decided_at=first_decided_at.isoformat())
    assert (reply.decision, reply.decided_at, bool(reply.decided_by)) == ("related", first_decided_at, True)
    resolve_pair(project_client, get_only_pair(project_client), "supersedes")
    with assert_error("CONFLICT", message_contains="decided_at"):
        undo_decision(project_client, pair, decided_at=first_decided_at.isoformat())
    assert list_active_contents(project_client) == [build_timeout_sentence(60)]


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("decision", "is_linked"), [("related", False), ("related", True), ("duplicate", False)]
)
def test_undo_keeps_relation_that_has_another_origin(project_client, decision, is_linked, step):
    project_client.import_entries(
        a=build_manual(f"{build_timeout_sentence(30)} Invoices are paid within 14 days."),
        b=f"{build_timeout_sentence(60)} Invoices are paid within 45 days.",
    )
    project_client.store.settle()
    reply = project_client.call("relations", action="list_candidates", project=project_client.name)
    first, second = reply["candidates"][::step]
    if is_linked:
        project_client.add_relation("b", "a")
    for pair in (first, second):
        resolve_pair(project_client, pair, decision)
    undo_decision(project_client, first)
    assert project_client.get_links("a") == {("b", "a", decision)}
    undo_decision(project_client, second)
    assert project_client.get_links("a") == ({("b", "a", decision)} if is_linked else set())
    assert project_client.store.relations("list_candidates", project=project_client.name).count == 2


@pytest.mark.parametrize("decision", ["supersedes", "edit", "related", "duplicate", "reject"])
def test_import_applies_later_of_decision_and_undo(isolated_client, local, decision):
    entry_id, _ = store_texts(isolated_client, build_timeout_sentence(30), build_timeout_sentence(60))

    def get_state(store):
        store.settle()
        counts = [store.relations(action).count for action in ("list_candidates", "list_decisions")]
        entry = store.get(entry_id, include_archived=True)
        return counts, store.relations("get", entry_id=entry_id).count, entry.content, entry.status

    pending_state = get_state(isolated_client.store)
    resolve_pair(isolated_client, pair := get_only_pair(isolated_client), decision)
    decided_state = get_state(isolated_client.store)
    import_lines(local, decided_lines := export_lines(isolated_client.store))
    local.relations("undo", relation_id=pair["id"])
    import_lines(local, decided_lines)
    import_lines(isolated_client.store, undone_lines := export_lines(local))
    assert get_state(local) == get_state(isolated_client.store) == pending_state

    resolve_pair(isolated_client, get_only_pair(isolated_client), decision)
    import_lines(isolated_client.store, undone_lines)
    import_lines(local, export_lines(isolated_client.store))
    assert get_state(local) == get_state(isolated_client.store) == decided_state


def test_decision_from_another_project_is_hidden(local):
    project_client = ProjectClient(local)
    entry_ids = store_texts(
        project_client, build_manual(build_timeout_sentence(30)), build_timeout_sentence(60)
    )
    resolve_pair(project_client, pair := get_only_pair(project_client), "accept")
    assert create_scoped_client(local, project_client.name).relations("list_decisions").count == 1
    for entry_id in entry_ids:
        local.update(entry_id, project="web")
    web_client = create_scoped_client(local, "web")
    assert web_client.relations("list_decisions").total_count == 0
    for arguments in ({"action": "undo"}, {"action": "resolve_candidate", "decision": "accept"}):
        with assert_error("NOT_FOUND"):
            web_client.call("relations", relation_id=pair["id"], **arguments)


def test_proposal_from_another_project_requires_explicit_decision(local):
    def import_row(content):
        local.import_batch(entries=[{"id": "a", "content": content, "project": "hr"}], source="rows.csv")

    import_row("Kites fly.")
    local.update("a", content="Kites soar.")
    import_row("Kites drift.")
    local.update("a", project="web")
    local.settle()
    [pair] = local.relations("list_candidates").candidates
    assert (pair.suggested_action, [change.after for change in pair.differences]) == (None, ["drift"])
    with assert_error(message_contains="another project"):
        local.relations("resolve_candidate", relation_id=pair.id, decision="accept")
    local.relations("resolve_candidate", relation_id=pair.id, decision="supersedes")
    assert local.get("a").content == "Kites drift."
    local.relations("undo", relation_id=pair.id)
    assert (local.get("a").content, local.get("a").project) == ("Kites soar.", "web")


def test_much_shorter_correction_requires_replace_all(project_client):
    project_client.import_entries(runbook=RUNBOOK)
    with assert_error(message_contains="`update` with `lines`"):
        project_client.store.correct(project_client.get_id("runbook"), "Wait 60 seconds.")
    assert list_active_contents(project_client) == [RUNBOOK]
    project_client.store.correct(project_client.get_id("runbook"), "Wait 60 seconds.", replace_all=True)
    assert list_active_contents(project_client) == ["Wait 60 seconds."]


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        (f"{build_timeout_sentence(30)} It applies to every call.", "No timeout."),
        (RUNBOOK, "Run the restart script, which drains the node and waits for a minute."),
    ],
)
def test_ordinary_correction_does_not_require_replace_all(project_client, old_text, new_text):
    project_client.import_entries(
        a={"content": old_text, "metadata": {"source_missing": True, "owner": "ops"}}
    )
    reply = project_client.store.correct(project_client.get_id("a"), new_text)
    correction = project_client.store.get(reply.correction_entry_id)
    assert (correction.content, correction.metadata) == (new_text, {"owner": "ops"})
