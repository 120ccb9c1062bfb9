"""Relations derived from wikilinks and `supersedes` declarations in an entry's content and metadata."""


def get_settled_links(project_client, name):
    project_client.store.settle(judge=False)
    return project_client.get_links(name)


def test_text_link_is_added_and_removed_with_content(project_client):
    project_client.import_entries(rota="# Rota\nWe swap on Mondays.", note="Jazz in June.")
    project_client.update_entry("note", content="See [[rota|who is on call]].")
    assert project_client.get_links("note") == {("note", "rota", "link")}
    project_client.update_entry("note", content="See `[[rota]]`.")
    assert get_settled_links(project_client, "note") == set()


def test_text_link_resolves_when_target_alias_exists(project_client):
    project_client.import_entries(note="See [[Pager]].")
    project_client.import_entries(rota={"content": "We swap on Mondays.", "metadata": {"aliases": ["Pager"]}})
    assert get_settled_links(project_client, "note") == {("note", "rota", "link")}
    project_client.update_entry("rota", clear=["metadata"])
    assert get_settled_links(project_client, "note") == set()


def test_manually_added_link_persists_after_content_change(project_client):
    project_client.import_entries(rota="# Rota\nWe swap on Mondays.", note="See [[Rota]].")
    project_client.store.settle(judge=False)
    project_client.add_relation("note", "rota", "link")
    project_client.update_entry("note", content="Jazz in June.")
    assert get_settled_links(project_client, "note") == {("note", "rota", "link")}


def test_text_link_does_not_resolve_to_another_project(project_client):
    project_client.import_entries(
        rota={"content": f"# {project_client.name}\nWe swap.", "project": f"{project_client.name}-hr"},
        note=f"See [[{project_client.name}]].",
    )
    assert get_settled_links(project_client, "note") == set()


def test_supersedes_can_be_declared_by_either_entry(project_client):
    project_client.import_entries(
        old="# Queue\nStatus: superseded by [[Topics]]",
        new={"content": "# Topics\nWe use SNS.", "metadata": {"supersedes": "Queue"}},
    )
    assert ("new", "old", "supersedes") in get_settled_links(project_client, "old")
    project_client.update_entry("old", content="# Queue\nWe use RabbitMQ.")
    assert get_settled_links(project_client, "old") == {("new", "old", "supersedes")}
    project_client.update_entry("new", clear=["metadata"])
    assert get_settled_links(project_client, "old") == set()
