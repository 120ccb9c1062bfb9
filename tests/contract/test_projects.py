"""Project filters, and the lifecycle flags in entry summaries."""

import pytest

from tests.support.profiles import ProjectClient

FACT = "The upload limit is 30 megabytes."


@pytest.mark.parametrize("no_project", [None, ""])
def test_project_filter_list_can_include_entries_without_project(project_client, no_project):
    tags = [project_client.name]
    projects = {
        "a": project_client.name,
        "b": project_client.get_id("b"),
        "c": project_client.get_id("c"),
        "team": None,
    }
    project_client.import_entries(
        **{name: {"content": FACT, "project": project, "tags": tags} for name, project in projects.items()}
    )
    filters = {"project": [project_client.name, project_client.get_id("b"), no_project], "tags": tags}
    expected = ["a", "b", "team"]
    assert project_client.search_names(**filters) == expected
    assert (
        project_client.get_names(project_client.call("find_similar", content=FACT, **filters)["results"])
        == expected
    )
    assert sorted(project_client.get_names(project_client.call("list", **filters)["entries"])) == expected
    assert project_client.search_names(project=[no_project], tags=tags) == ["team"]
    project_client.call("erase", entry_id=project_client.get_id("team"))


@pytest.mark.parametrize("filters", [{"collection": "handbook"}, {"verification": "verified"}])
def test_collection_and_verification_filters_apply_to_search(project_client, filters):
    project_client.import_entries(
        a=FACT, b={"content": FACT, "verification": "verified", "metadata": {"collection": "handbook"}}
    )
    assert (
        project_client.search_names(**filters)
        == project_client.get_names(project_client.find_similar(FACT, **filters)["results"])
        == ["b"]
    )


def test_summary_flags_superseded_archived_and_expired_entries(project_client):
    project_client.import_entries(
        old=FACT,
        new=FACT,
        archived={"content": FACT, "status": "archived"},
        expired={"content": FACT, "expires_at": "2001-01-01"},
    )
    project_client.add_relation("new", "old", "supersedes")
    project_client.add_relation("old", "new", "supersedes", invalid_at="2001-01-01")
    expected = {
        "old": {"superseded_by": [project_client.get_id("new")]},
        "new": {},
        "archived": {"archived": True},
        "expired": {"expired": True},
    }
    replies = (
        project_client.search(FACT, status="any"),
        project_client.find_similar(FACT, status="any", output_mode="summary"),
    )
    listed_entries = project_client.call("list", project=project_client.name, status="any")["entries"]
    for summaries in (
        listed_entries,
        *([result["entry"] for result in reply["results"]] for reply in replies),
    ):
        flags = [
            {key: summary[key] for key in summary.keys() & {"archived", "expired", "superseded_by"}}
            for summary in summaries
        ]
        assert dict(zip(project_client.get_names(summaries), flags, strict=True)) == expected


def test_store_checks_conflicts_in_same_project_and_team_wide_entries(profile):
    with profile.open_temporary_store() as store:
        project_client = ProjectClient(store)
        project_client.import_entries(
            same=FACT, team={"content": FACT, "project": None}, other={"content": FACT, "project": "other"}
        )
        conflicts = project_client.store_entry(FACT.replace("30", "60"))["conflicts"]
        assert sorted(project_client.get_names(conflicts)) == ["same", "team"]
