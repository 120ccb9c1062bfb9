"""`relations(action="reconcile")`. It scans the whole store, so each test has its own."""

import pytest

from rickhouse.operations.graph import identifiers, reconcile
from tests.support.profiles import assert_error, create_scoped_client


@pytest.fixture
def store(isolated_project):
    return isolated_project.store


def import_entry(store, entry_id, content="Text.", project="web", **metadata):
    entry = {"id": entry_id, "content": f"{content} ({entry_id})", "project": project, "metadata": metadata}
    assert store.import_batch(entries=[entry]).entries[0].outcome == "created"


def store_entry(store, content, **metadata):
    fields = {"entry_type": "inbox", "author": "tests", "project": "web"}
    return store.store(content=content, metadata=metadata, **fields).entry_id


def get_links(store, entry_id):
    relations = store.relations("get", entry_id=entry_id, direction="outgoing").relations
    return {relation.to_id: relation.id for relation in relations if relation.relation_type == "link"}


def test_adds_each_kind_once_and_keeps_removed_links_removed(store):
    source_id = store_entry(
        store,
        "See [[entry-1a2b3c4d]], #12, https://example.com/a and https://github.com/acme/app/pull/7.",
        related_entries=["later", "missing"],
    )
    import_entry(store, "later")
    import_entry(store, "1a2b3c4d-0000")
    import_entry(store, "ticket", external_id="#12")
    import_entry(store, "page", external_id="https://example.com/a")
    import_entry(store, "pull", external_id="acme/app#pr-7")
    assert store.call("relations", action="reconcile") == {
        "action": "reconcile", "metadata_links": 1, "wikilink_links": 1, "content_ref_links": 3, "total": 5,
    }  # fmt: skip
    store.update(source_id, tags=["edited"])
    store.settle(judge=False)
    links = get_links(store, source_id)
    assert set(links) == {"later", "1a2b3c4d-0000", "ticket", "page", "pull"}
    assert store.relations("reconcile").total == 0
    assert store.relations("metrics", metric="broken_links").results == []

    for relation_id in links.values():
        store.relations("remove", relation_id=relation_id)
    store.update(source_id, tags=["edited-again"])
    store.settle(judge=False)
    assert (store.relations("reconcile").total, get_links(store, source_id)) == (0, {})


def test_link_that_a_write_created_stays_removed(store):
    import_entry(store, "target")
    source_id = store_entry(store, "Source.", related_entries=["target"])
    store.relations("remove", relation_id=get_links(store, source_id)["target"])
    store.update("target", content="Edited.")
    assert store.relations("reconcile").total == 0


def test_ambiguous_and_cross_project_references_are_not_linked(store):
    import_entry(
        store, "source", "[[entry-aaaaaaaa]] [[entry-bbbbbbbb]] #1 #2 #3 other/app#4 https://a.example"
    )
    import_entry(store, "aaaaaaaa-1", external_id="#1")
    import_entry(store, "aaaaaaaa-2", external_id="1")
    import_entry(store, "bbbbbbbb-1", project="hr", external_id="#2")
    import_entry(store, "shared", project=None, external_id="#3")
    import_entry(store, "local", external_id="#4")
    import_entry(store, "page", project="hr", external_id="https://a.example")
    assert store.relations("reconcile").total == 0


def test_scope_role_and_filters_limit_the_links(store):
    for project in ("web", "hr"):
        import_entry(store, f"{project}-issue", project=project, external_id="acme/app#issue-5")
        import_entry(
            store,
            f"{project}-note",
            "See #5.",
            project,
            external_id="acme/app#pr-6",
            related_entries=["other"],
        )
    import_entry(store, "other", project="legal")
    with assert_error("FORBIDDEN"):
        create_scoped_client(store, "web", role="read").relations("reconcile")
    assert create_scoped_client(store, "web").relations("reconcile").total == 1
    assert (set(get_links(store, "web-note")), get_links(store, "hr-note")) == ({"web-issue"}, {})
    assert store.relations("reconcile", project="hr").total == 2
    assert set(get_links(store, "web-note")) == {"web-issue"}


@pytest.mark.parametrize("is_scoped", [False, True])
def test_steps_resume_from_the_cursor(store, monkeypatch, is_scoped):
    monkeypatch.setattr(reconcile, "ENTRIES_PER_STEP", 2)
    monkeypatch.setattr(reconcile, "LINKS_PER_STEP", 1)
    monkeypatch.setattr(identifiers, "_ID_PAGE_SIZE", 2)
    for number in range(5):
        import_entry(store, f"{number:08}-id", f"See [[entry-{(number + 1) % 5:08}]].")
    client = create_scoped_client(store, "web") if is_scoped else store
    replies = [client.relations("reconcile")]
    while replies[-1].truncated:
        replies.append(client.relations("reconcile", cursor=replies[-1].cursor))
    assert [reply.total for reply in replies if reply.total] == [1] * 5
    with assert_error(message_contains="cursor"):
        create_scoped_client(store, "web").relations("reconcile", cursor="invalid")
