"""Filtering and grouping by metadata."""

import pytest

from rickhouse import Rickhouse
from rickhouse.domain import limits
from rickhouse.operations.maintenance.upgrade import upgrade_store
from tests.support.profiles import ProjectClient, assert_error, create_scoped_client, open_store
from tests.support.raw_storage import find_traces
from tests.support.released_stores import FORMAT_2

LONG_VALUE = "界" * 5000
METADATA_BY_NAME = {
    "integer": {"owner": "ops", "priority": 1, "urgent": True},
    "string": {"owner": ["ops", "web"], "priority": "1", "urgent": "true"},
    "float": {"owner": "Ops", "priority": 1.0, "reviewer": None, "a=b": "c", "Équipe": "café"},
    "long": {"owner": "web", "priority": 1.5, "notes": LONG_VALUE + "a", "a": "b=c", "log.level": ""},
    "other_long": {"owner": {"name": "ops"}, "notes": LONG_VALUE + "b", "samples": list(range(101))},
    "empty": {},
}


def import_metadata(client, **metadata_by_name):
    client.import_entries(
        **{
            name: {"content": f"Otters hold hands: {name}.", "metadata": metadata}
            for name, metadata in metadata_by_name.items()
        }
    )


def list_names(client, **arguments):
    return set(client.get_names(client.call("list", project=client.name, **arguments)["entries"]))


def count_groups(client, key, **arguments):
    reply = client.call("list", project=client.name, group_by=f"metadata.{key}", **arguments)
    return {group["value"]: group["count"] for group in reply["groups"]}


@pytest.fixture(scope="module")
def client(profile):
    client = ProjectClient(profile.store)
    import_metadata(client, **METADATA_BY_NAME)
    return client


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"owner": "ops"}, {"integer", "string"}),
        ({"owner": ["Ops", "web"]}, {"string", "float", "long"}),
        ({"owner": "web", "priority": 1}, {"string"}),
        ({"priority": "1"}, {"integer", "string", "float"}),
        ({"priority": 1.0}, {"integer", "string", "float"}),
        ({"priority": "1.5"}, {"long"}),
        ({"urgent": True}, {"integer", "string"}),
        ({"reviewer": None}, {"float"}),
        ({"Owner": "ops"}, set()),
        ({"a=b": "c"}, {"float"}),
        ({"log.level": ""}, {"long"}),
        ({"E\u0301quipe": "cafe\u0301"}, {"float"}),
        ({"notes": [LONG_VALUE[:200], "x"]}, set()),
    ],
)
def test_filter_selects_same_entries_in_every_operation(client, metadata, expected):
    assert list_names(client, metadata=metadata) == expected
    for ranking in ("semantic", "hybrid"):
        assert set(client.search_names("otters", metadata=metadata, ranking=ranking)) == expected
    results = client.find_similar("Otters", metadata=metadata, threshold=0)["results"]
    assert set(client.get_names(results)) == expected


def test_filter_applies_before_limit_and_compares_whole_long_value(client):
    assert client.search_names("integer", metadata={"notes": LONG_VALUE + "b"}, limit=1) == ["other_long"]


def test_filter_is_sent_as_json_in_get_request(profile, client):
    with Rickhouse.connect(profile.url, profile.token) as remote:
        assert remote.list(project=client.name, metadata={"priority": [1], "urgent": True}).total_count == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metadata": {"owner": {"name": "ops"}}}, 'key "owner" must have'),
        ({"metadata": {"owner": [["ops"]]}}, 'key "owner" must have'),
        ({"metadata": {"owner": []}}, "a list of 1 to 100"),
        ({"metadata": {"owner": list(range(101))}}, "a list of 1 to 100"),
        ({"metadata": dict.fromkeys(map(str, range(21)), 1)}, "at most 20 keys"),
        ({"metadata": {"digest": "a"}}, "not indexed"),
        ({"metadata": {"samples": 100}}, '/other_long has more than 100 values under "samples"'),
        ({"metadata": {"owner.name": "ops"}}, 'has an object under "owner"'),
        ({"group_by": "metadata.samples"}, "more than 100 values"),
        ({"group_by": "metadata.line_offset"}, "not indexed"),
        ({"group_by": "metadata"}, "must have a metadata key"),
        ({"group_by": "owner"}, "or metadata.KEY"),
    ],
)
def test_inapplicable_filter_is_rejected(client, arguments, message):
    with assert_error(message_contains=message):
        list_names(client, **arguments)


