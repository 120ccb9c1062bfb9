"""Reading notes: front matter, titles, tags, links and size limits."""

import pytest

from rickhouse.domain import limits
from tests.importing.helpers import get_note_links, import_path, read_source, write_files


@pytest.fixture
def read_note(notes_directory):
    def read_entry(text, name="Note.md"):
        result = read_source(write_files(notes_directory, {name: text}))
        assert (result.errors, result.warnings) == ([], [])
        [entry] = result.entries
        return entry

    return read_entry


@pytest.mark.parametrize(
    ("line", "field", "value"),
    [
        ("tags: [Cache, tech/redis]", "tags", ["cache", "tech/redis"]),
        ("Tags:\n  - '#cache'\n  - on call\n  -", "tags", ["cache", "on-call"]),
        ("tag: cache, on call", "tags", ["cache", "on-call"]),
        ("tags: cache infra", "tags", ["cache", "infra"]),
        ("tags: #cache #infra", "tags", ["cache", "infra"]),
        ("tags: [#cache, #infra]", "tags", ["cache", "infra"]),
        ("tags: # none yet", "tags", []),
        ("keywords: [2026, no, 1.10]", "tags", ["2026", "no", "1.10"]),
        ("date: 2026-03-01", "created_at", "2026-03-01"),
        ("Date Created: March 1, 2026 9:30 PM", "created_at", "2026-03-01T21:30:00"),
        ("createdAt: 1772357400000", "created_at", "2026-03-01T09:30:00+00:00"),
        ("created: '[[2026-03-01]]'", "created_at", "2026-03-01"),
        ("date: 2026-05-05\ncreated: 2026-03-01", "created_at", "2026-03-01"),
        ("author: ops", "author", "ops"),
        ("authors: [ops, platform]", "author", "ops, platform"),
        ("author:\n  - '[[teams/platform|platform]]'", "author", "platform"),
        ("type: Meeting", "entry_type", "meeting"),
        ("entry-type: idea", "entry_type", "idea"),
        ("project: billing", "project", "billing"),
    ],
)
def test_front_matter_synonyms_map_to_fields(read_note, line, field, value):
    assert read_note(f"---\n{line}\n---\nText.")[field] == value


def test_unknown_front_matter_goes_to_metadata(read_note, notes_directory):
    entry = read_note(
        "---\nTitle: Locks\nstatus: accepted\ntype: adr\nid: 007\nat: 12:30\npath: x\n"
        "draft: true\nvotes: {for: 3}\n---\nWe use row locks."
    )
    assert entry["metadata"] == {
        "collection": str(notes_directory),
        "path": "Note.md",
        "title": "Locks",
        "line_offset": 10,
        "source_digest": entry["metadata"]["source_digest"],
        "digest": entry["metadata"]["digest"],
        "status": "accepted",
        "type": "adr",
        "id": "007",
        "at": "12:30",
        "note_path": "x",
        "draft": True,
        "votes": {"for": 3},
    }
    assert (entry["status"], entry.get("entry_type")) == ("active", None)


@pytest.mark.parametrize(
    ("text", "title", "content"),
    [
        ("---\ntitle: Locks\n---\nText.", "Locks", "# Locks\n\nText."),
        ("---\ntitle: Locks\n---\n", "Locks", "# Locks"),
        ("# Row *locks*\nText.", "Row locks", None),
        ("Row locks\n===\nText.", "Row locks", None),
        ("<!-- lint -->\n# Locks\nText.", "Locks", None),
        ("## Context\nText.", "Redis", "# Redis\n\n## Context\nText."),
        ("Text.\n\n# Goals", "Redis", "# Redis\n\nText.\n\n# Goals"),
        ("Redis holds sessions.", "Redis", None),
        ("---\nJust prose\n---\nText.", "Redis", "# Redis\n\n---\nJust prose\n---\nText."),
        ("\ufeff---\r\ntitle: Café\r\n---\r\nOne.\r\nTwo.\r\n", "Café", "# Café\n\nOne.\nTwo."),
    ],
)
def test_title_appears_once_in_content(read_note, text, title, content):
    entry = read_note(text, "Redis.md")
    assert (entry["metadata"]["title"], entry["content"]) == (title, content or text)


@pytest.mark.parametrize(
    ("name", "text", "expected_date"),
    [
        ("2026-03-01 standup.md", "Text.", "2026-03-01"),
        ("0001-locks.md", "# 1. Locks\n\nDate: 2026-03-02\n\n## Status", "2026-03-02"),
        ("0001-locks.md", "# Locks\n\n* **Date:** 2026-03-03", "2026-03-03"),
        ("2026-03-01.md", "---\ndate: 2026-03-04\n---\nText.", "2026-03-04"),
        ("2026-99-99.md", "Due date: 2026-03-05", None),
    ],
)
def test_date_is_read_from_file_name_or_body(read_note, name, text, expected_date):
    assert read_note(text, name).get("created_at") == expected_date


