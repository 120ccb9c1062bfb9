"""Sentence-level conflict detection, review decisions and undo."""

import pytest

from rickhouse.domain.errors import ConflictError, NotFoundError
from rickhouse.operations.dedup import judge_runner
from tests.support.profiles import ProjectClient, assert_error, open_store

RETENTION_30 = "Nightly database backups are kept for 30 days."
RETENTION_90 = "We now retain the nightly database backups for 90 days."
MANUAL = f"""# Ferry office manual

## Uniforms
Deck crew collect their uniforms from the harbour store. Wet weather gear is signed out for a season.

## Database
The ledger runs on one primary. {RETENTION_30}

## Visitors
Visitors sign in at the gate and wear a badge. Nobody boards a vessel in the yard without an escort.
"""


def build_timeout_sentence(seconds):
    return f"The request timeout is {seconds} seconds."


def get_only_pair(project_client):
    """Return the project's review candidate, and fail unless there is exactly one."""
    [pair] = project_client.list_candidates().values()
    return pair


def resolve_pair(project_client, pair, decision, **arguments):
    """Apply `decision` to `pair`, conditional on the entry versions that `pair` reports."""
    versions = {f"{side}_version": pair[f"{side}_entry"]["version"] for side in ("from", "to")}
    return project_client.store.relations(
        "resolve_candidate", relation_id=pair["id"], decision=decision, **versions, **arguments
    )


def list_active_contents(project_client):
    return sorted(
        entry.content
        for entry in project_client.store.list(project=project_client.name, output_mode="full").entries
    )


def test_conflict_check_quotes_only_conflicting_sentence(project_client):
    project_client.import_entries(manual=MANUAL, other="Jazz in June.")
    [candidate] = project_client.find_similar(RETENTION_90, conflict_check=True)["conflict_candidates"]
    assert candidate["evidence"]["stored"] == {
        "sentence": RETENTION_30,
        "heading": "Database",
        "lines": [7, 7],
    }
    assert (candidate["evidence"]["new"]["sentence"], "already_held" in candidate) == (RETENTION_90, False)
    assert RETENTION_30 in candidate["conflict_prompt"]
    assert "Visitors" not in candidate["conflict_prompt"]
    assert project_client.find_similar(RETENTION_30, conflict_check=True)["conflict_candidates"][0][
        "already_held"
    ]
    assert project_client.store_entry(RETENTION_90)["conflicts"][0]["evidence"] == candidate["evidence"]


def test_stale_sentence_is_edited_without_archiving_note(project_client):
    project_client.import_entries(manual=MANUAL)
    project_client.store_entry(RETENTION_90)
    pair = get_only_pair(project_client)
    assert (pair["kind"], pair["suggested_action"]) == ("conflict", "edit")
    assert pair["to_entry"]["evidence"]["sentence"] == RETENTION_30
    with assert_error(message_contains="`edit`"):
        resolve_pair(project_client, pair, "supersedes")
    manual_id = project_client.get_id("manual")
    assert resolve_pair(project_client, pair, "accept").edited_entry_id == manual_id
    assert list_active_contents(project_client) == [MANUAL.replace(RETENTION_30, RETENTION_90), RETENTION_90]
    assert project_client.list_candidates() == {}

    content = project_client.store.get(manual_id).content
    project_client.update_entry("manual", content=content.replace("a badge", "a hat"))
    project_client.store.relations("undo", relation_id=pair["id"])
    assert project_client.store.get(manual_id).content == MANUAL.replace("a badge", "a hat")
    assert get_only_pair(project_client)["id"] == pair["id"]


def test_conflict_between_long_notes_is_detected_after_edit(project_client):
    project_client.import_entries(
        manual=MANUAL, plan="# Summer plan\n\nTwo more sailings leave each evening. The kiosk opens at dawn."
    )
    assert project_client.list_candidates() == {}
    content = project_client.store.get(project_client.get_id("plan")).content
    project_client.update_entry("plan", content=f"{content}\n\n{RETENTION_90}")
    assert get_only_pair(project_client)["newer_id"] == project_client.get_id("plan")
    project_client.update_entry("manual", content=MANUAL.replace(RETENTION_30, ""))
    assert project_client.list_candidates() == {}