def test_entry_past_limit_is_ignored_if_another_key_excludes_it(client):
    assert list_names(client, metadata={"samples": 1, "owner": "web"}) == set()


def test_groups_count_list_elements_and_report_truncation(client):
    assert count_groups(client, "owner") == {"ops": 2, "web": 2, "Ops": 1, None: 2}
    assert count_groups(client, "owner", metadata={"urgent": True}) == {"ops": 2, "web": 1}
    assert count_groups(client, "owner", offset=3) == {"Ops": 1}
    assert count_groups(client, "log.level") == {"": 1, None: 5}

    reply = client.call("list", project=client.name, group_by="Metadata.notes", limit=2)
    assert reply["groups"][1] == {
        "value": LONG_VALUE[: limits.MAX_INDEXED_VALUE_LENGTH] + "…",
        "count": 1,
        "value_truncated": True,
    }
    assert (reply["total_groups"], "2 of 3 groups" in reply["message"]) == (3, True)


def test_as_of_uses_earlier_metadata(project_client):
    import_metadata(
        project_client, changed={"owner": "ops", "samples": list(range(101))}, same={"owner": "ops"}
    )
    as_of = max(
        revision.at for revision in project_client.store.history(project=project_client.name).revisions
    )
    project_client.update_entry("changed", metadata={"owner": "web"})

    assert list_names(project_client, metadata={"owner": "ops"}) == {"same"}
    assert list_names(project_client, metadata={"owner": "ops"}, as_of=as_of) == {"changed", "same"}
    assert project_client.search_names(metadata={"owner": "web"}, as_of=as_of) == []
    assert count_groups(project_client, "owner", as_of=as_of) == {"ops": 2}
    assert list_names(project_client, metadata={"samples": 1}) == set()
    with assert_error(message_contains="more than 100 values"):
        project_client.search(query="otters", metadata={"samples": 1}, as_of=as_of)


def test_groups_and_errors_cover_only_callers_scope(isolated_project):
    other_project = ProjectClient(isolated_project.store)
    import_metadata(isolated_project, visible={"owner": "ops"})
    import_metadata(other_project, hidden={"owner": "legal"}, overflow={"owner": list(range(101))})
    scoped_client = create_scoped_client(isolated_project.store, isolated_project.name)

    assert scoped_client.call("list", group_by="metadata.owner")["groups"] == [{"value": "ops", "count": 1}]
    assert scoped_client.list(metadata={"owner": "legal"}).total_count == 0


def test_erase_and_redact_remove_values_from_index(profile):
    environment = profile.create_environment()
    with open_store(environment, judge_in_background=False) as store:
        client = ProjectClient(store)
        import_metadata(client, erased={"owner": "erased-owner"}, redacted={"owner": "secret-owner"})
        # Enough text for the embedded index to save a snapshot.
        import_metadata(client, **{f"filler_{index}": {"notes": f"{index} " * 8000} for index in range(4)})
        store.settle(judge=False)
        assert count_groups(client, "owner").keys() == {"erased-owner", "secret-owner", None}
    with open_store(environment, judge_in_background=False) as store:
        client.store, client.call = store, store.call
        if "RICKHOUSE_HOME" in environment:
            assert any(name.endswith(".arrays") for name in find_traces(environment, store, "erased-owner"))
        store.erase(client.get_id("erased"))
        store.redact("secret-owner")
        for value in ("erased-owner", "secret-owner"):
            assert value not in count_groups(client, "owner")
            assert list_names(client, metadata={"owner": value}) == set()
            assert find_traces(environment, store, value) == set()


def test_upgraded_released_store_is_filtered_and_grouped(profile):
    environment = FORMAT_2.restore_store(profile.create_environment())
    lines = FORMAT_2.read_expected(environment)["lines"]
    paths = {line["id"]: line["metadata"].get("path") for line in lines}
    selected_paths = sorted(set(filter(None, paths.values())))[:3]
    expected_ids = {entry_id for entry_id, path in paths.items() if path in selected_paths}
    with open_store(environment, judge_in_background=False) as store:
        upgrade_store(store.connection.context)
        arguments = {"metadata": {"path": selected_paths}, "status": "any", "limit": 200}
        assert {entry.id for entry in store.list(**arguments).entries} == expected_ids
        assert {result.entry.id for result in store.search("notes", **arguments).results} == expected_ids
        groups = store.list(group_by="metadata.path", **arguments).groups
        assert sorted(group.value for group in groups) == selected_paths
        assert len(selected_paths) == 3