def test_inline_tags_are_extracted_outside_code(read_note):
    text = (
        "---\ntags: [cache]\n---\n# Heading\n#Cache #on_call, **#tech/redis** #ข้อมูล #y2k.\n"
        "Not #12, a#b, \\#escaped, `#code`, `Cache`#get or [x](http://host/#anchor).\n\n"
        "```\n#fenced\n```\n\n    #indented\n"
    )
    assert read_note(text)["tags"] == ["cache", "on_call", "tech/redis", "ข้อมูล", "y2k"]


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("[[row locks]] and [[ROW LOCKS]]", ["db/Row Locks.md"]),
        ("[[Row Locks|locking]]", ["db/Row Locks.md"]),
        ("[[Row Locks#Why|why]]", ["db/Row Locks.md"]),
        ("![[Row Locks#^block]]", ["db/Row Locks.md"]),
        ("| [[db/Row Locks.md\\|locks]] |", ["db/Row Locks.md"]),
        ("[[pessimistic]] [[The title]]", ["db/Row Locks.md", "v1.2.md"]),
        ("[[v1.2]]", ["v1.2.md"]),
        ("[[cafe\u0301]]", ["café.txt"]),
        ("[[Twin]] [[db/Twin]]", ["app/Twin.md", "db/Twin.md"]),
        ("---\nup: '[[Row Locks]]'\n---\nText.", ["db/Row Locks.md"]),
        ("[a](../db/Row%20Locks.md#why)", ["db/Row Locks.md"]),
        ("[a](<../db/Row Locks.md>) [b](./Twin.md)", ["db/Row Locks.md", "app/Twin.md"]),
        ("[a](/v1.2.md) [b](../db/)", ["v1.2.md", "db/README.md"]),
        ('[a]({{< relref "v1.2.md" >}}) [b](../../db/Twin/) %% [[Twin]] %%', ["v1.2.md", "db/Twin.md"]),
        ("## Head\n\t\t- See [[Twin]] and [it]([[v1.2]])", ["app/Twin.md", "v1.2.md"]),
        ("## Head\n\t- See [[v1.2]] %% not [[Twin]] %%", ["v1.2.md"]),
        ("!!! note\n\n    See [[v1.2]].\n\n    %%\n    not\n[[Twin]]\n    %%", ["v1.2.md"]),
        ("[a][ref]\n\n[ref]: Twin.md", ["app/Twin.md"]),
        ("`[[Twin]]` `[a](Twin.md)`\n\n~~~\n[[Twin]]\n~~~\n\n    [[Twin]]", []),
        ("[[Missing]] [[Here]] [[#Top]] [a](#top) ![[a.png]] [b](https://host/Twin.md)", []),
    ],
)
def test_note_links_resolve_to_target_paths(local, notes_directory, text, paths):
    other_files = dict.fromkeys(["app/Twin.md", "db/Twin.md", "db/README.md", "café.txt"], "Text.")
    other_files["db/Row Locks.md"] = "---\naliases: [Pessimistic]\n---\nText."
    other_files["v1.2.md"] = "---\ntitle: The title\n---\nText."
    import_path(local, write_files(notes_directory, other_files | {"app/Here.md": text}))
    assert get_note_links(local) == {("app/Here.md", "link", path) for path in paths}


def test_hidden_empty_and_non_note_files_are_skipped(notes_directory):
    notes = ["A.MD", "b.markdown", "c.mdx", "c.rst", "deep/er/d.txt"]
    other_files = [
        ".obsidian/a.md",
        "deep/.trash/a.md",
        ".a.md",
        "node_modules/a/README.md",
        "a.png",
        "logseq/bak/a.md",
    ]
    result = read_source(
        write_files(
            notes_directory, dict.fromkeys(notes + other_files, "Text.") | {"e.md": "", "f.md": " \n"}
        )
    )
    assert sorted(entry["metadata"]["path"] for entry in result.entries) == notes
    assert (result.errors, result.warnings) == ([], [])


def test_symlink_outside_directory_is_not_read(notes_directory, tmp_path):
    write_files(tmp_path, {"outside.md": "Private.", "vault/a.md": "A text."})
    (notes_directory / "b.md").symlink_to(tmp_path / "outside.md")
    (notes_directory / "loop").symlink_to(notes_directory)
    result = read_source(notes_directory)
    assert result.contents == ["A text."]
    assert result.warnings == [
        "b.md: is a symbolic link to a path outside the imported notes, and was not read."
    ]


@pytest.mark.parametrize("invalid_item", ["tags: [a", "created: {{date}}", "a: !unknown b"])
def test_invalid_front_matter_item_remains_in_content(notes_directory, invalid_item):
    result = read_source(
        write_files(notes_directory, {"a.md": f"---\nauthor: ops\n{invalid_item}\n---\n#tag"})
    )
    [entry], [warning] = result.entries, result.warnings
    assert (entry["author"], entry["tags"], result.errors) == ("ops", ["tag"], [])
    assert invalid_item in entry["content"]
    assert invalid_item in warning


