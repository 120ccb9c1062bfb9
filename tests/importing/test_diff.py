"""`rickhouse diff`: the patch applies with git, and the next import changes nothing."""

import json
import random
import re
import shlex
import subprocess
import unicodedata

import pytest

from benchmarks.processes import run_server
from rickhouse import Rickhouse
from rickhouse.domain import limits
from rickhouse.domain.errors import NotFoundError
from rickhouse.importing.notes.directory_diff import diff_directory
from rickhouse.operations.maintenance.tokens import create_token
from tests.importing.helpers import get_entries_by_path, import_path, write_files
from tests.support.patches import apply_diff, assert_import_changes_nothing
from tests.support.released_stores import run_git
from tests.support.servers import RICKHOUSE, build_environment, run_cli

BODY = "# Birds\n\nOtters swim.\nKites fly.\nTides turn.\n"
HEADERS = [
    "",
    "---\ntitle: Rota\ntags: [a]\n---\n",
    "+++\nowner = 'x'\n+++\n\n",
    "\n\n",
    "---\ntitle: A\nb: [\n---\n",
]
NAMES = [
    "plain",
    "two words",
    'a "quote"',
    "café",
    "cafe\u0301 nfd",
    "日本語",
    "back\\slash",
    "tab\there",
    "sub dir/x",
]
LINES = [
    "",
    "",
    "# Heading {}",
    "Line {}.",
    "  - item {}  ",
    "Tagged #tag{}",
    "Ünï {}\u2028x\x0cy",
    "-- {}",
    "Same.",
]


@pytest.fixture
def local(home):
    with Rickhouse.open(home, judge_in_background=False) as store:
        yield store


def commit_all(repository):
    run_git(repository, "add", "-A")
    run_git(repository, "-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-qm", "Edit")


def edit_note(store, path, old_text, new_text):
    entry = get_entries_by_path(store)[path]
    return store.update(entry.id, content=entry.content.replace(old_text, new_text))


def generate_lines(generator, count):
    return [generator.choice(LINES).format(generator.randrange(1000)) for _ in range(count)]


def generate_file(generator):
    lines = [*generator.choice(HEADERS).split("\n")[:-1], *generate_lines(generator, 8), "Last line."]
    endings = generator.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
    text = "".join(line + generator.choice(endings) for line in lines)
    return generator.choice(["", "\ufeff"]) + generator.choice([text, text.rstrip(), text + "\n"])


def generate_edit(generator, content):
    lines = content.splitlines() if "\r" in content else content.split("\n")
    for _ in range(generator.randint(1, 3)):
        index = generator.choice([0, len(lines), generator.randrange(len(lines) + 1)])
        lines[index : index + generator.randrange(3)] = generate_lines(generator, generator.randrange(3))
    lines.insert(generator.randrange(len(lines) + 1), f"Edit {generator.random()}.")
    return generator.choice(["\n", "\n", "\r\n"]).join(lines) + generator.choice(["", "\n", " \n\n"])


@pytest.mark.parametrize("location", ["root", "subdirectory", "outside git"])
def test_random_edits_round_trip(local, tmp_path, location):
    generator, repository = random.Random(location), tmp_path / "repository"
    files = {f"{name}.md": generate_file(generator) for name in NAMES}
    names = {unicodedata.normalize("NFC", name): name for name in files}
    directory = write_files(repository / "my docs", files)
    if location != "outside git":
        run_git(repository, "init", "-q")
        commit_all(repository)
    import_path(local, directory)
    for round_index in range(3):
        for entry in get_entries_by_path(local).values():
            local.update(entry.id, content=generate_edit(generator, entry.content))
        assert local.status().differing_notes == len(files)
        warnings = apply_diff(local, directory, repository if location == "root" else directory)
        # Unparsable front matter is part of the content, and cannot be edited there.
        unwritable = [path for path in warnings if "b: [" in files[names[path]]]
        assert warnings.keys() == set(unwritable)
        for path in unwritable:
            local.revert(get_entries_by_path(local)[path].id)
        if location != "outside git" and round_index % 2:
            commit_all(repository)
        assert_import_changes_nothing(local, directory)
    for path, original in files.items():
        header = re.match(r"\ufeff?((---|\+\+\+)\s.*?\n\2\r?\n)?", original, re.DOTALL)[0]
        assert (directory / path).read_bytes().startswith(header.encode())


