"""A caller's verdicts (`llm_responses`) queue and withdraw conflicts."""

import logging

import pytest

from rickhouse.domain import limits
from rickhouse.importing.loader import Loader
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import SourceRecord
from rickhouse.operations.dedup import review_queue
from rickhouse.text.sentences import split_sentences
from tests.support.oauth import create_oauth_client
from tests.support.profiles import assert_error, create_scoped_client, open_store
from tests.support.raw_storage import find_traces

FACT = "The session cache expires entries after 30 seconds."
CHANGED = "The session cache expires entries after 60 seconds."
# Without the NLI model, the judge does not queue this with `FACT`.
REWORDED = "Nothing in the session cache ever expires, because we evict by hand."
REASONING = "One cache, two zqxLifetimes."
SETTINGS = {"judge": "off", "judge_in_background": False}


@pytest.fixture
def store(environment):
    with open_store(environment, **SETTINGS) as store:
        yield store


def import_pair(store, old=FACT, new=CHANGED, *, projects=("web", "web")):
    store.import_batch(
        entries=[
            {"id": "old", "content": old, "project": projects[0], "created_at": "2026-01-01"},
            {"id": "new", "content": new, "project": projects[1], "created_at": "2026-02-01"},
        ]
    )


def send_verdict(store, is_conflict, *, source_entry_id="new", content=None, **response):
    """Send one verdict, on the entry `old` by default, and return the reply."""
    response = {"entry_id": "old", "is_conflict": is_conflict, "reasoning": REASONING} | response
    arguments = {"source_entry_id": source_entry_id, "content": content, "conflict_check": True}
    return store.call("find_similar", **arguments, llm_responses=[response])


def get_outcome(reply):
    [verdict] = reply["verdicts"]
    return verdict["outcome"]


def assert_not_recorded(reply, reason):
    assert get_outcome(reply) == "not_recorded"
    assert reason in reply["verdicts"][0]["reason"]


def list_pairs(store, action="list_candidates"):
    store.settle()
    return store.relations(action).candidates


def assert_no_verdicts(store):
    assert not any(pair.verdict for pair in list_pairs(store) + list_pairs(store, "list_decisions"))


def fill_arguments(reply, is_conflict):
    arguments = reply["verdict_arguments"]
    verdict = {"is_conflict": is_conflict, "reasoning": REASONING}
    return arguments | {"llm_responses": [response | verdict for response in arguments["llm_responses"]]}


def store_entry(store, content):
    return store.call("store", content=content, entry_type="inbox", author="tests", project="web")


def get_sentence_pair(new, old):
    return ":".join(split_sentences(text)[0].key for text in (new, old))


@pytest.mark.parametrize("is_conflict", [True, False])
def test_store_reply_has_arguments_that_record_verdict(project_client, is_conflict):
    project_client.import_entries(fact=FACT)
    reply = project_client.store_entry(CHANGED)
    assert "verdict_arguments" in reply["conflict_message"]
    assert "distillery_find_similar" in reply["conflict_message"]
    with assert_error(message_contains="is_conflict"):
        project_client.call("find_similar", **reply["verdict_arguments"])

    verdicts = project_client.call("find_similar", **fill_arguments(reply, is_conflict))["verdicts"]

    [verdict] = [verdict for verdict in verdicts if verdict["entry_id"] == project_client.get_id("fact")]
    assert verdict["outcome"] == ("queued" if is_conflict else "withdrawn")
    project_client.store.settle()
    pending, decided = (
        {
            pair.id: pair.reasoning
            for pair in project_client.store.relations(action, entry_id=verdict["entry_id"]).candidates
        }
        for action in ("list_candidates", "list_decisions")
    )
    expected = {verdict["relation_id"]: REASONING}
    assert (pending, decided) == ((expected, {}) if is_conflict else ({}, expected))


