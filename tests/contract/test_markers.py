"""Results mark outdated text, and hybrid ranking puts its replacement first."""

import pytest

from tests.contract.test_review import MANUAL, RETENTION_30, RETENTION_90
from tests.support.profiles import create_scoped_client

QUERY = "how long are nightly database backups kept?"
FILLER = "\n\n".join(
    f"Berth {name} takes the {name} ferry, whose crew reports to the {name} office before each sailing. " * 5
    for name in ("north", "south", "east")
)


def build_timeout_sentence(seconds):
    return f"The request timeout is {seconds} seconds."


def store_texts(project_client, *texts):
    """Store `texts` in order, each by another author, and return their ids."""
    ids = [
        project_client.store_entry(text, author=f"author {index}")["entry_id"]
        for index, text in enumerate(texts)
    ]
    project_client.store.settle()
    return ids


def search(project_client, query, **arguments):
    return project_client.store.search(query, project=project_client.name, **arguments).results


def search_ids(project_client, query, **arguments):
    return [
        result.id
        for result in search(project_client, query, ranking="hybrid", output_mode="ids", **arguments)
    ]


def test_every_read_marks_only_outdated_entry(project_client):
    old_id, new_id = store_texts(project_client, RETENTION_30, RETENTION_90)
    store, project = project_client.store, project_client.name
    replies = [[store.get(old_id), store.get(new_id)]]
    for mode in ("summary", "full"):
        replies += [
            [result.entry for result in search(project_client, QUERY, output_mode=mode)],
            [
                result.entry
                for result in store.find_similar(
                    RETENTION_30, project=project, output_mode=mode, threshold=0
                ).results
            ],
            store.list(project=project, output_mode=mode).entries,
        ]
    [pair] = project_client.list_candidates().values()
    expected = {
        "entry_id": new_id,
        "sentence": RETENTION_90,
        "date": store.get(new_id).to_dict()["updated_at"],
        "author": "author 1",
        "project": project,
        "disputed_sentence": RETENTION_30,
        "lines": [1, 1],
        "relation_id": pair["id"],
    }
    for entries in replies:
        markers = {entry.id: entry.to_dict().get("disputed_by") for entry in entries}
        assert markers == {old_id: [expected], new_id: None}


def test_hybrid_ranks_replacement_first_and_semantic_keeps_order(project_client):
    old_id, new_id = store_texts(project_client, RETENTION_30, RETENTION_90)
    assert [result.entry.id for result in search(project_client, RETENTION_30)] == [old_id, new_id]
    results = search(project_client, RETENTION_30, ranking="hybrid")
    assert [result.entry.id for result in results] == [new_id, old_id]
    assert results[0].score > results[1].score


def test_replacement_is_added_only_if_it_passes_filters(project_client):
    old_id, new_id = store_texts(project_client, RETENTION_30, RETENTION_90)
    assert search_ids(project_client, RETENTION_30, limit=1) == [new_id]
    [result] = search(project_client, RETENTION_30, ranking="hybrid", author="author 0")
    assert (result.entry.id, result.entry.disputed_by[0].entry_id) == (old_id, new_id)


def test_chain_resolves_to_latest_value(project_client):
    ids = store_texts(project_client, *map(build_timeout_sentence, range(10, 160, 10)))
    for seconds in (10, 80, 140):
        assert search_ids(project_client, build_timeout_sentence(seconds), limit=1) == ids[-1:]
    assert [bool(project_client.store.get(id_).disputed_by) for id_ in ids] == [True] * 14 + [False]


@pytest.mark.parametrize("later_count", [4, 30])
def test_value_judged_before_later_values_is_marked(project_client, later_count):
    sentences = [build_timeout_sentence(seconds) for seconds in range(11, 13 + later_count)]
    ids = store_texts(project_client, *sentences[:2]) + store_texts(project_client, *sentences[2:])
    assert [id_ for id_ in ids if not project_client.store.get(id_).disputed_by] == ids[-1:]


def test_copy_of_outdated_entry_is_marked_unless_it_restates_it(project_client):
    ids = store_texts(project_client, *map(build_timeout_sentence, (30, 30, 60)))
    assert [bool(project_client.store.get(id_).disputed_by) for id_ in ids] == [True, True, False]
    ids.append(project_client.store_entry(build_timeout_sentence(30), author="last")["entry_id"])
    project_client.store.settle()
    assert [bool(project_client.store.get(id_).disputed_by) for id_ in ids] == [False, False, True, False]


