"""Size-limited replies (passages, sections and line ranges), and lenient argument parsing."""

import json

import pytest

from tests.support.profiles import assert_error

TOPICS = {
    "Uniforms": "Deck crew collect their uniforms from the harbour store and sign for them.",
    "Storms": "The duty captain cancels a sailing once the wind passes forty knots.",
    "Visitors": "Visitors wear a badge and never board a vessel without an escort.",
    "Lost property": "Umbrellas left on board go to the ticket office after a week.",
}
MANUAL = "# Ferry manual\n\n" + "\n\n".join(
    f"## {heading}\n" + "\n".join(f"{text} Rule {heading[0]}{number}." for number in range(12))
    for heading, text in TOPICS.items()
)


def search_passages(project_client, query, **arguments):
    return project_client.search(query, output_mode="passages", **arguments)["results"]


@pytest.mark.parametrize("options", [{}, {"ranking": "semantic"}, {"rerank": True}, {"expand_graph": True}])
def test_passages_match_line_ranges_and_respect_max_chars(project_client, options):
    project_client.import_entries(manual=MANUAL, other="Jazz in June.")
    [top_result, *_] = results = search_passages(
        project_client, "when is a crossing called off for bad weather?", max_chars=600, **options
    )
    assert top_result["entry"]["id"] == project_client.get_id("manual")
    assert top_result["passages"][0]["heading"] == "Storms"
    assert sum(len(passage["text"]) for result in results for passage in result["passages"]) <= 600
    for passage in top_result["passages"]:
        excerpt = project_client.store.get(project_client.get_id("manual"), lines=passage["lines"])
        assert passage["text"] in excerpt.content


def test_adjacent_passages_are_merged_within_section(project_client):
    project_client.import_entries(manual=MANUAL)
    [result] = search_passages(project_client, "rule")
    assert [item["heading"] for item in result["passages"]] == list(TOPICS)
    assert "\n\n".join(item["text"] for item in result["passages"]) == MANUAL


def test_duplicate_passages_are_returned_once(project_client):
    project_client.import_entries(
        other="Disks fill up on Mondays.", **{f"copy{n}": "The disk is full." for n in range(60)}
    )
    results = search_passages(project_client, "The disk is full.")
    assert [result["passages"][0]["text"] for result in results] == [
        "The disk is full.",
        "Disks fill up on Mondays.",
    ]


def test_graph_expansion_returns_passages_outside_filter(project_client):
    project_client.import_entries(seed={"content": "Redis evicts keys.", "tags": ["start"]}, manual=MANUAL)
    project_client.add_relation("seed", "manual")
    _, hop = search_passages(project_client, "Redis in storms", tags=["start"], expand_graph=True)
    assert hop["entry"]["id"] == project_client.get_id("manual")
    assert hop["parent_id"] == project_client.get_id("seed")


def test_hybrid_score_is_independent_of_filter(project_client):
    project_client.import_entries(
        best="Otters hold hands while they sleep.", weak={"content": "Otters eat crabs.", "tags": ["weak"]}
    )

    project_client.store.settle(judge=False)

    def get_last_score(**filters):
        return project_client.search("otters sleep", ranking="hybrid", **filters)["results"][-1]["score"]

    assert get_last_score(tags=["weak"]) == pytest.approx(get_last_score(), abs=0.01)


@pytest.mark.parametrize("options", [{}, {"ranking": "semantic"}, {"rerank": True}])
def test_weak_match_is_set_only_without_answer(project_client, options):
    def is_weak_match(query):
        return project_client.search(query, output_mode="passages", **options).get("weak_match", False)

    assert is_weak_match("when is a crossing called off?")
    project_client.import_entries(
        **{f"fact{index}": text for index, text in enumerate(TOPICS.values())},
        pump="The bilge pump of the night ferry stopped twice in March, after Okonkwo replaced its seals.",
    )
    assert not is_weak_match("who cancels a crossing in high wind?")
    assert not is_weak_match("may guests go on the ship alone?")
    assert not is_weak_match("seals")
    assert is_weak_match("how do I rotate the database password?")
    assert is_weak_match("which week is the tax return due?")


@pytest.mark.parametrize("metadata", [{"title": "Zyxwort"}, {"aliases": ["Zyxwort"]}])
def test_titles_and_aliases_are_searched(project_client, metadata):
    project_client.import_entries(
        named={"content": "Pay rises in May.", "metadata": metadata}, similar="Zyxel sells routers."
    )
    assert project_client.search_names("zyxwort", ranking="hybrid")[0] == "named"


