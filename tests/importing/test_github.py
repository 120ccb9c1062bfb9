"""Importing GitHub issues from `gh issue list --json` and from the REST API."""

import json

import pytest

from rickhouse.domain import limits
from tests.importing.helpers import get_outgoing_links, import_path, write_files

URL = "https://github.com/acme/api/issues/7"
GH_ISSUE = {
    "id": "I_kwDOA",
    "number": 7,
    "url": URL,
    "title": "Export stops",
    "body": "At row 500.\r\nEvery time.",
    "state": "OPEN",
    "author": {"id": "U_1", "is_bot": False, "login": "reporter", "name": "Full Name"},
    "labels": [{"id": "LA_1", "name": "bug", "color": "aa0000"}, {"name": "area/"}],
    "createdAt": "2026-03-01T09:30:00Z",
    "updatedAt": "2026-03-02T09:30:00Z",
    "comments": [],
}
REST_ISSUE = {
    "id": 90210,
    "node_id": "I_kwDOA",
    "number": 7,
    "url": "https://api.github.com/repos/acme/api/issues/7",
    "html_url": URL,
    "title": "Export stops",
    "body": "At row 500.\r\nEvery time.",
    "state": "open",
    "user": {"id": 1, "login": "reporter", "type": "User"},
    "labels": [{"id": 5, "name": "bug"}, {"name": "area/"}],
    "milestone": None,
    "type": None,
    "created_at": "2026-03-01T09:30:00Z",
    "updated_at": "2026-03-02T09:30:00Z",
    "comments": 0,
}
OTHER_ISSUE = REST_ISSUE | {"html_url": "https://github.com/acme/web/pull/7", "body": None}
COMMENT = {"author": {"login": "ops"}, "body": "The cursor expires.", "createdAt": "2026-03-02T09:30:00Z"}


def test_both_shapes_yield_same_entry(read_file):
    [entry] = read_file("gh.json", json.dumps([GH_ISSUE])).entries
    assert read_file("rest.json", json.dumps([REST_ISSUE])).entries == [entry]
    assert entry == {
        "id": "github-acme.api-7",
        "content": "# Export stops\n\nAt row 500.\nEvery time.",
        "entry_type": "github",
        "author": "reporter",
        "tags": ["bug", "area"],
        "created_at": "2026-03-01T09:30:00Z",
        "updated_at": "2026-03-02T09:30:00Z",
        "metadata": {
            "title": "Export stops",
            "number": 7,
            "external_id": "acme/api#7",
            "state": "open",
            "source_sections": {"body": True, "comments": False},
            "url": URL,
            "repo": "acme/api",
        },
    }


@pytest.mark.parametrize("name", ["issues.json", "unnamed"])
@pytest.mark.parametrize("is_slurped", [False, True])
@pytest.mark.parametrize("is_search", [False, True])
def test_overlapping_pages_yield_each_issue_once(read_file, name, is_slurped, is_search):
    pages = [[REST_ISSUE], [REST_ISSUE, OTHER_ISSUE], []]
    pages = [{"total_count": 2, "items": page} for page in pages] if is_search else pages
    result = read_file(name, json.dumps(pages) if is_slurped else "".join(map(json.dumps, pages)))
    assert [entry["id"] for entry in result.entries] == ["github-acme.api-7", "github-acme.web-7"]
    assert (result.errors, result.warnings) == ([], [])


def test_reimport_updates_issue_and_links_listed_comment(local, tmp_path):
    listed_comment = {
        "id": 3,
        "node_id": "IC_1",
        "html_url": f"{URL}#issuecomment-3",
        "user": {"login": "qa"},
        "body": "Confirmed.",
    }
    files = {"rest.json": REST_ISSUE, "gh.json": GH_ISSUE | {"comments": [COMMENT]}, "c.json": listed_comment}
    write_files(tmp_path, {name: json.dumps([value]) for name, value in files.items()})
    reports = [import_path(local, tmp_path / name) for name in files]
    assert [report.entries for report in reports] == [{"created": 1}, {"updated": 1}, {"created": 1}]
    assert not any(report.unsearchable_columns for report in reports)
    assert local.get("github-acme.api-7").content.endswith("**ops** (2026-03-02): The cursor expires.")
    comment = local.get("github-acme.api-7-issuecomment-3")
    assert (comment.author, comment.content) == ("qa", "**qa**: Confirmed.")
    assert get_outgoing_links(local, comment.id) == {("related", "github-acme.api-7")}


