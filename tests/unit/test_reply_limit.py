"""Shortening of MCP replies that have too many items, as opposed to long values."""

import json

import pytest

from rickhouse.domain import limits
from rickhouse.domain.hashing import derive_id
from rickhouse.mcp.reply_limit import remove_base64, truncate_reply
from rickhouse.mcp.token_count import estimate_token_count

IDS = [derive_id(index) for index in range(500)]


def truncate_fields(**reply):
    text = truncate_reply(json.dumps(reply, ensure_ascii=False))
    assert estimate_token_count(text) <= limits.MAX_MCP_REPLY_TOKENS
    return json.loads(text)


def build_results(ids):
    return [
        {
            "score": 0.812345,
            "entry": {"id": entry_id, "version": 1, "content": "計器盤" * 300, "archived": False},
        }
        for entry_id in ids
    ]


def test_last_results_are_reduced_to_id_and_score():
    reply = truncate_fields(results=build_results(IDS[:200]), count=200)
    detailed_count = 200 - reply["results_ids_only"]
    assert detailed_count > 10
    assert [result["entry"]["id"] for result in reply["results"][:detailed_count]] == IDS[:detailed_count]
    assert reply["results"][detailed_count:] == [
        {"id": id_, "score": 0.812345} for id_ in IDS[detailed_count:200]
    ]


def test_fifty_anchors_retain_every_result():
    seeds = {
        IDS[index]: {"results": build_results(IDS[index : index + 10]), "count": 10} for index in range(50)
    }
    reply = truncate_fields(results_by_seed=seeds)
    assert [len(seed["results"]) for seed in reply["results_by_seed"].values()] == [10] * 50


def test_batch_retains_every_id_and_failure():
    results = [{"entry_id": id_, "persisted": True, "dedup_action": "stored"} for id_ in IDS[:499]]
    failure = {
        "entry_id": None,
        "persisted": False,
        "error": {"code": "INVALID_PARAMS", "message": "No text."},
    }
    reply = truncate_fields(entry_ids=[*IDS[:499], None], results=[*results, failure], count=499)
    assert reply["entry_ids"] == [*IDS[:499], None]
    assert (reply["results"][0], reply["results"][-1]) == (results[0], failure | {"index": 499})
    assert len(reply["results"]) + reply["results_omitted"] == 500


def test_history_retains_every_revision():
    difference = {"before": "旧" * 500, "after": "新" * 500}
    revision = {"differences": [difference] * 10, "fields": dict.fromkeys(IDS[:10], difference)}
    revisions = [{"entry_id": IDS[0], "version": version} | revision for version in range(20)]
    reply = truncate_fields(revisions=revisions)
    assert [revision["version"] for revision in reply["revisions"]] == list(range(20))
    assert all(item["differences_truncated"] and item["fields_truncated"] for item in reply["revisions"])


def test_items_without_ids_are_omitted_and_counted():
    outline = [{"heading": f"Step {line}", "level": 1, "lines": [line, line]} for line in range(5000)]
    reply = truncate_fields(outline=outline)
    assert reply["outline"] == outline[: -reply["outline_omitted"]]
    assert reply["outline"]


def test_many_relations_are_omitted_and_counted():
    relations = [{"id": id_, "from_id": IDS[0], "to_id": id_, "relation_type": "link"} for id_ in IDS * 4]
    reply = truncate_fields(relations=relations, count=2000)
    assert reply["relations"] == relations[: -reply["relations_omitted"]]
    assert reply["relations"]


def test_base64_is_omitted_from_metadata_but_not_from_cursor():
    data, wrapped_data = "QUJj" * 60, "\n".join(["QUJj" * 16] * 4)
    reply = json.loads(remove_base64(json.dumps({"cursor": data, "metadata": {"keys": [wrapped_data]}})))
    metadata = {"keys": ["[TRUNCATED: 259 more characters not shown]"]}
    assert reply == {"cursor": data, "metadata": metadata, "metadata_truncated": True}


def test_read_more_resumes_at_omitted_base64():
    entry = {"id": IDS[0], "version": 1, "content": f"Title\nKey: {'QUJj' * 60} " + "word " * 1000}
    reply = json.loads(truncate_reply(remove_base64(json.dumps(entry)), is_echo=True))
    assert reply["read_more"] == {"entry_id": IDS[0], "version": 1, "lines": "2-", "char_offset": 5}


@pytest.mark.parametrize("line_break", ["", "\n", "\r\n", "\n\t "])
def test_base64_is_removed_with_any_line_break(line_break):
    data = line_break.join(["aB3/" * 16] * 5) + line_break
    reply = json.loads(remove_base64(json.dumps({"content": f"Key:\n{data}"})))
    assert reply["content_truncated"]
    assert "aB3/" not in reply["content"]


def test_reply_with_only_a_hash_is_not_parsed():
    text = json.dumps({"content": f"The digest is {'9f' * 32}.\n" * 5})
    assert remove_base64(text) is text


def test_multibyte_reply_is_limited_by_tokens_not_characters():
    reply = truncate_fields(content="🦦" * (limits.MAX_MCP_REPLY_TOKENS // 2))
    assert reply["content_truncated"]


@pytest.mark.parametrize("result_count", [3, 40, 200])
def test_shortened_reply_uses_most_of_token_limit(result_count):
    results = [{"id": id_, "content": "word " * 6000} for id_ in IDS[:result_count]]
    token_count = estimate_token_count(truncate_reply(json.dumps({"results": results})))
    assert 0.9 * limits.MAX_MCP_REPLY_TOKENS <= token_count <= limits.MAX_MCP_REPLY_TOKENS