@pytest.mark.parametrize(
    "original",
    [
        "\ufeff---\r\ntitle: Other\n---\r\n\r\nOtters swim.  \nKites fly.\r\nTides turn.  \n\r\n",
        "Otters swim.\r\nKites fly.",
        "Otters swim.\rKites fly.\rTides turn.\r",
        "---\ntitle: A\nb: [\n---\nKites fly.\n",
        f"---\nlarge: {'x' * limits.MAX_METADATA_BYTES}\n---\nKites fly.\nTides turn.\n",
    ],
    ids=["mixed", "no final newline", "carriage returns", "unparsable front matter", "large front matter"],
)
def test_only_edited_bytes_change(local, notes_directory, original):
    import_path(local, write_files(notes_directory, {"a.md": original}))
    edit_note(local, "a.md", "fly", "soar")
    assert apply_diff(local, notes_directory) == {}
    assert (notes_directory / "a.md").read_bytes() == original.replace("fly", "soar").encode()
    assert_import_changes_nothing(local, notes_directory)


def test_derived_fields_are_amended_and_history_is_intact(local, notes_directory):
    import_path(
        local, write_files(notes_directory, {"a.md": "---\nowner: x\n---\n# A birds\n\nKites fly.\n"})
    )
    entry = edit_note(local, "a.md", "A birds", "Raptors\n\n#wild")
    apply_diff(local, notes_directory)
    assert_import_changes_nothing(local, notes_directory)
    versions = [local.get(entry.id, version=version) for version in (1, 2)]
    assert [(version.title, version.tags) for version in versions] == [("A birds", []), ("Raptors", ["wild"])]


def test_front_matter_change_beside_patch_creates_version(local, notes_directory):
    import_path(local, write_files(notes_directory, {"a.md": BODY}))
    entry = edit_note(local, "a.md", "fly", "soar")
    write_files(notes_directory, {"a.md": f"---\ntags: [new]\n---\n{entry.content}"})
    assert import_path(local, notes_directory).entries == {"updated": 1}
    assert local.get(entry.id).version == 3


def test_removed_title_needs_no_patch(local, notes_directory):
    import_path(local, write_files(notes_directory, {"a.md": "Kites fly.\n"}))
    edit_note(local, "a.md", "# a\n\n", "")
    assert diff_directory(local, notes_directory).patches == []
    assert_import_changes_nothing(local, notes_directory)


def test_split_note_keeps_its_parts(local, notes_directory):
    text = "".join(f"Paragraph {index}.{' ' * 4000}End.\r\n\r\n" for index in range(70))
    import_path(local, write_files(notes_directory, {"long.md": text}))
    replacements = {"Paragraph 1.": f"First.\n\nAdded.{' ' * 20_000}Text.", "Paragraph 68.": "Last."}
    entries = local.list(output_mode="full").entries
    for old_text, new_text in replacements.items():
        [entry] = (entry for entry in entries if old_text in entry.content)
        local.update(entry.id, content=entry.content.replace(old_text, new_text))
        text = text.replace(old_text, new_text.replace("\n", "\r\n"))
    assert (len(entries), local.status().differing_notes) == (3, 1)
    assert apply_diff(local, notes_directory) == {}
    assert (notes_directory / "long.md").read_bytes() == text.encode()
    assert_import_changes_nothing(local, notes_directory)
    # The boundaries now differ from the default ones, and a further edit must not move them.
    local.update(entry.id, content=local.get(entry.id).content + "\n\nAppended.")
    assert import_path(local, notes_directory).entries == {"unchanged": 3}
    apply_diff(local, notes_directory)
    assert_import_changes_nothing(local, notes_directory)


