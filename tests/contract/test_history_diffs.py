"""`history` reports shortened differences, and returns whole diffs on request."""

import pytest

from rickhouse import InvalidParamsError

TEXT = "\n".join(f"Lifeboat {name} carries 30 passengers at most." for name in "ABCDEFGHI")


def test_shortened_differences_are_flagged_and_diff_returns_all(project_client):
    entry_id = project_client.store_entry(TEXT)["entry_id"]
    store = project_client.store
    store.update(entry_id, content=TEXT.replace("30", "60"))
    store.update(entry_id, tags=["boats"])
    assert [revision.truncated for revision in store.history(entry_id).revisions] == [False, True, False]

    [revision] = store.history(entry_id, version=2, diff="full").revisions
    assert (revision.previous_version, revision.diffs["content"].change_count) == (1, 9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"version": 1}, "version requires entry_id"),
        ({"diff": "full"}, "requires entry_id and version"),
        ({"base_version": 1}, "base_version requires entry_id and version"),
    ],
)
def test_dependent_arguments_are_required(project_client, arguments, message):
    with pytest.raises(InvalidParamsError, match=message):
        project_client.store.history(**arguments)