def test_newer_id_follows_last_content_change(project_client):
    first_id, second_id = (
        project_client.store_entry(build_timeout_sentence(seconds))["entry_id"] for seconds in (30, 60)
    )
    project_client.store.update(first_id, tags=["touched"])
    assert get_only_pair(project_client)["newer_id"] == second_id
    project_client.store.update(first_id, content=build_timeout_sentence(90))
    assert (
        resolve_pair(project_client, get_only_pair(project_client), "accept").archived_entry_id == second_id
    )


def test_undated_pair_has_no_suggestion_and_requires_keep(project_client):
    project_client.import_entries(a=build_timeout_sentence(60), b=build_timeout_sentence(30))
    pair = get_only_pair(project_client)
    assert (pair["newer_id"], pair["suggested_action"]) == (None, None)
    for decision in ("accept", "supersedes"):
        with assert_error(message_contains="not known which is newer"):
            resolve_pair(project_client, pair, decision)
    resolve_pair(project_client, pair, "supersedes", keep=project_client.get_id("a"))
    assert list_active_contents(project_client) == [build_timeout_sentence(60)]
    assert project_client.get_links("a") == {("a", "b", "supersedes")}


@pytest.mark.parametrize("change", [{"tags": ["edited"]}, {"status": "archived"}])
def test_decision_on_modified_entry_is_rejected(project_client, change):
    first_id, _ = (
        project_client.store_entry(build_timeout_sentence(seconds))["entry_id"] for seconds in (30, 60)
    )
    pair = get_only_pair(project_client)
    project_client.store.update(first_id, **change)
    with pytest.raises((ConflictError, NotFoundError)):
        resolve_pair(project_client, pair, "supersedes", keep=first_id)
    assert build_timeout_sentence(60) in list_active_contents(project_client)


def test_accepting_all_candidates_leaves_only_newest_value(project_client):
    for seconds in (10, 20, 30, 40, 50):
        for author in ("a", "b") if seconds < 30 else ("a",):
            project_client.store_entry(build_timeout_sentence(seconds), author=author)
    while pairs := project_client.list_candidates():
        resolve_pair(project_client, next(iter(pairs.values())), "accept")
    assert list_active_contents(project_client) == [build_timeout_sentence(50)]


@pytest.mark.parametrize("decision", ["supersedes", "duplicate", "related", "reject"])
def test_every_decision_is_listed_and_can_be_undone(project_client, decision):
    ids = [project_client.store_entry(build_timeout_sentence(seconds))["entry_id"] for seconds in (30, 60)]
    pair, original_contents = get_only_pair(project_client), list_active_contents(project_client)
    resolve_pair(project_client, pair, decision)
    [decided_pair] = project_client.store.relations("list_decisions", project=project_client.name).candidates
    assert (decided_pair.id, decided_pair.decision, bool(decided_pair.decided_by)) == (
        pair["id"],
        decision,
        True,
    )
    assert project_client.list_candidates() == {}
    project_client.store.relations("undo", relation_id=pair["id"])
    assert (list_active_contents(project_client), get_only_pair(project_client)["id"]) == (
        original_contents,
        pair["id"],
    )
    assert (
        project_client.store.relations("get", entry_id=ids[1]).count
        == project_client.store.relations("list_decisions", project=project_client.name).count
        == 0
    )


def test_long_notes_are_duplicates_only_if_most_text_is_shared(project_client):
    project_client.import_entries(
        manual=MANUAL, copy=f"{MANUAL}\nAsk at the gate.", part=MANUAL[: MANUAL.index("## Database")]
    )
    assert {endpoints: pair["kind"] for endpoints, pair in project_client.list_candidates().items()} == {
        ("copy", "manual"): "duplicate"
    }
    reply = project_client.store.relations("list_candidates", project=project_client.name, kind="conflict")
    assert reply.total_count == 0