def test_file_changes_are_never_reverted(local, notes_directory):
    import_path(local, write_files(notes_directory, {"merged.md": BODY, "conflict.md": f"{BODY}End.\n"}))
    for path in ("merged.md", "conflict.md"):
        edit_note(local, path, "fly", "soar")
    files = {"merged.md": BODY.replace("swim", "dive"), "conflict.md": BODY.replace("fly", "drift")}
    write_files(notes_directory, files)
    [(path, message)] = apply_diff(local, notes_directory).items()
    assert (path, message.split()[0]) == ("conflict.md", "conflicts")
    assert (notes_directory / "merged.md").read_text() == files["merged.md"].replace("fly", "soar")
    assert import_path(local, notes_directory).differing_notes == 1
    assert "awaits review" in apply_diff(local, notes_directory)["conflict.md"]
    assert (notes_directory / "conflict.md").read_text() == files["conflict.md"]
    [proposal] = local.relations("list_candidates").candidates
    local.relations("resolve_candidate", relation_id=proposal.id, decision="reject")
    assert apply_diff(local, notes_directory) == {}
    assert (notes_directory / "conflict.md").read_text() == BODY.replace("fly", "soar")


def test_unpatchable_changes_are_reported(local, notes_directory):
    files = {f"{name}.md": f"# {name}\n\nText." for name in ("archived", "deleted", "header", "renamed")}
    import_path(local, write_files(notes_directory, files))
    entries = get_entries_by_path(local)
    local.update(entries["archived.md"].id, status="archived")
    local.update(entries["header.md"].id, content="---\nproject: other\n---\nText.")
    for path in ("deleted.md", "renamed.md"):
        edit_note(local, path, "Text", "Edited")
    (notes_directory / "deleted.md").unlink()
    (notes_directory / "renamed.md").rename(notes_directory / "moved.md")
    warnings = apply_diff(local, notes_directory)
    assert warnings.keys() == {"archived.md", "deleted.md", "header.md", "moved.md"}
    assert (notes_directory / "header.md").read_text() == files["header.md"]
    assert (notes_directory / "moved.md").read_text() == files["renamed.md"]


@pytest.mark.parametrize("moved_path", ["file", "directory"])
def test_moved_note_is_omitted_until_imported(local, notes_directory, moved_path):
    import_path(local, write_files(notes_directory, {"old.md": "Backups run nightly.\n"}))
    entry = edit_note(local, "old.md", "nightly", "hourly")
    if moved_path == "file":
        path = (notes_directory / "old.md").rename(notes_directory / "new.md")
    else:
        path = notes_directory.rename(notes_directory.with_name("moved")) / "old.md"
    assert "Import it first" in apply_diff(local, path.parent)[path.name]
    import_path(local, path.parent)
    assert apply_diff(local, path.parent) == {}
    assert path.read_text() == "Backups run hourly.\n"
    assert_import_changes_nothing(local, path.parent)
    assert [stored.id for stored in local.list().entries] == [entry.id]


@pytest.mark.parametrize("body", ["Use hunter2secret now.", "Ask the owner."])
def test_redacted_front_matter_is_reported(local, notes_directory, body):
    front_matter = {
        "value.md": "token: hunter2secret",
        "key.md": "tokens: {hunter2secret: [1]}",
        "title.md": "title: Key hunter2secret",
        "tag.md": "tags: [hunter2secret]",
        "author.md": "author: hunter2secret",
    }
    files = {path: f"---\n{line}\n---\n{body}\n" for path, line in front_matter.items()}
    files["heading.md"] = "# Heading hunter2secret\n\nTagged #hunter2secret\n"
    files["literal.md"] = "---\nsummary: More… [redacted]\n---\nText.\n"
    import_path(local, write_files(notes_directory, files))
    local.redact("hunter2secret")
    warnings = apply_diff(local, notes_directory)
    assert warnings.keys() == front_matter.keys()
    assert all("redacted" in message and "hunter2" not in message for message in warnings.values())
    import_path(local, notes_directory)
    assert "hunter2" not in str(list(local.export()))
    for path in map(notes_directory.joinpath, front_matter):
        path.write_text(path.read_text().replace("hunter2secret", '"[redacted]"').replace('Key "', '"Key '))
    assert apply_diff(local, notes_directory) == {}


