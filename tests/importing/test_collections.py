"""Import options belong to a collection, and no import moves text to the readers of another project."""

import json

import pytest

from rickhouse import Rickhouse
from rickhouse.importing.loader import Loader
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import SourceRecord
from tests.importing.helpers import get_entries_by_path, import_path, write_files
from tests.support.profiles import assert_error, create_scoped_client

FILES = {"a.md": "Hello.", "private/pay.md": "The salary is 90k."}
PLAN = "---\nproject: {}\n---\n# Plan\n\nThe plan is {}.\n\nThe date is open.\n"


def export_as(store, project):
    return json.dumps(list(create_scoped_client(store, project).export()))


def get_projects(store):
    return {path: entry.project for path, entry in get_entries_by_path(store).items()}


@pytest.mark.parametrize("origin", ["same directory", "moved directory", "restored export"])
def test_later_import_uses_stored_options(local, notes_directory, tmp_path, origin):
    import_path(
        local,
        write_files(notes_directory, FILES),
        collection="team",
        project="hr",
        tags=["staff"],
        excluded=["private/"],
    )
    directory = notes_directory.rename(tmp_path / "moved") if origin == "moved directory" else notes_directory
    with Rickhouse.open(tmp_path / "restored") as restored:
        Loader(restored).load(Source([SourceRecord("line", line) for line in local.export()]))
        store = restored if origin == "restored export" else local
        assert import_path(store, directory).entries == {"unchanged": 1}
        import_path(store, write_files(directory, {"b.md": "New."}))
        labels = {path: (entry.project, entry.tags) for path, entry in get_entries_by_path(store).items()}
    assert labels == {"a.md": ("hr", ["staff"]), "b.md": ("hr", ["staff"])}


def test_exclusions_accumulate_until_admin_resets_them(local, notes_directory):
    import_path(
        local,
        write_files(notes_directory, FILES | {"b.md": "Draft."}),
        project="hr",
        tags=["x"],
        excluded=["private/"],
    )
    assert import_path(local, notes_directory, excluded=["b.md"]).left_out == {"excluded": 2}
    assert import_path(local, notes_directory / "b.md").left_out == {"excluded": 1}
    with assert_error("FORBIDDEN", message_contains="admin"):
        import_path(create_scoped_client(local, "hr", role="write"), notes_directory, reset_options=True)
    import_path(local, notes_directory, reset_options=True)
    assert get_projects(local) == dict.fromkeys([*FILES, "b.md"], "hr")
    assert get_entries_by_path(local)["a.md"].tags == []


@pytest.mark.parametrize("subdirectory_first", [True, False])
def test_subdirectory_keeps_project_when_parent_is_imported(local, notes_directory, subdirectory_first):
    write_files(notes_directory, FILES)
    if not subdirectory_first:
        import_path(local, notes_directory)
    import_path(local, notes_directory / "private", project="hr")
    import_path(local, write_files(notes_directory, {"private/bonus.md": "The bonus is 5k."}))
    assert get_projects(local) == {"a.md": None, "private/pay.md": "hr", "private/bonus.md": "hr"}
    assert local.list().total_count == 3


@pytest.mark.parametrize("as_limited_caller", [True, False])
def test_same_path_in_two_projects_creates_two_collections(local, notes_directory, as_limited_caller):
    for project, text in (
        ("web", "Deploy on Monday."),
        ("hr", "The salary is 90k."),
        ("web", "Deploy today."),
    ):
        store = create_scoped_client(local, project) if as_limited_caller else local
        assert import_path(store, write_files(notes_directory, {"a.md": text}), project=project).succeeded
    entries = local.list(output_mode="full").entries
    assert {entry.project: entry.content.split("\n")[-1] for entry in entries} == {
        "web": "Deploy today.",
        "hr": "The salary is 90k.",
    }
    assert "90k" not in export_as(local, "web")
    assert [
        collection.project
        for collection in create_scoped_client(local, "web").collections("list").collections
    ] == ["web"]


