"""The `search` operation: ranking, output modes, filters and argument validation."""

import pytest

from tests.support.profiles import assert_error

TOPICS = {
    "redis": "Sessions are cached in Redis and evicted after an hour.",
    "bread": "Sourdough needs a lively starter and a very hot oven.",
    "tides": "Spring tides follow the full moon by about two days.",
}
FILLER = " ".join(
    f"Agenda item {number} covered the office budget and travel plans." for number in range(150)
)


def test_search_ranks_by_cosine_similarity(project_client):
    project_client.import_entries(**TOPICS)
    reply = project_client.search("where do we keep login state?")
    scores = [result["score"] for result in reply["results"]]
    assert set(reply) == {"results", "count"}
    assert project_client.get_names(reply["results"])[0] == "redis"
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] < 0.15
    assert project_client.search(TOPICS["bread"])["results"][0]["score"] == pytest.approx(1, abs=1e-3)


def test_output_mode_selects_result_fields(project_client):
    project_client.import_entries(a={"content": "\n# Heading\n" + "word " * 60, "tags": ["x"]})
    [summary], [full], [ids] = (
        project_client.search("word", output_mode=mode)["results"] for mode in ("summary", "FULL", "ids")
    )
    # Only the AWS client writes with a token, so only its results name a writer.
    for result in (summary, full):
        result["entry"].pop("written_by", None)
    assert list(summary["entry"]) == [
        "id", "title", "entry_type", "tags", "project", "author", "created_at", "content_preview", "metadata",
        "session_id",
    ]  # fmt: skip
    assert summary["entry"]["title"] == "# Heading"
    assert summary["entry"]["content_preview"] == full["entry"]["content"][:200] + "…"
    assert len(summary["matched_passage"]) <= 200
    assert len(full["entry"]) == 18
    assert full["entry"]["created_at"].endswith("+00:00")
    assert ids == {"score": full["score"], "id": project_client.get_id("a")}


def test_age_and_filters_do_not_change_score(project_client):
    project_client.import_entries(
        old={"content": TOPICS["redis"], "created_at": "2001-01-01", "tags": ["t"]},
        new="Redis caches sessions.",
    )
    top_results = project_client.search(TOPICS["redis"], limit=1)["results"]
    assert project_client.get_names(top_results) == ["old"]
    assert project_client.search(TOPICS["redis"], tags=["t"])["results"] == top_results


def test_ties_are_ordered_by_id(project_client):
    project_client.import_entries(**dict.fromkeys("dbeac", TOPICS["tides"]))
    assert project_client.search_names("the moon", limit=3) == ["a", "b", "c"]


def test_search_matches_passage_at_end_of_long_entry(project_client):
    target_sentence = "The spare key to the server room is behind the blue fire extinguisher."
    project_client.import_entries(long=f"{FILLER}\n\n{target_sentence}", **TOPICS)
    top_result = project_client.search("where is the server room key kept?")["results"][0]
    assert top_result["entry"]["id"] == project_client.get_id("long")
    assert target_sentence in top_result["matched_passage"]


def test_min_score_excludes_lower_scores(project_client):
    project_client.import_entries(**TOPICS)
    assert project_client.search_names("baking bread", min_score=0.3) == ["bread"]


def test_status_filter_controls_visibility(project_client):
    project_client.import_entries(
        active="One.",
        pending={"content": "Two.", "status": "pending_review"},
        archived={"content": "Three.", "status": "archived"},
        expired={"content": "Four.", "expires_at": "2020-01-01T00:00:00"},
    )
    all_names = {"active", "pending", "archived", "expired"}
    assert set(project_client.search_names()) == {"active", "pending"}
    assert (
        set(project_client.search_names(include_archived=True))
        == set(project_client.search_names(status="ANY"))
        == all_names
    )
    assert project_client.search_names(status="archived") == ["archived"]
    assert project_client.search_names(status="pending_review", include_archived=True) == ["pending"]


def test_tags_are_normalised_and_prefixes_match_whole_segments(project_client):
    project_client.import_entries(
        a={"content": "One.", "tags": [" #Tech/Redis Cache ", "ДАННЫЕ"]},
        b={"content": "Two.", "tags": ["technique"]},
    )
    entry = project_client.call("get", entry_id=project_client.get_id("a"))
    assert entry["tags"] == ["tech/redis-cache", "данные"]
    assert (
        project_client.search_names(tags=["TECH/redis cache", "#Данные"])
        == project_client.search_names(tag_prefix="tech/")
        == ["a"]
    )
    assert (
        project_client.search_names(tag_prefix="tec")
        == project_client.search_names(tags=["technique", "данные"])
        == []
    )
    assert len(project_client.search_names(tags=[], tag_prefix="")) == 2


def test_date_bounds_are_inclusive_timestamps(project_client):
    project_client.import_entries(a={"content": "One.", "created_at": "2026-03-01T23:59:59.000500Z"})
    assert (
        project_client.search_names(date_to="2026-03-01")
        == project_client.search_names(date_from="2026-03-02T00:59:59.000500+01:00")
        == ["a"]
    )
    assert (
        project_client.search_names(date_to="2026-03-01T23:59:59.000499")
        == project_client.search_names(date_from="2026-03-02")
        == []
    )


