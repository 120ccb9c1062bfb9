"""MCP replies fit a client's token limit, and what they omit stays readable."""

import json
from functools import partial

import pytest
import urllib3

from rickhouse.domain import limits
from rickhouse.mcp.token_count import estimate_token_count
from tests.support.profiles import ProjectClient, assert_error

# The repeated paragraph is embedded only once.
LONG_TEXT = "The duty engineer checks the dashboard, and writes the outcome in the log.\r\n\r\n" * 1600
CJK_LINE = "当直の技術者は毎朝、計器盤を確認します。" * 2100
LARGE_METADATA = {"owner": "ops"} | {f"鍵{index}": "値" * 20 for index in range(400)}


def call_tool(profile, name, **arguments):
    params = {"name": f"distillery_{name}", "arguments": arguments}
    response = urllib3.request(
        "POST",
        f"{profile.url}/mcp",
        headers={"Authorization": f"Bearer {profile.token}", "Accept": "application/json, text/event-stream"},
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
        timeout=120,
    )
    text = response.json()["result"]["content"][0]["text"]
    assert estimate_token_count(text) <= limits.MAX_MCP_REPLY_TOKENS
    return json.loads(text)


@pytest.fixture(scope="module")
def call(profile):
    return partial(call_tool, profile)


@pytest.fixture(scope="module")
def client(profile):
    client = ProjectClient(profile.store)
    client.import_entries(
        lines=LONG_TEXT,
        one_line={"content": CJK_LINE, "metadata": LARGE_METADATA},
        short="Otters hold hands.",
    )
    yield client
    # Their thousands of sentences would otherwise delay the judge for other tests.
    for name in ("lines", "one_line"):
        client.store.erase(client.get_id(name))


def test_results_retain_ids_scores_and_keys(call, client):
    arguments = {"content": "dashboard", "threshold": 0, "project": client.name}
    whole_results = client.call("find_similar", **arguments)["results"]
    reply = call("find_similar", **arguments)

    assert "distillery_get" in reply["reply_truncated"]
    assert len(reply["results"]) == 3
    for result, whole in zip(reply["results"], whole_results, strict=True):
        entry = result["entry"]
        assert (result["score"], entry["id"]) == (whole["score"], whole["entry"]["id"])
        assert entry.keys() >= whole["entry"].keys()
        assert entry.get("content_truncated", False) == (entry["content"] != whole["entry"]["content"])
    assert LONG_TEXT in [result["entry"]["content"] for result in whole_results]


@pytest.mark.parametrize(
    ("name", "expected"), [("lines", LONG_TEXT), ("one_line", CJK_LINE)], ids=["lines", "cjk"]
)
def test_read_more_arguments_return_whole_content(call, client, name, expected):
    reply, parts = call("get", entry_id=client.get_id(name)), []
    while "read_more" in reply:
        parts.append(reply["content"].rpartition("[TRUNCATED: ")[0])
        reply = call("get", **reply["read_more"])
    assert parts
    assert "".join(parts) + reply["content"] == expected


def test_char_offset_is_validated(client):
    with assert_error(message_contains="char_offset requires lines"):
        client.store.get(client.get_id("short"), char_offset=1)
    with assert_error(message_contains="line 1 has 18 characters"):
        client.store.get(client.get_id("short"), lines="1", char_offset=19)


def test_update_does_not_echo_long_entry_and_rejects_shortened_values(call, client):
    entry_id = client.get_id("one_line")
    reply = call("update", entry_id=entry_id, tags=["ops"])
    assert (reply["tags"], reply["metadata"]["owner"]) == (["ops"], "ops")
    assert len(json.dumps(reply, ensure_ascii=False)) < 6000

    for error in (
        call("update", entry_id=entry_id, content=reply["content"] + " Edited."),
        call("update", entry_id=entry_id, metadata=reply["metadata"] | {"owner": "web"}),
        call("correct", wrong_entry_id=entry_id, content=reply["content"], replace_all=True),
    ):
        assert "shortened reply" in error["message"]
    entry = client.store.get(entry_id)
    assert (entry.content, entry.metadata) == (CJK_LINE, LARGE_METADATA)


def test_short_reply_is_unchanged(call, client):
    entry_id = client.get_id("short")
    reply = call("update", entry_id=entry_id, tags=["ops"])
    assert reply | {"written_by": reply["last_modified_by"]} == client.call("get", entry_id=entry_id)


def test_list_flags_truncated_content_and_writes_reject_it(call, project_client):
    project_client.import_entries(otters="Otters hold hands…")
    entry_id = project_client.get_id("otters")
    arguments = {"project": project_client.name, "output_mode": "full"}
    [entry] = call("list", **arguments, content_max_length=6)["entries"]
    assert (entry["content"], entry["content_truncated"]) == ("Otters…", True)
    for error in (
        call("update", entry_id=entry_id, content=entry["content"]),
        call("correct", wrong_entry_id=entry_id, content=entry["content"], replace_all=True),
    ):
        assert "shortened reply" in error["message"]
    [entry] = call("list", **arguments, content_max_length=18)["entries"]
    assert "content_truncated" not in entry
    assert call("update", entry_id=entry_id, content=entry["content"])["content"] == "Otters hold hands…"


def test_edited_list_prefix_is_rejected(call, project_client):
    project_client.import_entries(otters="Otters hold hands while they sleep, so that none drifts away.")
    [entry] = call("list", project=project_client.name, output_mode="full", content_max_length=40)["entries"]
    content = entry["content"].replace("Otters", "Sea otters") + "\n"
    assert "shortened reply" in call("update", entry_id=entry["id"], content=content)["message"]


def test_only_get_returns_base64(call, project_client):
    content = f"![logo](data:image/png;base64,{'QUJj' * 500})\n\nThe deploy runs on Tuesday."
    project_client.import_entries(deploy=content)
    entry_id, project = project_client.get_id("deploy"), project_client.name
    expected = "![logo]([TRUNCATED: 2022 more characters not shown])\n\nThe deploy runs on Tuesday."
    for entry in (
        call("find_similar", content="deploy", threshold=0, project=project)["results"][0]["entry"],
        call("search", query="deploy", output_mode="full", project=project)["results"][0]["entry"],
        call("update", entry_id=entry_id, tags=["ops"]),
    ):
        assert (entry["content"], entry["content_truncated"]) == (expected, True)
    assert "shortened reply" in call("update", entry_id=entry_id, content=expected)["message"]
    assert call("get", entry_id=entry_id)["content"] == content
