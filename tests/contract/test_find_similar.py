"""The `find_similar` operation: modes, dedup recommendations and conflict checks."""

import json

import pytest

from tests.support.profiles import assert_error

FACT = "The session cache expires entries after 30 seconds."
CHANGED = "The session cache expires entries after 60 seconds."
RELATED = "Our cache of user sessions is stored in Redis, with a short expiry time."
UNRELATED = "Sourdough needs a lively starter."


@pytest.fixture
def notes(project_client):
    project_client.import_entries(
        fact=FACT,
        changed=CHANGED,
        related=RELATED,
        unrelated=UNRELATED,
        archived={"content": FACT, "status": "archived"},
    )
    return project_client


def test_content_mode_returns_matches_above_threshold(notes):
    reply = notes.find_similar(FACT)
    assert set(reply) == {"results", "count", "threshold"}
    assert notes.get_names(reply["results"]) == ["fact", "changed"]
    assert reply["results"][0]["entry"]["content"] == FACT
    assert notes.get_names(notes.find_similar(FACT, threshold=1)["results"]) == ["fact"]
    assert notes.find_similar(FACT, threshold=0)["count"] == 4


def test_anchor_does_not_count_toward_limit(notes):
    reply = notes.find_similar(anchor="fact", limit=1)
    assert notes.get_names(reply["results"]) == ["changed"]
    assert reply["excluded_linked_count"] == 1


def test_content_takes_precedence_over_anchor(notes):
    assert notes.get_names(notes.find_similar(UNRELATED, anchor="fact")["results"]) == ["unrelated"]


def test_linked_entries_are_excluded_before_limit(isolated_project):
    linked = {
        f"n{number}": {"content": FACT + "!" * number, "session_id": "linked"} for number in range(1, 61)
    }
    isolated_project.import_entries(anchor=FACT, unlinked=RELATED, **linked)
    isolated_project.call(
        "import",
        relations=[
            {"from_id": isolated_project.get_id(name), "to_id": isolated_project.get_id("anchor")}
            for name in linked
        ],
    )
    single_reply = isolated_project.find_similar(anchor="anchor", exclude_linked=True, threshold=0.3, limit=1)
    batch_reply = isolated_project.find_similar(
        source_entry_ids=[isolated_project.get_id("anchor")], exclude_linked=True, threshold=0.3, limit=1
    )
    seed_reply = batch_reply["results_by_seed"][isolated_project.get_id("anchor")]
    assert isolated_project.get_names(single_reply["results"]) == ["unlinked"]
    assert isolated_project.get_names(seed_reply["results"]) == ["unlinked"]
    assert single_reply["excluded_linked_count"] == 61


def test_pending_candidate_is_not_excluded_as_linked(notes):
    assert ("changed", "fact") in notes.list_candidates()
    assert notes.get_names(notes.find_similar(anchor="fact", exclude_linked=True)["results"]) == ["changed"]


def test_batch_mode_returns_results_by_seed(notes):
    seeds = [notes.get_id(name) for name in ("fact", "missing", "fact", "archived")]
    reply = notes.find_similar(source_entry_ids=seeds)
    by_seed = reply["results_by_seed"]
    assert (set(reply), reply["seed_count"]) == ({"results_by_seed", "seed_count", "threshold"}, 3)
    assert by_seed[seeds[0]]["results"] == notes.find_similar(anchor="fact")["results"]
    assert by_seed[seeds[1]] == {"results": [], "count": 0, "excluded_count": 0}
    assert notes.get_names(by_seed[seeds[3]]["results"]) == ["fact", "changed"]


@pytest.mark.parametrize(
    ("text", "action"),
    [
        (FACT, "skip"),
        (f"  {FACT} \r\n", "skip"),
        (FACT.upper(), "merge"),
        (CHANGED, "merge"),
        ("The session cache never expires entries after 30 seconds.", "merge"),
        ("How long does a session stay in the cache?", "link"),
        (UNRELATED, "create"),
    ],
)
def test_dedup_action_depends_on_similarity(project_client, text, action):
    project_client.import_entries(fact=FACT)
    dedup = project_client.find_similar(text, dedup_action=True, threshold=1, limit=1)["dedup"]
    assert dedup["action"] == action
    assert project_client.get_names(dedup["similar_entries"]) == ([] if action == "create" else ["fact"])
    assert all(bool(entry["differences"]) == (action != "skip") for entry in dedup["similar_entries"])