def test_missing_url_and_counted_comments_warn_once(read_file):
    issues = [{"number": number, "title": "Dark theme", "body": ""} for number in (1, 2)]
    result = read_file("a.json", json.dumps([*issues, REST_ISSUE | {"comments": 2}]))
    assert [entry.get("id") for entry in result.entries] == [None, None, "github-acme.api-7"]
    [url_warning, comments_warning] = result.warnings
    assert "Add url" in url_warning
    assert "issues/comments" in comments_warning


@pytest.mark.parametrize(
    "record",
    [
        {"id": "a", "title": "Read later", "url": URL, "body": "Text"},
        {"id": "a", "number": 1, "title": "Chapter", "body": "Text"},
        {"id": "a", "number": 7, "title": "Read later", "url": URL, "content": "Text"},
    ],
)
def test_similar_record_is_not_converted(read_file, record):
    [entry] = read_file("a.json", json.dumps([record])).entries
    assert (entry["id"], entry["content"]) == ("a", "Text")


@pytest.mark.parametrize(
    "fields", [{"project": "a"}, {"Tags": ["a"]}, {"status": "archived"}, {"id": "my-bug"}]
)
@pytest.mark.parametrize("extra_fields", [{}, {"node_id": "I_1"}])
def test_record_with_entry_field_is_not_converted(read_file, fields, extra_fields):
    record = {"number": 7, "url": URL, "title": "Secret", "body": "Text"} | fields | extra_fields
    [entry] = read_file("a.json", json.dumps([record])).entries
    assert entry["content"] == "Text"
    assert all(entry[key.lower()] == value for key, value in fields.items())


def test_narrower_export_does_not_remove_text(local, tmp_path):
    def import_record(record, **options):
        return import_path(
            local, write_files(tmp_path, {"a.json": json.dumps([record])}) / "a.json", **options
        )

    import_record(GH_ISSUE | {"comments": [COMMENT]})
    diagnostics = []
    for record in (
        {"number": 7, "url": URL, "title": "Export stops"},
        REST_ISSUE | {"comments": 1},
        GH_ISSUE | {"comments": None},
    ):
        assert import_record(record, on_diagnostic=diagnostics.append).entries == {"failed": 1}
    assert "lacks: body, comments." in diagnostics[0].message
    assert "The cursor expires." in local.get("github-acme.api-7").content
    assert import_record(GH_ISSUE).entries == {"updated": 1}


def test_records_without_url_keep_generic_identity(local, tmp_path):
    records = [{"number": 1, "title": "Login", "body": body} for body in ("Safari fails.", "Chrome works.")]
    path = write_files(tmp_path, {"a.json": json.dumps(records)}) / "a.json"
    assert import_path(local, path).entries == {"created": 2}
    lines = [{"content": record["body"], "metadata": {"number": 1, "title": "Login"}} for record in records]
    path.write_text(json.dumps(lines))
    assert import_path(local, path).entries == {"unchanged": 2}


def test_invalid_issue_fails_alone(read_file):
    result = read_file("a.json", json.dumps([GH_ISSUE | {"body": ["a"]}, OTHER_ISSUE]))
    assert result.contents == ["# Export stops"]
    assert result.errors == ["entry 1: has an invalid body: Input should be a valid string."]


def test_overlong_issue_is_split(read_file):
    comments = [COMMENT | {"body": f"{index} {'word ' * 10_000}"} for index in range(3)]
    contents = read_file("a.json", json.dumps([GH_ISSUE | {"comments": comments}])).contents
    assert max(map(len, contents)) <= limits.MAX_CONTENT_BYTES
    assert sum(content.count("word") for content in contents) == 30_000