@pytest.mark.parametrize("row_id", ["policy", "1"])
@pytest.mark.parametrize("second_file", ["web.jsonl", "hr.jsonl"])
def test_row_never_updates_entry_of_another_project(local, tmp_path, row_id, second_file):
    def import_row(name, content, **options):
        write_files(tmp_path, {name: json.dumps({"id": row_id, "content": content})})
        return import_path(local, tmp_path / name, **options).entries

    import_row("web.jsonl", "Deploy on Monday.", project="web")
    assert import_row(second_file, "The salary is 90k.", project="hr") == {"created": 1}
    assert import_row(second_file, "The salary is 95k.") == {"updated": 1}
    assert local.get(row_id).content == "Deploy on Monday."
    assert "salary" not in export_as(local, "web")


def test_source_moves_unedited_note_to_new_project(local, notes_directory):
    import_path(local, write_files(notes_directory, {"plan.md": PLAN.format("web", "open")}))
    assert import_path(
        local, write_files(notes_directory, {"plan.md": PLAN.format("hr", "secret")})
    ).entries == {"updated": 1}
    assert (get_projects(local), export_as(local, "web")) == ({"plan.md": "hr"}, "[]")


def test_project_change_conflicts_with_store_edits(local, notes_directory):
    import_path(local, write_files(notes_directory, {"plan.md": PLAN.format("hr", "secret")}))
    entry = get_entries_by_path(local)["plan.md"]
    edited = local.update(entry.id, content=entry.content.replace("date is open", "date is confidential"))
    diagnostics = []
    write_files(notes_directory, {"plan.md": PLAN.format("web", "public")})
    assert import_path(local, notes_directory, on_diagnostic=diagnostics.append).entries == {"conflict": 1}
    assert ("same project" in diagnostics[0].message, export_as(local, "web")) == (True, "[]")
    assert local.get(entry.id).version == edited.version
    local.update(entry.id, project="web")
    assert import_path(local, notes_directory).entries == {"merged": 1}


def test_source_text_is_not_merged_into_another_project(local, notes_directory):
    import_path(local, write_files(notes_directory, {"plan.md": PLAN.format("hr", "open")}))
    local.update(get_entries_by_path(local)["plan.md"].id, project="web")
    assert import_path(
        local, write_files(notes_directory, {"plan.md": PLAN.format("hr", "secret")})
    ).entries == {"conflict": 1}
    assert "secret" not in export_as(local, "web")


def test_renamed_note_keeps_project(local, notes_directory):
    import_path(local, write_files(notes_directory, FILES) / "private", project="hr")
    import_path(local, notes_directory, project="web")
    (notes_directory / "private").rename(notes_directory / "people")
    diagnostics = []
    import_path(local, notes_directory, on_diagnostic=diagnostics.append)
    assert "keeps its project" in diagnostics[0].message
    assert (
        import_path(local, write_files(notes_directory, {"people/pay.md": "The salary is 95k."})).entries[
            "conflict"
        ]
        == 1
    )
    assert import_path(local, notes_directory / "people", project="hr").entries == {"updated": 1}
    assert get_projects(local) == {"a.md": "web", "people/pay.md": "hr"}


@pytest.mark.parametrize("is_copy", [True, False])
def test_second_collection_of_same_notes_inherits_restrictions(local, notes_directory, tmp_path, is_copy):
    files, diagnostics = FILES | {"b.md": "Second.", "c.md": "Third."}, []
    import_path(local, write_files(notes_directory, files), project="hr", excluded=["private/"])
    if is_copy:
        import_path(
            local,
            write_files(tmp_path / "copy", files | {"c.md": "Edited."}),
            on_diagnostic=diagnostics.append,
        )
    else:
        import_path(local, notes_directory, collection="handbook", on_diagnostic=diagnostics.append)
    assert [entry.project for entry in local.list().entries] == ["hr"] * 6
    assert "imported separately" in diagnostics[0].message


