"""Importing a Slack export."""

import json
import shutil

import pytest

from rickhouse.cli.import_command import import_entries
from rickhouse.domain import limits
from rickhouse.domain.errors import InvalidParamsError
from tests.importing.helpers import import_path, read_source, write_files

ROOT_TS, REPLY_TS = "1772357400.000100", "1772530200.000200"
ROOT = {"user": "U1", "ts": ROOT_TS, "thread_ts": ROOT_TS, "text": "Why is it slow?"}
REPLY = {"user": "U2", "ts": REPLY_TS, "thread_ts": ROOT_TS, "text": "A lock.", "subtype": "thread_broadcast"}
JOIN = {"user": "U2", "ts": "1772357000.000100", "subtype": "channel_join", "text": "<@U2> has joined"}
FILES = {
    "users.json": [
        {"id": "U1", "name": "first", "real_name": "First User"},
        {"id": "U2", "name": "second", "profile": {"real_name": "Second User"}},
    ],
    "channels.json": [{"id": "C1", "name": "équipe"}],
    "équipe/2026-03-01.json": [JOIN, ROOT],
    "équipe/2026-03-03.json": [REPLY],
}
PRIVATE_FILES = {
    "groups.json": [{"id": "G1", "name": "payroll"}],
    "dms.json": [{"id": "D1", "members": ["U1", "U2"]}],
    **{f"{name}/2026-03-01.json": [ROOT] for name in ("payroll", "D1", "unlisted")},
}


@pytest.fixture
def write_export(tmp_path):
    """Return a function that writes `FILES` with the given overrides, and returns the directory."""
    return lambda overrides: write_files(
        tmp_path / "export", {name: json.dumps(value) for name, value in (FILES | overrides).items()}
    )


@pytest.mark.parametrize("archive_root", [None, "export", "."])
def test_thread_across_days_is_one_entry(write_export, tmp_path, archive_root):
    path = write_export({})
    if archive_root:
        base_directory = "export" if archive_root == "." else None
        path = shutil.make_archive(tmp_path / "slack", "zip", tmp_path / archive_root, base_directory)
    result = read_source(path)
    [entry] = result.entries
    assert (result.errors, result.warnings) == ([], [])
    assert entry["content"] == (
        "**First User** (2026-03-01): Why is it slow?\n\n**Second User** (2026-03-03): A lock."
    )
    assert (entry["id"], entry["author"], entry["tags"]) == (f"slack-C1-{ROOT_TS}", "First User", ["équipe"])
    assert (entry["created_at"][:19], entry["updated_at"][:10]) == ("2026-03-01T09:30:00", "2026-03-03")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"text": "<@U2> <@U9|guest> <#C1> <!here>"}, "@Second User @guest #équipe @here"),
        ({"text": "<!subteam^S1|@ops> &lt;@U2&gt; &amp;lt;"}, "@ops <@U2> &lt;"),
        ({"text": "<https://example.com/?a=1&amp;copy=2|docs>"}, "[docs](https://example.com/?a=1&copy=2)"),
        ({"text": "", "subtype": "bot_message", "attachments": [{"text": "Build failed"}]}, "Build failed"),
        ({"text": "", "blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "Done"}}]}, "Done"),
        ({"text": "Alert", "blocks": [{"type": "section", "text": {"text": "Disk"}}]}, "Alert\nDisk"),
        ({"text": "*A*", "blocks": [{"type": "rich_text", "elements": [{"text": "A"}]}]}, "*A*"),
        ({"text": "", "attachments": [{"fields": [{"title": "Host", "value": 7}]}]}, "Host: 7"),
        (
            {"text": "", "attachments": [{"is_share": True, "author_name": "ops", "text": "Yes"}]},
            "Shared a message from ops:\n> Yes",
        ),
        ({"text": "<b>Bold</b>"}, "<b>Bold</b>"),
        ({"text": "", "files": [{"name": "plan.pdf"}]}, "File: plan.pdf"),
    ],
)
def test_markup_is_decoded(write_export, fields, expected):
    [content] = read_source(write_export({"équipe/2026-03-03.json": [REPLY | fields]})).contents
    assert content.endswith(f"(2026-03-03): {expected}")