@pytest.mark.parametrize("is_imported_separately", [False, True])
def test_templated_entries_create_no_candidates(project_client, is_imported_separately):
    alerts = {
        f"n{n}": f"Disk usage on host {['alder', 'birch', 'cedar'][n % 3]} reached {60 + n} percent."
        for n in range(14)
    }
    for batch in [{name: text} for name, text in alerts.items()] if is_imported_separately else [alerts]:
        project_client.import_entries(**batch)
        project_client.store.settle()
    assert project_client.list_candidates() == {}


def test_candidates_are_paginated_by_descending_score(project_client):
    project_client.import_entries(
        manual=MANUAL, a=build_timeout_sentence(30), b=build_timeout_sentence(60), c=RETENTION_90
    )
    ids = [pair["id"] for pair in project_client.list_candidates().values()]
    pages = [
        project_client.store.relations("list_candidates", project=project_client.name, limit=1, offset=offset)
        for offset in (0, 1)
    ]
    assert [(page.candidates[0].id, page.total_count) for page in pages] == [(id_, 2) for id_ in ids]
    assert pages[0].candidates[0].suggestion_score >= pages[1].candidates[0].suggestion_score


NLI_ONLY_CONFLICT = {"a": "Deploys are forbidden on Fridays.", "b": "Anyone may deploy on Fridays."}


@pytest.mark.parametrize("judge", ["off", "no such model"])
def test_rule_checks_run_without_nli_model_and_status_reports_it(profile, judge):
    environment = profile.create_environment()
    with open_store(environment, judge=judge) as store:
        project_client = ProjectClient(store)
        project_client.import_entries(
            **NLI_ONLY_CONFLICT, old=build_timeout_sentence(30), new=build_timeout_sentence(60)
        )
        assert list(project_client.list_candidates()) == [("new", "old")]
        judge_status = store.status().judge
        assert (judge_status.waiting, judge_status.model, bool(judge_status.problem)) == (
            (0, None, False) if judge == "off" else (0, judge, True)
        )
    with open_store(environment) as project_client.store:
        project_client.call = project_client.store.call
        assert (("b", "a") in project_client.list_candidates()) == (judge != "off")


def test_judge_task_resumes_within_long_entry(profile):
    with profile.open_temporary_store(judge_in_background=False) as store:
        project_client = ProjectClient(store)
        filler = "\n\n".join(f"Berth {chr(0x100 + n)} lies by the north wall." for n in range(70))
        project_client.import_entries(
            short=build_timeout_sentence(60), long=f"{filler}\n\n{build_timeout_sentence(30)}"
        )
        store.settle(judge=False)
        context, continue_flags = store.connection.context, iter([True] * 2)
        task_queue, short_id = context.backend.task_queue, project_client.get_id("short")
        task_queue.remove([task for task in task_queue.peek_tasks(9) if task.entry_id == short_id])
        judge_runner.process_tasks(context, lambda: next(continue_flags, False))
        [task] = task_queue.peek_tasks(9)
        assert (task.done, store.status().judge.waiting) == (32, 1)
        assert (len(project_client.list_candidates()), store.status().judge.waiting) == (1, 0)


def build_manual(sentence):
    """Return `MANUAL` with `sentence` substituted for its backup retention sentence."""
    return MANUAL.replace(RETENTION_30, sentence)


def test_review_edit_does_not_change_sentence_recency(project_client):
    ids = [
        project_client.store_entry(text)["entry_id"]
        for text in (build_manual(build_timeout_sentence(30)), build_timeout_sentence(60))
    ]
    resolve_pair(project_client, pair := get_only_pair(project_client), "accept")
    project_client.store.relations("undo", relation_id=pair["id"])
    assert get_only_pair(project_client)["newer_id"] == ids[1]
    project_client.store_entry(build_timeout_sentence(90))
    candidates = project_client.list_candidates().values()
    resolve_pair(
        project_client, next(candidate for candidate in candidates if candidate["id"] == pair["id"]), "accept"
    )
    while pairs := project_client.list_candidates():
        resolve_pair(project_client, next(iter(pairs.values())), "accept")
    assert list_active_contents(project_client) == [
        build_manual(build_timeout_sentence(90)),
        build_timeout_sentence(90),
    ]


