"""Reading JSON Lines and JSON documents."""

import gzip
import json

import pytest

from rickhouse.domain import limits
from rickhouse.settings import get_current_user
from tests.importing.helpers import get_outgoing_links, import_path, write_files

ENTRIES = [{"content": "Café\u2028open"}, {"content": "Two", "tags": ["a"]}]
LINES = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in ENTRIES)
FORMATS = {
    "lines": LINES,
    "windows": "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "joined": "\ufeff" + LINES.replace("\n", "\n\ufeff", 1).rstrip(),
    "array": json.dumps(ENTRIES),
    "indented": json.dumps(ENTRIES, indent=2),
    "jq": "\n".join(json.dumps(entry, indent=2) for entry in ENTRIES),
    "wrapped": json.dumps({"count": 2, "items": ENTRIES}),
    "wrapped by hand": '{"entries": [\n' + ",\n".join(map(json.dumps, ENTRIES)) + "\n]}",
}


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "unnamed"])
@pytest.mark.parametrize("format_name", FORMATS)
def test_json_format_is_detected_under_any_file_name(read_file, name, format_name):
    for data in (FORMATS[format_name], gzip.compress(FORMATS[format_name].encode())):
        result = read_file(name, data)
        assert (result.entries, result.errors, result.warnings) == (ENTRIES, [], [])


def test_synonyms_map_to_fields_and_unknown_keys_to_metadata(read_file):
    record = {"Text": "a", "body": "b", "Labels": "x, y", "type": "Idea", "author": "", "title": "T", "n": 1}
    assert read_file("a.jsonl", json.dumps(record | {"metadata": {"date": "?"}})).entries == [
        {
            "content": "a",
            "tags": ["x", "y"],
            "entry_type": "idea",
            "author": None,
            "metadata": {"body": "b", "title": "T", "n": 1, "date": "?"},
        }
    ]


def test_invalid_value_under_synonym_warns_once(read_file):
    result = read_file("a.jsonl", '{"content": "a", "type": "bug"}\n' * 2)
    assert result.entries == [{"content": "a", "metadata": {"type": "bug"}}] * 2
    assert (result.errors, len(result.warnings)) == ([], 1)


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        (b'{"content": "a"', "is not valid JSON: EOF"),
        (b'{"content": "a",}', "trailing comma"),
        (b"// remark", "remove the comment"),
        (b"```", "remove the Markdown fence"),
        (b'{"content": "a", "n": NaN}', "expected value at column 23"),
        (b'{"content": "\\ud83d"}', "hex escape at column 20"),
        (b'{"content": "caf\xe9"}', "is not UTF-8"),
        (b'"text"', "is not a JSON object"),
        (b'{"content": "a", "entry_type": "bug"}', "entry_type 'bug' is not one of session, "),
        (b'{"content": "a", "created_at": "soon"}', "created_at 'soon' is not a complete, valid date"),
    ],
)
def test_invalid_line_is_reported_and_skipped(read_file, line, expected_message):
    result = read_file("a.jsonl", b'{"content": "one"}\n\n' + line + b'\n{"content": "two"}')
    [error] = result.errors
    assert (result.contents, error[:8]) == (["one", "two"], "line 3: ")
    assert expected_message in error


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            '[\n{"content": "a"},]',
            "line 2: is not valid JSON: Illegal trailing comma before end of array at column 17.",
        ),
        ('```json\n[{"content": "a"}]\n```', "line 1: is not valid JSON: remove the Markdown fence."),
        ('[\n// remark\n{"content": "a"}]', "line 2: is not valid JSON: remove the comment."),
        (
            '[{"content": "a", "n": [1,2]}\n{}]',
            "line 2: is not valid JSON: Expecting ',' delimiter at column 1.",
        ),
    ],
)
def test_invalid_document_reports_cause_and_line(read_file, text, expected_message):
    assert read_file("a.json", text).errors == [f"{expected_message} The rest was not read."]


def test_invalid_array_item_is_reported_and_skipped(read_file):
    result = read_file("a.json", '[{"content": "a", "n": NaN}, 7, {"content": "b"}]')
    assert (result.contents, [error[:7] for error in result.errors]) == (["b"], ["entry 1", "entry 2"])
    assert "contains NaN" in result.errors[0]


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (LINES.encode("utf-16"), "is not UTF-8 text. Save the file as UTF-8."),
        (b"PK\x03\x04\x14\x00\x00\x00", "with its own suffix"),
        (gzip.compress(LINES.encode(), mtime=0)[:-12], "the gzip data is truncated"),
        (b"Some prose.", "is neither JSON nor a table"),
    ],
    ids=["utf-16", "workbook", "gzip", "prose"],
)
def test_unsupported_file_reports_cause(read_file, data, expected_message):
    assert expected_message in read_file("unnamed", data).errors[-1]


def test_empty_file_warns(read_file, tmp_path):
    assert read_file("a.jsonl", "\n").warnings == [f"{tmp_path / 'a.jsonl'}: is empty."]


def test_import_applies_defaults_creates_links_and_reports_failures(local, tmp_path):
    lines = [
        {"id": 1, "content": "Soup.", "links": [2, {"to_id": 2, "relation_type": "blocks"}]},
        {"id": 1, "content": "A second use of the id."},
        {"author": "ops"},
        {"content": "x" * (limits.MAX_CONTENT_BYTES + 1)},
        {"id": 2, "content": "Redis.", "links": [{"to_id": 1, "relation_type": "loves"}]},
    ]
    path, diagnostics = write_files(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, lines))}) / "a.jsonl", []
    report = import_path(local, path, on_diagnostic=diagnostics.append)
    assert (report.entries, report.relations) == ({"created": 2, "failed": 3}, {"created": 2, "failed": 1})
    assert sorted(diagnostic.location for diagnostic in diagnostics) == [
        "line 2",
        "line 3",
        "line 4",
        "line 5",
    ]
    entry = local.get("1")
    assert (entry.content, entry.entry_type, entry.source) == ("Soup.", "inbox", "import")
    assert entry.author == get_current_user()
    assert get_outgoing_links(local, "1") == {("related", "2"), ("blocks", "2")}