def test_undated_entries_are_marked_as_disagreeing(project_client):
    project_client.import_entries(a=build_timeout_sentence(30), b=build_timeout_sentence(60))
    project_client.store.settle()
    for name, other in ("ab", "ba"):
        entry = project_client.store.get(project_client.get_id(name))
        [dispute] = entry.disagrees_with
        assert (dispute.entry_id, dispute.date, entry.disputed_by) == (project_client.get_id(other), None, [])


def test_marker_on_long_note_applies_to_its_passage(project_client):
    note_id, new_id = store_texts(project_client, f"{MANUAL}\n{FILLER}", RETENTION_90)
    new_result, note_result = search(project_client, QUERY, output_mode="passages")
    assert (new_result.entry.id, new_result.entry.author) == (new_id, "author 1")
    assert new_result.entry.updated_at == project_client.store.get(new_id).updated_at
    assert [RETENTION_30 in passage.text for passage in note_result.passages if passage.disputed_by] == [True]
    [result] = search(project_client, "where does the east ferry crew report?", ranking="hybrid", limit=1)
    assert (result.entry.id, result.entry.disputed_by) == (note_id, [])
    markers = [
        project_client.store.get(note_id, section=name).disputed_by for name in ("Database", "Uniforms")
    ]
    assert list(map(len, markers)) == [1, 0]


@pytest.mark.parametrize("decision", ["reject", "related"])
def test_decision_removes_marker(project_client, decision):
    old_id, new_id = store_texts(project_client, RETENTION_30, RETENTION_90)
    relation_id = project_client.store.get(old_id).disputed_by[0].relation_id
    project_client.store.relations("resolve_candidate", relation_id=relation_id, decision=decision)
    assert project_client.store.get(old_id).disputed_by == []
    assert search_ids(project_client, RETENTION_30) == [old_id, new_id]


def test_successor_ranks_first_through_cycle_and_archived_link(project_client):
    project_client.import_entries(a="Jobs run on Beanstalk.", b="Lunch is at noon.", c="Owls nest here.")
    for newer, older in ("ba", "cb", "bc"):
        project_client.add_relation(newer, older, "supersedes")
    a_id, b_id, c_id = map(project_client.get_id, "abc")
    project_client.update_entry("b", status="archived")
    assert search_ids(project_client, "Beanstalk jobs") == [c_id, a_id]
    assert search(project_client, "Beanstalk jobs", output_mode="full")[0].entry.superseded_by == [b_id]


@pytest.mark.parametrize(
    "outdated",
    [
        {"content": "Print badges on the lobby printer.", "tags": ["deprecated"]},
        {"content": "Print badges on the lobby printer.", "metadata": {"status": "Obsolete"}},
        {"content": "> **Deprecated.**\n\nPrint badges on the lobby printer."},
        {"content": "# Badges (deprecated)\n\nPrint badges on the lobby printer."},
        {"content": "~~Print badges on the lobby printer.~~"},
    ],
)
def test_deprecated_or_struck_text_ranks_below_current_text(project_client, outdated):
    project_client.import_entries(
        old=outdated,
        new="# Deprecated printers\n\nReception prints badges. If this page is outdated, say so.",
    )
    assert search_ids(project_client, "print badges lobby printer") == list(
        map(project_client.get_id, ("new", "old"))
    )


def test_matched_lines_name_matched_passage(project_client):
    [note_id] = store_texts(project_client, f"{FILLER}\n\nThe gate code is ZX-4471.\n\n{FILLER.upper()}")
    for query in ("ZX-4471", "south ferry crew"):
        [result] = search(project_client, query, ranking="hybrid")
        first, last = result.matched_lines
        lines = project_client.store.get(note_id, lines=f"{first}-{last}").content
        assert (result.matched_passage in lines, result.matched_passage.count("\n")) == (True, last - first)


def test_markers_hide_other_projects_and_name_editor(profile):
    with profile.open_temporary_store() as store:
        old_id = store.store(RETENTION_30, entry_type="reference", author="a").entry_id
        note_id = store.store("Jazz in June.", entry_type="reference", author="b", project="hr").entry_id
        create_scoped_client(store, "hr").update(note_id, content=RETENTION_90)
        store.settle()
        assert [dispute.author for dispute in store.get(old_id).disputed_by] == ["bot"]
        client = create_scoped_client(store, "web", "")
        [result] = client.search(QUERY, ranking="hybrid").results
        assert (result.entry.id, result.entry.disputed_by, client.get(old_id).disputed_by) == (old_id, [], [])