def test_private_conversations_require_project(local, write_export):
    directory, diagnostics = write_export(PRIVATE_FILES), []
    assert import_path(local, directory, on_diagnostic=diagnostics.append).entries == {"created": 1}
    [warning] = diagnostics
    assert warning.is_warning
    assert "First User and Second User, #payroll, #unlisted." in warning.message
    assert import_path(local, directory, project="hr").entries["created"] == 3
    assert import_path(local, directory).entries == {"unchanged": 4}
    assert [entry.project for entry in local.list().entries] == ["hr"] * 4


def test_new_reply_updates_thread_and_partial_export_does_not_overwrite_it(local, write_export):
    import_path(local, write_export({"équipe/2026-03-03.json": []}))
    assert import_path(local, write_export({})).entries == {"updated": 1}
    assert import_path(local, write_export({"équipe/2026-03-01.json": []})).entries == {"failed": 1}
    assert import_path(local, write_export({"équipe/2026-03-01.json": [REPLY]})).entries == {"failed": 1}
    assert "Why is it slow?" in local.get(f"slack-C1-{ROOT_TS}").content


def test_overlong_thread_is_split(write_export):
    replies = [REPLY | {"ts": f"177253020{index}.0", "text": "mot é " * 6000} for index in range(8)]
    result = read_source(write_export({"équipe/2026-03-03.json": replies}))
    first, *others = result.entries
    assert [link["to_id"] for link in first["links"]] == [entry["id"] for entry in others]
    assert max(len(content.encode()) for content in result.contents) <= limits.MAX_CONTENT_BYTES
    assert sum(content.count("é") for content in result.contents) == 48_000


def test_invalid_file_or_message_fails_alone(write_export):
    directory = write_export({"équipe/2026-03-04.json": [{"ts": "soon"}]})
    result = read_source(write_files(directory, {"équipe/2026-03-02.json": "[{"}))
    file_error, message_error = result.errors
    assert len(result.entries) == 1
    assert file_error.startswith("équipe/2026-03-02.json: could not be read")
    assert message_error.startswith("équipe/2026-03-04.json: item 1 has an invalid ts")


def test_full_export_completes_partial_thread(local, write_export):
    import_path(local, write_export({"équipe/2026-03-01.json": []}))
    assert import_path(local, write_export({})).entries == {"updated": 1}
    entry = local.get(f"slack-C1-{ROOT_TS}")
    assert (entry.author, entry.content.count("A lock.")) == ("First User", 1)


def test_channel_directory_imports_only_that_channel(local, write_export):
    directory = write_files(write_export(PRIVATE_FILES), {"payroll/attachments/pay.txt": "Secret."})
    import_path(local, directory)
    assert import_path(local, directory / "payroll").is_empty
    assert import_path(local, directory / "payroll", project="hr").entries == {"created": 1}
    assert import_path(local, directory).entries == {"unchanged": 1}
    assert [local.get(f"slack-{id_}-{ROOT_TS}").project for id_ in ("C1", "G1")] == [None, "hr"]


def test_daily_file_is_refused(write_export):
    with pytest.raises(InvalidParamsError, match="daily file of a Slack export"):
        read_source(write_export(PRIVATE_FILES) / "payroll/2026-03-01.json")


def test_text_files_are_skipped_only_in_export(write_export, notes_directory):
    result = read_source(write_files(write_export({}), {"soup.md": "Soup."}))
    assert [entry["id"] for entry in result.entries] == [f"slack-C1-{ROOT_TS}"]
    assert "were skipped: soup.md" in result.warnings[0]
    result = read_source(write_files(notes_directory, {"soup.md": "Soup.", "channels.json": "[]"}))
    assert (result.contents, result.warnings) == (["Soup."], [])


def test_export_inside_notes_directory_is_skipped(notes_directory):
    files = {
        "soup.md": "Soup.",
        "slack/channels.json": "[]",
        "slack/users.json": "[]",
        "slack/hr/pay.txt": "Pay.",
    }
    assert read_source(write_files(notes_directory, files)).contents == ["Soup."]


def test_watch_is_refused(write_export):
    with pytest.raises(InvalidParamsError, match="require a directory"):
        import_entries(str(write_export({})), watch=True)