def test_change_at_end_of_long_text_is_not_duplicate(project_client):
    prefix = " ".join(f"Step {number} of the runbook checks one more disk." for number in range(200))
    project_client.import_entries(long=f"{prefix} Then wait 30 seconds.")
    dedup = project_client.find_similar(f"{prefix} Then wait 90 seconds.", dedup_action=True)["dedup"]
    assert dedup["action"] == "merge"
    assert dedup["similar_entries"][0]["differences"] == [{"before": "30", "after": "90"}]


def test_dedup_and_conflict_checks_exclude_anchor_and_linked_entries(notes):
    notes.add_relation("fact", "changed")
    reply = notes.find_similar(anchor="fact", exclude_linked=True, dedup_action=True, conflict_check=True)
    assert set(notes.get_names(reply["dedup"]["similar_entries"] + reply["conflict_candidates"])) <= {
        "related"
    }
    assert reply["dedup"]["action"] in ("link", "create")


def test_conflict_check_returns_prompt_then_evaluates_responses(project_client):
    project_client.import_entries(fact=FACT)
    first_reply = project_client.find_similar(CHANGED, conflict_check=True)
    [candidate] = first_reply["conflict_candidates"]
    prompt = candidate["conflict_prompt"]
    assert json.loads(prompt.splitlines()[1]) == {"stored": FACT, "new": CHANGED}
    assert candidate["differences"] == [{"before": "30", "after": "60"}]
    assert (first_reply["conflict_candidates_count"], first_reply["results"][0]["conflict_prompt"]) == (
        1,
        prompt,
    )

    def evaluate_conflicts(is_conflict):
        llm_responses = [
            {
                "entry_id": project_client.get_id("fact"),
                "is_conflict": is_conflict,
                "reasoning": "Two timeouts.",
            },
            {"entry_id": "elsewhere", "is_conflict": True},
        ]
        reply = project_client.find_similar(CHANGED, conflict_check=True, llm_responses=llm_responses)
        return reply["conflict_evaluation"]

    assert evaluate_conflicts("false") == {"has_conflicts": False, "conflicts": []}
    assert [conflict["conflict_reasoning"] for conflict in evaluate_conflicts(True)["conflicts"]] == [
        "Two timeouts."
    ]


@pytest.mark.parametrize(
    ("action", "relation_type"), [(" Link", "related"), ("merge", "merge_source"), ("duplicate",) * 2]
)
def test_accept_action_is_idempotent(notes, action, relation_type):
    notes.store.settle()
    first, second = (notes.find_similar(anchor="fact", accept_action=action) for _ in range(2))
    assert (first["accept_persisted_count"], second["accept_persisted_count"]) == (1, 0)
    assert second["accept_outcomes"] == [first["accept_outcomes"][0] | {"newly_persisted": False}]
    assert notes.get_links("fact") == {("fact", "changed", relation_type)}


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"content": "  "},
        {"content": "x", "threshold": 1.1},
        {"content": "x", "exclude_linked": True},
        {"content": "x", "accept_action": "link"},
        {"content": "x", "conflict_check": True, "llm_responses": [{"entry_id": "a"}]},
        {"source_entry_id": "a", "accept_action": "delete"},
        {"source_entry_ids": []},
        {"source_entry_ids": ["a"] * 51},
        {"source_entry_ids": ["a"], "content": "x"},
        {"source_entry_ids": ["a"], "dedup_action": True},
    ],
)
def test_invalid_argument_combinations_are_rejected(project_client, arguments):
    with assert_error():
        project_client.call("find_similar", **arguments)


def test_missing_or_archived_anchor_raises_not_found(notes):
    for anchor in ("missing", "archived"):
        with assert_error("NOT_FOUND", message_contains="source_entry_id"):
            notes.find_similar(anchor=anchor)