def test_directory_moved_into_another_collection_keeps_entries(local, notes_directory, tmp_path):
    import_path(local, write_files(tmp_path / "hr", {"pay.md": "The salary is 90k."}), project="hr")
    import_path(local, write_files(notes_directory, {"a.md": "Hello."}))
    import_path(local, (tmp_path / "hr").rename(notes_directory / "hr"))
    import_path(local, notes_directory)
    assert (get_projects(local), local.list().total_count) == ({"a.md": None, "hr/pay.md": "hr"}, 2)


@pytest.mark.parametrize("is_import", [True, False])
def test_proposal_moves_to_project_of_its_note(local, notes_directory, is_import):
    import_path(local, write_files(notes_directory, {"a.md": "Wait 30 days."}))
    entry_id = get_entries_by_path(local)["a.md"].id
    local.update(entry_id, content="# a\n\nWait 60 days.")
    assert import_path(local, write_files(notes_directory, {"a.md": "Wait 90 days."})).entries == {
        "conflict": 1
    }
    if is_import:
        import_path(local, notes_directory, project="hr")
    else:
        local.update(entry_id, project="hr")
    assert [entry.project for entry in local.list(status="any").entries] == ["hr", "hr"]


def test_limited_caller_sees_no_options_of_another_project(local, notes_directory):
    import_path(local, write_files(notes_directory, FILES) / "private/pay.md", project="hr")
    import_path(local, notes_directory, project="web")
    assert (
        "pay.md"
        not in export_as(local, "web") + create_scoped_client(local, "web").collections("list").to_json()
    )


def test_restored_export_applies_project_and_skips_erased_notes(local, notes_directory, tmp_path):
    import_path(local, write_files(notes_directory, FILES))
    local.erase(get_entries_by_path(local)["private/pay.md"].id)
    with Rickhouse.open(tmp_path / "restored") as restored:
        Loader(restored).load(Source([SourceRecord("line", line) for line in local.export()]), project="hr")
        assert import_path(restored, notes_directory).left_out == {"erased": 1}
        assert get_projects(restored) == {"a.md": "hr"}


def test_enclosing_project_overrides_project_of_similar_collection(local, notes_directory, tmp_path):
    template = {"a.md": "First.", "b.md": "Second.", "c.md": "Third."}
    import_path(local, write_files(tmp_path / "template", template))
    import_path(local, write_files(notes_directory, {"start.md": "Hello."}), project="hr", excluded=["case/"])
    import_path(local, write_files(notes_directory / "case", template | {"c.md": "The salary is 90k."}))
    assert local.list(project="hr").total_count == 4


@pytest.mark.parametrize("pattern", ["private/", "team/private/", "*/private/", "**/private/**", "pay.md"])
def test_copied_subdirectory_inherits_root_exclusions(local, notes_directory, tmp_path, pattern):
    files = FILES | {"b.md": "Second.", "c.md": "Third."}
    import_path(local, write_files(notes_directory / "team", files).parent, excluded=[pattern])
    report = import_path(local, write_files(tmp_path / "copy", files | {"c.md": "Edited."}))
    assert (report.entries, report.left_out) == ({"created": 3}, {"excluded": 1})


def test_copy_inside_project_never_updates_template(local, notes_directory, tmp_path):
    template = {"a.md": "First.", "b.md": "Second.", "sub/c.md": "Third."}
    import_path(local, write_files(tmp_path / "template", template))
    import_path(local, tmp_path / "template/sub", project="web")
    import_path(local, write_files(notes_directory, {"start.md": "Hello."}), project="hr", excluded=["case/"])
    for files in (template, {"a.md": "The salary is 90k.", "sub/c.md": "The salary is 95k."}):
        import_path(local, write_files(notes_directory / "case", files))
    entries = local.list(output_mode="full").entries
    assert [entry.project for entry in entries if "salary" in entry.content] == ["hr", "hr"]