def test_every_conflict_of_store_is_recorded_with_its_sentences(store):
    contents = [f"Otters swim. {FACT.replace('30', str(seconds))} Kites fly." for seconds in (10, 20, 30, 40)]
    store.import_batch(entries=[{"content": content, "project": "web"} for content in contents])
    # `conflict_check` refuses a text with this many sentences.
    reply = store_entry(store, " ".join([CHANGED, *(f"Cache shard {n} is up." for n in range(300))]))
    assert len(reply["conflicts"]) == len(contents)
    verdicts = store.call("find_similar", **fill_arguments(reply, True))["verdicts"]
    pairs = {pair.id: pair for pair in store.relations("list_candidates").candidates}
    for conflict, verdict in zip(reply["conflicts"], verdicts, strict=True):
        pair = pairs[verdict["relation_id"]]
        assert pair.from_entry.evidence.sentence == conflict["evidence"]["new"]["sentence"]
        assert pair.to_entry.evidence.sentence == conflict["evidence"]["stored"]["sentence"]


def test_identical_sentence_needs_no_verdict(store):
    store.import_batch(entries=[{"id": "old", "content": f"{FACT} Otters swim."}])
    reply = store_entry(store, FACT)
    assert [conflict["already_held"] for conflict in reply["conflicts"]] == [True]
    assert "verdict_arguments" not in reply
    assert_not_recorded(send_verdict(store, True, source_entry_id=reply["entry_id"]), "identical")


def test_confirmation_queues_conflict_that_judge_misses(store, caplog):
    import_pair(store, new=REWORDED)
    assert list_pairs(store) == []
    with caplog.at_level(logging.DEBUG, "rickhouse"):
        reply = send_verdict(store, True)
    assert [item["conflict_reasoning"] for item in reply["conflict_evaluation"]["conflicts"]] == [REASONING]
    [pair] = list_pairs(store)
    assert (pair.kind, pair.verdict, pair.reasoning) == ("conflict", "confirmed", REASONING)
    assert reply["verdicts"] == [{"entry_id": "old", "outcome": "queued", "relation_id": pair.id}]
    assert REASONING not in caplog.text


@pytest.mark.parametrize("is_conflict", [True, False])
@pytest.mark.parametrize("judge_first", [True, False])
def test_verdict_is_idempotent_and_independent_of_judge_order(store, is_conflict, judge_first):
    import_pair(store)
    if judge_first:
        assert len(list_pairs(store)) == 1
    reply = send_verdict(store, is_conflict)
    pending, decided = list_pairs(store), list_pairs(store, "list_decisions")
    assert (len(pending), len(decided)) == ((1, 0) if is_conflict else (0, 1))
    export = list(store.export())
    assert send_verdict(store, is_conflict)["verdicts"] == reply["verdicts"]
    assert list(store.export()) == export


def test_denial_holds_against_concurrent_judge(store, monkeypatch):
    import_pair(store, new=REWORDED)
    store.settle()
    context, entries = store.connection.context, (store.get("new"), store.get("old"))
    pair = review_queue.ReviewPair(*entries, 0.9, tuple(get_sentence_pair(REWORDED, FACT).split(":")))
    state_before_denial = review_queue.load_pair_state(context, pair)
    send_verdict(store, False)
    monkeypatch.setattr(review_queue, "load_pair_state", lambda *_: state_before_denial)
    review_queue.enqueue_pair(context, pair)
    assert list_pairs(store) == []


def test_undo_of_denial_restores_confirmation(store):
    import_pair(store)
    send_verdict(store, True, reasoning="They differ.")
    send_verdict(create_scoped_client(store, "web", role="write"), False)
    [denial] = list_pairs(store, "list_decisions")
    assert (denial.decision, denial.decided_by) == ("reject", "bot")
    assert (denial.verdict, denial.reasoning) == ("denied", REASONING)
    assert_not_recorded(send_verdict(store, True), "already decided")

    store.relations("undo", relation_id=denial.id)

    assert_not_recorded(send_verdict(store, False), "reopened")
    assert [(pair.verdict, pair.reasoning) for pair in list_pairs(store)] == [("confirmed", "They differ.")]