def test_published_bounds_exclude_backfill_unless_include_evergreen(project_client):
    def build_entry(published_at, **metadata):
        return {"content": "News.", "metadata": {"published_at": published_at, **metadata}}

    project_client.import_entries(
        zulu=build_entry("2026-03-01T12:00:00Z"),
        west=build_entry("2026-03-01T20:00:00-08:00"),
        feed=build_entry("Sun, 01 Mar 2026 09:00:00 GMT"),
        backfill=build_entry("2026-03-01", backfill=True),
        unknown=build_entry("unknown"),
        undated="News.",
    )
    assert project_client.search_names(published_before="2026-03-01T12:00:00+00:00") == ["feed", "zulu"]
    names = project_client.search_names(published_before="2026-03-01", include_evergreen=True)
    assert names == ["backfill", "feed", "zulu"]
    assert project_client.search_names(published_after="2026-03-02") == ["west"]
    assert len(project_client.search_names()) == 6


@pytest.mark.parametrize(
    ("arguments", "message_contains"),
    [
        ({"query": " "}, "query"),
        ({"query": None}, "query is required"),
        ({"limit": 201}, "limit"),
        ({"limit": "many"}, "limit"),
        ({"expand_hops": 3}, "expand_hops"),
        ({"status": "done"}, "pending_review"),
        ({"entry_type": ["note"]}, "inbox"),
        ({"source": "email"}, "manual"),
        ({"tags": 7}, "tags"),
        ({"tags": ["a//b"]}, "tags[0]"),
        ({"date_from": "soon"}, '"soon"'),
        ({"published_after": "recently"}, "published_after"),
        ({"offset": 1}, "Allowed: "),
    ],
)
def test_invalid_argument_error_names_field(project_client, arguments, message_contains):
    with assert_error(message_contains=message_contains):
        project_client.call("search", **({"query": "x"} | arguments))


def test_arguments_are_coerced_as_in_distillery(project_client):
    project_client.import_entries(**TOPICS)
    assert project_client.search("x", limit="2", include_archived="true", author=None)["count"] == 2


@pytest.mark.parametrize(
    ("text", "other_text"),
    [("วันนี้อากาศดีมาก", "ฐานข้อมูลล่มเมื่อคืน"), ("🎉🎉", "🔥💀"), ("Сегодня хорошая погода", "База данных упала")],
)
def test_out_of_vocabulary_texts_are_not_similar(project_client, text, other_text):
    project_client.import_entries(same=text, other=other_text)
    same, different = project_client.search(text)["results"]
    assert (same["entry"]["id"], same["score"]) == (project_client.get_id("same"), pytest.approx(1, abs=1e-3))
    assert different["score"] < 0.3


def test_hybrid_matches_identifiers_and_non_latin_terms_exactly(project_client):
    content_by_query = {
        "ERR_4012": f"{FILLER} Support also saw ERR_4012 once.",
        "v2.3.1": "After lunch we shipped v2.3.1, without much ceremony.",
        "src/app/main.py": "The crash starts in src/app/main.py, near the top.",
        "ข้อมูล": "ฐานข้อมูลล่มเมื่อคืน",
        "崩溃": "数据库昨晚崩溃了",
    }
    project_client.import_entries(
        **{f"e{number}": text for number, text in enumerate(content_by_query.values())}
    )
    project_client.import_entries(
        near1="ERR_4013", near2="Error 4012", near3="v2.3.2", near4="src/app/main.go"
    )
    for number, query in enumerate(content_by_query):
        results = project_client.search(query, ranking="hybrid")["results"]
        scores = [result["score"] for result in results]
        assert project_client.get_names(results)[0] == f"e{number}", query
        assert query in results[0]["matched_passage"]
        assert scores == sorted(scores, reverse=True)
        assert 0 <= scores[-1] <= scores[0] <= 1


def test_hybrid_also_reports_cosine_similarity(project_client):
    project_client.import_entries(**TOPICS)
    semantic = {
        result["id"]: result["score"]
        for result in project_client.search("hot oven", output_mode="ids")["results"]
    }
    hybrid = project_client.search("hot oven", ranking="hybrid", output_mode="ids")["results"]
    assert {result["id"]: result["similarity"] for result in hybrid} == pytest.approx(semantic, abs=1e-3)
    assert hybrid[0]["score"] > hybrid[0]["similarity"]


@pytest.mark.parametrize(
    "query",
    ['"', "a AND (b OR", "*", "project:x NOT", "\\", " ".join(f"w{n}" for n in range(1500))],
    ids=range(6),
)
def test_query_is_not_parsed_as_syntax(project_client, query):
    project_client.import_entries(a="Plain text.")
    assert project_client.search_names(query, ranking="hybrid") == ["a"]


def test_ranking_setting_changes_default_ranking(profile):
    with profile.open_temporary_store(ranking="hybrid") as store:
        store.store("Plain text.", entry_type="inbox", author="tests")
        assert store.search("text").results[0].similarity is not None
        assert store.search("text", ranking="semantic").results[0].similarity is None