def test_invalid_or_oversized_values_are_preserved_with_warnings(notes_directory):
    text = f"---\ndate: 01/02/2026\ntags: [ok, a//b]\nhuge: {'x' * limits.MAX_METADATA_BYTES}\n---\nText."
    result = read_source(write_files(notes_directory, {"a.md": text}))
    [entry] = result.entries
    assert (entry["tags"], entry.get("created_at"), len(result.warnings)) == (["ok"], None, 3)
    assert (entry["metadata"]["date"], entry["metadata"]["other_tags"]) == ("01/02/2026", ["a//b"])
    assert "huge" not in entry["metadata"]
    assert "x" * limits.MAX_METADATA_BYTES in entry["content"]
    assert read_source(notes_directory, day_first=True).entries[0]["created_at"] == "2026-02-01T00:00:00"


def test_non_utf8_note_is_reported(notes_directory):
    result = read_source(write_files(notes_directory, {"a.md": "Café".encode("cp1252"), "b.md": "B text."}))
    assert result.errors == ["a.md: is not UTF-8 text. Save the file as UTF-8."]
    assert result.contents == ["B text."]


@pytest.mark.parametrize("words", ["plain words ", "ฐานข้อมูล "])
def test_oversized_note_is_split_between_paragraphs(notes_directory, words):
    paragraphs = ["# Long", *(f"{number} {words * 100}end." for number in range(250))]
    first, *later_parts = entries = read_source(
        write_files(notes_directory, {"a.md": "\n\n".join(paragraphs)})
    ).entries
    assert len(entries) >= 3
    assert all(len(entry["content"].encode()) <= limits.MAX_CONTENT_BYTES for entry in entries)
    assert [paragraph for entry in entries for paragraph in entry["content"].split("\n\n")] == paragraphs
    assert [(link["relation_type"], link["to_id"]) for link in first["links"]] == [
        ("chunk", part["id"]) for part in later_parts
    ]
    assert {part["metadata"]["part_of"] for part in later_parts} == {first["id"]}


@pytest.mark.parametrize(
    "header",
    [
        "---\ntitle: Drill: restore\ntags: [ops, #on-call]\ndate: 2025-02-03\n---",
        "---\ntitle:\u00a0Drill: restore \ntags :\n\t- #ops\n\t- "
        "#on-call\n\u200bdate:\t2025-02-03\n---\u00a0",
        "---\npermalink: a\n---\n\n---\ntitle: 'Drill: restore'\ntags: ops on-call\ndate: 2025-02-03\n---",
        '+++\ntitle = "Drill: restore"\ntags = ["ops", "on call"]\ndate = 2025-02-03\n+++',
        "title:: Drill: restore\ntags:: ops, [[on call]]\ndate:: [[2025-02-03]]\n",
        "# Drill: restore\n- Start Date: 2025-02-03\n\n#ops #[[on call]] in #FA7722 on #fff %% #pay %%",
    ],
)
def test_front_matter_dialects_yield_same_fields(read_note, header):
    entry = read_note(f"{header}\nText.")
    assert (entry["metadata"]["title"], entry["tags"], entry["created_at"]) == (
        "Drill: restore",
        ["ops", "on-call"],
        "2025-02-03",
    )


@pytest.mark.parametrize(
    "prose", ["Warning: never restart it.\n", "Decision: we keep it: it is cheap.\nThat is all.", "# Top"]
)
def test_prose_between_horizontal_rules_remains_in_content(read_note, prose):
    assert prose in read_note(f"---\n{prose}\n---\nText.")["content"]


@pytest.mark.parametrize(
    ("name", "text", "title"),
    [
        ("a.rst", "=====\nCache\n=====\nText.", "Cache"),
        ("a.adoc", "= Keys\n\nText.", "Keys"),
        ("team___rota%3F.md", "Text.", "team/rota?"),
    ],
)
def test_title_is_read_from_rst_asciidoc_and_logseq_names(read_note, name, text, title):
    assert read_note(text, name)["metadata"]["title"] == title


def test_excalidraw_markup_is_removed(read_note):
    drawing = (
        "==Open it.==\n# Excalidraw Data\n## Text Elements\nFridge ^a1B2c3D4\n\n%%\n## "
        "Drawing\n```json\nQUJD\n```\n%%"
    )
    assert read_note(f"---\nexcalidraw-plugin: parsed\n---\n{drawing}", "Plan.excalidraw.md")[
        "content"
    ].split() == ["#", "Plan", "Fridge"]


def test_comment_in_tab_indented_list_item_adds_no_tag(read_note):
    assert read_note("## Head\n\t- Done #ops %% #salary %%")["tags"] == ["ops"]


def test_emoji_are_valid_tags(read_note):
    assert read_note("Done #🚀 #to-do/✅ #bad")["tags"] == ["🚀", "to-do/✅", "bad"]


def test_yaml_hash_values_and_duplicate_keys_are_preserved(notes_directory):
    [entry] = read_source(
        write_files(notes_directory, {"a.md": "---\ntitle: Fix #12: it\nnote: one\nnote: two\n---\nText."})
    ).entries
    assert (entry["metadata"]["title"], entry["metadata"]["note"], "note: two" in entry["content"]) == (
        "Fix #12: it",
        "one",
        True,
    )