@pytest.mark.parametrize("decision", ["reject", "related", "duplicate"])
def test_verdict_does_not_override_decision(store, decision):
    import_pair(store)
    [pair] = list_pairs(store)
    store.relations("resolve_candidate", relation_id=pair.id, decision=decision)
    export = list(store.export())
    for is_conflict in (True, False):
        assert_not_recorded(send_verdict(store, is_conflict), "already decided")
    assert list(store.export()) == export


def test_verdict_does_not_override_link(store):
    import_pair(store)
    store.relations("add", from_id="new", to_id="old", relation_type="supersedes")
    assert_not_recorded(send_verdict(store, True), "linked")


@pytest.mark.parametrize("entry_id", ["old", "new"])
def test_changed_sentence_is_queued_after_denial(store, entry_id):
    import_pair(store)
    send_verdict(store, False)
    assert list_pairs(store) == []
    store.update(entry_id, content=FACT.replace("30", "90"))
    assert [(pair.kind, pair.verdict) for pair in list_pairs(store)] == [("conflict", None)]


def test_denial_does_not_apply_to_other_sentences(store):
    import_pair(store, old="Otters swim.")
    reply = send_verdict(store, False, sentence_pair=get_sentence_pair(CHANGED, "Otters swim."))
    assert get_outcome(reply) == "withdrawn"
    store.update("old", content=f"Otters swim. {FACT}")
    assert [pair.to_entry.evidence.sentence for pair in list_pairs(store)] == [FACT]


@pytest.mark.parametrize("judge_first", [True, False])
def test_denial_keeps_duplicate_candidate(store, judge_first):
    import_pair(store, new="After 30 seconds, the session cache expires entries.")
    if judge_first:
        store.settle()
    assert get_outcome(send_verdict(store, False)) == "withdrawn"
    assert [pair.kind for pair in list_pairs(store)] == ["duplicate"]


def test_confirmed_pair_is_deleted_only_with_its_sentence(store):
    import_pair(store)
    send_verdict(store, True)
    instances = [{"content": FACT.replace("30", str(100 + n)), "project": "web"} for n in range(10)]
    store.import_batch(entries=instances)
    assert [pair.reasoning for pair in list_pairs(store) if pair.verdict] == [REASONING]
    store.update("old", content="Otters swim.")
    assert_no_verdicts(store)


def test_call_that_cannot_record_is_still_evaluated(store):
    import_pair(store, new=REWORDED)
    reader = create_scoped_client(store, "web", role="read")
    for reply, reason in (
        (send_verdict(reader, True), "write role"),
        (send_verdict(store, True, source_entry_id=None, content=REWORDED), "requires source_entry_id"),
        (send_verdict(store, True, content=CHANGED), "not in source_entry_id"),
    ):
        assert reply["conflict_evaluation"]["has_conflicts"]
        assert_not_recorded(reply, reason)
    assert list_pairs(store) == []


def test_content_selects_sentence_of_source_entry(store):
    import_pair(store, new=f"Otters swim. {REWORDED}")
    assert get_outcome(send_verdict(store, True, content=REWORDED)) == "queued"
    assert [pair.from_entry.evidence.sentence for pair in list_pairs(store)] == [REWORDED]


@pytest.mark.parametrize("entry_id", ["old", "new"])
def test_verdict_on_edited_sentence_is_not_recorded(store, entry_id):
    import_pair(store)
    [candidate] = store.find_similar(source_entry_id="new", conflict_check=True).conflict_candidates
    store.update(entry_id, content=FACT.replace("30", "90"))
    assert_not_recorded(send_verdict(store, False, sentence_pair=candidate.sentence_pair), "sentence_pair")
    assert_no_verdicts(store)


def test_last_verdict_on_entry_is_recorded(store):
    import_pair(store)
    responses = [{"entry_id": "old", "is_conflict": is_conflict} for is_conflict in (False, True)]
    reply = store.find_similar(source_entry_id="new", conflict_check=True, llm_responses=responses)
    assert [verdict.outcome for verdict in reply.verdicts] == ["not_recorded", "queued"]
    assert [(pair.verdict, pair.reasoning) for pair in list_pairs(store)] == [("confirmed", "")]