@pytest.mark.parametrize(
    "edited", ["The timeout for the API is 30 seconds.", "The timeout for teh API is **30** seconds."]
)
def test_cosmetic_edit_does_not_make_text_newer(project_client, edited):
    old_id, new_id = store_texts(
        project_client, "The timeout for teh API is 30 seconds.", "The timeout for the API is 60 seconds."
    )
    project_client.store.update(old_id, content=edited)
    project_client.store.settle()
    assert [bool(project_client.store.get(id_).disputed_by) for id_ in (old_id, new_id)] == [True, False]


def test_reverted_text_does_not_dispute_later_statement(project_client):
    old_id, new_id = store_texts(project_client, *map(build_timeout_sentence, (30, 60)))
    project_client.store.update(old_id, content="Jazz in June.")
    project_client.store.revert(old_id)
    project_client.store.settle()
    entry = project_client.store.get(new_id)
    assert (entry.disputed_by, len(entry.disagrees_with)) == ([], 1)


def test_disputed_text_is_stored_again_once(project_client):
    store, replies = project_client.store, []
    for seconds in (30, 60, 30, 30):
        text = build_timeout_sentence(seconds)
        action = store.find_similar(text, project=project_client.name, dedup_action=True).dedup.action
        replies.append((action == "skip", project_client.store_entry(text)["persisted"]))
        store.settle()
    assert replies == [(False, True)] * 3 + [(True, False)]
    [result] = search(project_client, "request timeout", ranking="hybrid", limit=1)
    assert result.entry.title == build_timeout_sentence(30)


def test_deprecated_entry_disputes_nothing(project_client):
    current_id, deprecated_id = store_texts(
        project_client, build_timeout_sentence(30), f"Status: deprecated\n\n{build_timeout_sentence(60)}"
    )
    assert project_client.store.get(current_id).disputed_by == []
    assert search_ids(project_client, "request timeout") == [current_id, deprecated_id]


def test_team_wide_fact_disputes_project_fact_and_filter_hides_other_projects(profile):
    with profile.open_temporary_store() as store:
        for seconds, project in ((30, "web"), (60, None), (90, "hr")):
            store.store(build_timeout_sentence(seconds), entry_type="reference", author="a", project=project)
            store.settle()
        entries = store.list(project=["web", ""]).entries
        disputes = {entry.project: [dispute.project for dispute in entry.disputed_by] for entry in entries}
        assert disputes == {"web": [None], None: []}


def test_date_word_does_not_rank_unrelated_entry_above_answer(project_client):
    project_client.import_entries(
        answer={"content": "The on-call engineer is Priya.", "created_at": "2020-01-01"},
        unrelated="Bought more coffee beans.",
    )
    assert search_ids(project_client, "who is on call today")[0] == project_client.get_id("answer")


def test_one_letter_change_of_value_is_newer(project_client):
    ids = store_texts(project_client, "Webhooks use proto1.", "Webhooks use grpc9.")
    project_client.store.update(ids[0], content="Webhooks use proto2.")
    project_client.store.settle()
    assert [bool(project_client.store.get(id_).disputed_by) for id_ in ids] == [False, True]


def test_long_imported_history_is_marked_within_max_chars(project_client):
    project_client.import_entries(
        **{
            f"v{day}": {"content": f"Cache size: {day} MB", "created_at": f"2026-01-{day:02}"}
            for day in range(1, 26)
        }
    )
    project_client.store.settle()
    entries = project_client.store.list(project=project_client.name, limit=25).entries
    assert [bool(entry.disputed_by) for entry in entries] == [False] + [True] * 24
    reply = project_client.store.search(
        "cache size", project=project_client.name, output_mode="passages", max_chars=2000
    )
    assert (reply.results[0].entry.title, len(reply.to_json()) < 3200) == ("Cache size: 25 MB", True)


def test_project_override_does_not_defeat_skip_of_team_wide_text(profile):
    with profile.open_temporary_store() as store:
        for seconds, project in ((30, None), (60, "hr"), (30, None)):
            reply = store.store(
                build_timeout_sentence(seconds), entry_type="reference", author="a", project=project
            )
            store.settle()
        assert not reply.persisted