@pytest.mark.parametrize(("is_repository", "expected_count"), [(True, 1), (False, 2)])
def test_unreachable_files_are_reported(
    local, home, notes_directory, monkeypatch, is_repository, expected_count
):
    files = {"a.md": BODY, "sub/b.md": f"{BODY}End.\n"}
    write_files(notes_directory, files)
    if is_repository:
        run_git(notes_directory, "init", "-q")
        commit_all(notes_directory)
    import_path(local, notes_directory, collection="my notes")
    for path in files:
        edit_note(local, path, "fly", "soar")
    monkeypatch.chdir(notes_directory)
    assert "warning" not in run_cli(home, "diff", ".").stderr
    monkeypatch.chdir(notes_directory / "sub")
    warning, command = run_cli(home, "diff", "..", "--collection", "my notes").stderr.split("Run: ")
    assert f"would not patch {expected_count} of 2 files" in warning
    command = command.replace("rickhouse", shlex.quote(str(RICKHOUSE)), 1)
    subprocess.run(["sh", "-c", command], env=build_environment(home), check=True)
    assert all("soar" in (notes_directory / path).read_text() for path in files)


def test_error_names_unknown_collection_and_project(local, notes_directory):
    import_path(local, write_files(notes_directory, {"a.md": BODY}), project="web")
    for directory in (notes_directory, notes_directory.parent):
        with pytest.raises(NotFoundError, match=r"--collection: .* named zz\. .* omit --collection"):
            diff_directory(local, directory, collection="zz")
    with pytest.raises(NotFoundError, match=r"in project hr\. .* --project"):
        diff_directory(local, notes_directory, project="hr")


def test_subdirectory_limits_the_patch(local, notes_directory):
    import_path(local, write_files(notes_directory, {"a.md": BODY, "ops/b.md": f"{BODY}End.\n"}))
    for path in ("a.md", "ops/b.md"):
        edit_note(local, path, "fly", "soar")
    assert apply_diff(local, notes_directory / "ops") == {}
    assert ["soar" in (notes_directory / path).read_text() for path in ("a.md", "ops/b.md")] == [False, True]


def test_commands_count_mark_and_print_bytes(local, home, notes_directory, tmp_path):
    original = "\ufeff# Café\r\n\r\nKites \x1b fly.\r\n"
    assert "no notes were imported" in run_cli(home, "diff", tmp_path, status=1).stderr
    import_path(local, write_files(notes_directory, {"a.md": original}))
    edit_note(local, "a.md", "fly", "soar")
    for arguments in (["status"], ["import", notes_directory]):
        assert "1 note differs from its file; `rickhouse diff" in run_cli(home, *arguments).stdout
    assert "differs from its file" in run_cli(home, "search", "kites").stdout
    token = create_token(local.connection.context.backend.metadata_store, "reader", "read")
    expected_export = json.dumps(list(local.export()))
    with run_server(home) as url:
        environment = build_environment(home, RICKHOUSE_URL=url, RICKHOUSE_TOKEN=token)
        patch = subprocess.check_output([RICKHOUSE, "diff", "vault"], cwd=tmp_path, env=environment)
    assert json.dumps(list(local.export())) == expected_export
    run_git(tmp_path, "apply", standard_input=patch)
    assert (notes_directory / "a.md").read_bytes() == original.replace("fly", "soar").encode()