def test_entries_of_different_projects_are_not_paired(store):
    import_pair(store, projects=("hr", "web"))
    assert_not_recorded(send_verdict(store, True), "different projects")
    assert_not_recorded(send_verdict(store, True, entry_id="new"), "equals source_entry_id")
    assert list_pairs(store) == []


@pytest.mark.parametrize("sentence_pair", [None, get_sentence_pair(CHANGED, FACT)])
def test_unreadable_entry_is_treated_as_missing(store, sentence_pair):
    import_pair(store, projects=(None, "web"))
    client = create_scoped_client(store, "web", role="write")
    unreadable_reply = send_verdict(client, True, sentence_pair=sentence_pair)
    assert_no_verdicts(store)
    store.erase("old")
    assert send_verdict(client, True, sentence_pair=sentence_pair) == unreadable_reply


@pytest.mark.parametrize("is_conflict", [True, False])
def test_reasoning_requires_access_to_both_entries(store, is_conflict):
    import_pair(store, projects=(None, "web"))
    assert get_outcome(send_verdict(create_scoped_client(store, "web", ""), is_conflict)) != "not_recorded"
    for project in ("web", ""):
        client = create_scoped_client(store, project)
        replies = [client.relations(action) for action in ("list_candidates", "list_decisions")]
        assert REASONING not in str([*replies, *client.export()])


def test_reasoning_length_is_limited(store):
    import_pair(store)
    with assert_error(message_contains="8,192 bytes") as raised:
        send_verdict(store, True, reasoning="x" * (limits.MAX_REASONING_BYTES + 1))
    assert "reasoning" in raised.value.message
    assert get_outcome(send_verdict(store, True, reasoning="x" * limits.MAX_REASONING_BYTES)) == "queued"


def import_export(store, lines):
    """Import `lines`, letting the judge run before their relations arrive."""
    for batch in ([line | {"links": []} for line in lines], lines):
        Loader(store).load(Source([SourceRecord("line", line) for line in batch]))
        store.settle()


@pytest.mark.parametrize("is_conflict", [True, False])
def test_export_and_import_keep_verdict(profile, store, is_conflict):
    import_pair(store)
    send_verdict(store, is_conflict)
    store.settle()
    with profile.open_temporary_store(**SETTINGS) as restored:
        import_export(restored, list(store.export()))
        for action in ("list_candidates", "list_decisions"):
            actual, expected = (
                [(pair.id, pair.verdict, pair.reasoning) for pair in list_pairs(client, action)]
                for client in (restored, store)
            )
            assert actual == expected


def test_older_export_does_not_remove_confirmation(store):
    import_pair(store)
    store.settle()
    older_export = list(store.export())
    send_verdict(store, True)
    import_export(store, older_export)
    assert [pair.reasoning for pair in list_pairs(store)] == [REASONING]


@pytest.mark.parametrize("entry_id", ["old", "new"])
def test_erase_removes_reasoning(environment, store, entry_id):
    import_pair(store)
    for is_conflict in (True, False):
        send_verdict(store, is_conflict)
    assert find_traces(environment, store, REASONING)
    store.erase(entry_id)
    assert not find_traces(environment, store, REASONING)


def test_redact_rewrites_reasoning(environment, store):
    import_pair(store)
    for is_conflict in (True, False):
        send_verdict(store, is_conflict)
    store.settle()
    assert store.redact("zqxLifetimes").relation_count == 1
    assert not find_traces(environment, store, "zqxLifetimes")
    assert [pair.reasoning for pair in list_pairs(store, "list_decisions")] == ["One cache, two [redacted]."]


def test_verdict_is_recorded_only_in_projects_with_write_grant(store, oidc_provider):
    import_pair(store)
    other_writer = create_oauth_client(oidc_provider, store, ("read",), ("write", "ops"))
    assert get_outcome(send_verdict(other_writer, True)) == "not_recorded"
    assert_no_verdicts(store)
    web_writer = create_oauth_client(oidc_provider, store, ("read",), ("write", "web"))
    assert get_outcome(send_verdict(web_writer, True)) == "queued"