def test_restated_fact_counts_as_newer(project_client):
    first_id, *_ = (
        project_client.store_entry(build_timeout_sentence(seconds), author=f"author {index}")["entry_id"]
        for index, seconds in enumerate((30, 60, 30))
    )
    assert get_only_pair(project_client)["newer_id"] == first_id


STAGING_AND_PRODUCTION_NOTE = f"# Backups\n\n## Staging\n{RETENTION_30}\n\n## Production\n{RETENTION_30}"
PRODUCTION_NOTE = f"# Production\n\n{RETENTION_30.replace('30', '90')}"


def test_edit_changes_only_displayed_section(project_client):
    project_client.store_entry(STAGING_AND_PRODUCTION_NOTE)
    project_client.store_entry(PRODUCTION_NOTE)
    assert get_only_pair(project_client)["to_entry"]["evidence"]["heading"] == "Production"
    resolve_pair(project_client, get_only_pair(project_client), "accept")
    assert "90".join(STAGING_AND_PRODUCTION_NOTE.rsplit("30", 1)) in list_active_contents(project_client)


def test_matching_section_is_displayed_when_long_note_is_processed_last(project_client):
    project_client.store_entry(PRODUCTION_NOTE)
    project_client.store.settle()
    project_client.store_entry(STAGING_AND_PRODUCTION_NOTE)
    assert get_only_pair(project_client)["from_entry"]["evidence"]["heading"] == "Production"


@pytest.mark.parametrize("decision", ["reject", "related", "duplicate", "accept"])
def test_decision_does_not_suppress_later_conflict(project_client, decision):
    manual_id, fact_id = (
        project_client.store_entry(text)["entry_id"]
        for text in (build_manual(build_timeout_sentence(30)), build_timeout_sentence(60))
    )
    resolve_pair(project_client, get_only_pair(project_client), decision)
    assert not project_client.list_candidates()
    changed_id, text = (
        (manual_id, build_manual(build_timeout_sentence(30)))
        if decision == "accept"
        else (fact_id, build_timeout_sentence(90))
    )
    project_client.store.update(changed_id, content=text)
    assert get_only_pair(project_client)["newer_id"] == changed_id


def test_restored_superseded_entry_creates_new_candidate(project_client):
    old_id, _ = (
        project_client.store_entry(build_timeout_sentence(seconds))["entry_id"] for seconds in (30, 60)
    )
    resolve_pair(project_client, get_only_pair(project_client), "accept")
    project_client.store.update(old_id, status="active")
    assert get_only_pair(project_client)["kind"] == "conflict"


def test_undo_keeps_decision_on_adjacent_sentence(project_client):
    project_client.store_entry(
        build_manual(f"{build_timeout_sentence(30)} Invoices are paid within 14 days.")
    )
    project_client.store_entry(build_timeout_sentence(60))
    resolve_pair(project_client, first_pair := get_only_pair(project_client), "accept")
    project_client.store_entry("Invoices are paid within 45 days.")
    resolve_pair(project_client, get_only_pair(project_client), "accept")
    project_client.store.relations("undo", relation_id=first_pair["id"])
    assert build_manual(
        f"{build_timeout_sentence(30)} Invoices are paid within 45 days."
    ) in list_active_contents(project_client)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Alert when free disk is < 10%.", "Alert when free disk is > 10%."),
        ("Max upload: 10 MB", "Max upload: 50 MB"),
    ],
)
def test_changed_bound_or_setting_is_conflict(project_client, old, new):
    project_client.store_entry(build_manual(old))
    project_client.store_entry(new)
    assert get_only_pair(project_client)["kind"] == "conflict"