def test_get_returns_outline_section_or_line_range(project_client):
    project_client.import_entries(manual=MANUAL)
    entry_id, lines = project_client.get_id("manual"), MANUAL.split("\n")
    outline = project_client.store.get(entry_id, outline=True).outline
    assert [item.heading for item in outline] == ["Ferry manual", *TOPICS]
    section = project_client.store.get(entry_id, section="#lost-property")
    assert (section.lines, section.content) == (outline[-1].lines, "\n".join(lines[-13:]))
    assert project_client.store.get(entry_id, lines="3-4").content == "\n".join(lines[2:4])
    with assert_error("NOT_FOUND", message_contains="Storms"):
        project_client.store.get(entry_id, section="Tides")
    with assert_error(message_contains=f"has {len(lines)}"):
        project_client.store.get(entry_id, lines="900-910")


def test_update_replaces_line_range(project_client):
    project_client.import_entries(a="One.\nTwo.\nThree.")
    with assert_error(message_contains="expected_version"):
        project_client.update_entry("a", lines="2", content="2.")
    entry = project_client.update_entry("a", lines="2", content="2.", expected_version=1)
    assert entry["content"] == "One.\n2.\nThree."


def test_empty_arguments_are_treated_as_absent(project_client):
    project_client.import_entries(a={"content": project_client.name, "tags": ["x"]})
    empty_arguments = {"project": "", "tags": [], "date_from": "", "entry_type": "", "limit": ""}
    reply = project_client.call("search", query=project_client.name, ranking="hybrid", **empty_arguments)
    assert project_client.get_names(reply["results"])[0] == "a"
    reply = project_client.call(
        "find_similar", content=project_client.name, dedup_action=True, **empty_arguments
    )
    assert reply["dedup"]["action"] == "skip"
    edited = project_client.update_entry("a", content="New.", project="", tags=[], metadata={})
    assert (edited["project"], edited["tags"]) == (project_client.name, ["x"])


@pytest.mark.parametrize("tags", ["a,b", "a, b", json.dumps(["a", "b"])])
def test_list_and_object_arguments_accept_strings(project_client, tags):
    entry_id = project_client.store_entry("[1]", tags=tags, metadata='{"n": 1}')["entry_id"]
    entry = project_client.store.get(entry_id)
    assert (entry.content, entry.tags, entry.metadata) == ("[1]", ["a", "b"], {"n": 1})
    assert len(project_client.search_names(tags=tags)) == len(project_client.search_names(tags="a")) == 1


def test_lone_surrogate_error_mentions_emoji(project_client):
    with assert_error(message_contains="emoji"):
        project_client.store_entry("Done \ud83d")


@pytest.mark.parametrize("text", ["The disk is full.", MANUAL])
@pytest.mark.parametrize(("old", "new"), ["ab", "ba"])
def test_duplicate_passage_is_attributed_to_current_entry(project_client, text, old, new):
    project_client.import_entries(**{old: text, new: text + "\n\nJazz in June." * (text == MANUAL)})
    project_client.add_relation(new, old, "supersedes")
    assert (
        project_client.get_names(search_passages(project_client, "full disk in storms", max_chars=500))[0]
        == new
    )


def test_small_max_chars_keeps_matching_sentence(project_client):
    project_client.import_entries(
        a="Gardening needs good soil and regular water. " * 6 + "The narwhal key is 77."
    )
    assert (
        "key is 77" in search_passages(project_client, "narwhal key", max_chars=100)[0]["passages"][0]["text"]
    )


def test_passage_search_matches_alias_only(project_client):
    project_client.import_entries(
        named={"content": MANUAL, "metadata": {"aliases": ["Kumquat"]}},
        similar="Citrus fruit ripens in winter.",
    )
    assert project_client.get_names(search_passages(project_client, "kumquat"))[0] == "named"


@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_replaced_lines_keep_existing_line_ending(project_client, line_ending):
    project_client.import_entries(a=line_ending.join("abc"))
    entry = project_client.update_entry("a", lines="2", content="X\nY\n", expected_version=1)
    assert entry["content"] == line_ending.join("aXYc")


def test_invalid_json_list_is_rejected_and_bracketed_name_is_accepted(project_client):
    with assert_error(message_contains="tags is not valid JSON"):
        project_client.store_entry("Text.", tags="['a', 'b']")
    assert project_client.search_names(project="[2024]") == []


def test_passage_excludes_irrelevant_text_of_long_note(project_client):
    filler = "".join(
        f"The compiler checks the lifetime of borrow number {n} in a closure. " * 4 + "\n\n"
        for n in range(20)
    )
    project_client.import_entries(
        long=f"{filler}## Records\n\nBoarding scans are kept for 90 days, and are then deleted."
    )

    [result] = project_client.search("boarding scans", output_mode="passages")["results"]

    assert "Boarding scans" in result["passages"][0]["text"]
    assert len(result["passages"][0]["text"]) < 500
