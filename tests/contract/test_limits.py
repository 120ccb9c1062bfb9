"""Each limit accepts its maximum value, including in multi-byte text, and rejects the next larger value."""

import json
import random

import pytest

from tests.support.profiles import assert_error

KIB = 1024


def generate_text(size, alphabet="ก"):
    """Return deterministic text of exactly `size` UTF-8 bytes, padded with "x"."""
    rng, character_bytes = random.Random(size), len(alphabet[0].encode())
    return "".join(rng.choices(alphabet, k=size // character_bytes)) + "x" * (size % character_bytes)


def build_nested_object(depth):
    return {"k": build_nested_object(depth - 1)} if depth else 1


def build_metadata(size):
    """Return metadata whose compact JSON encoding is `size` bytes."""
    return {"k": generate_text(size - len('{"k":""}'))}


@pytest.mark.slow
@pytest.mark.parametrize("alphabet", ["กขคงจฉ", "abc de.\n", '\x01"\\'], ids=["thai", "latin", "escapes"])
def test_entry_at_all_limits_is_stored(project_client, alphabet):
    name = generate_text(200 - len(project_client.get_id("")))
    fields = {
        "content": generate_text(128 * KIB, alphabet),
        "metadata": build_metadata(32 * KIB),
        "tags": [f"{number:02}{generate_text(198)}" for number in range(100)],
        "author": generate_text(KIB),
    }
    project_client.import_entries(**{name: fields})
    [result] = project_client.search(
        generate_text(8 * KIB), output_mode="full", ranking="hybrid", tags=fields["tags"]
    )["results"]
    assert fields.items() <= result["entry"].items()
    assert project_client.call("erase", entry_id=project_client.get_id(name))["erased"]


def test_metadata_at_max_depth_preserves_json_values(project_client):
    metadata = build_nested_object(16) | {
        "": "",
        "big": 2**70,
        "small": 1e-300,
        "none": None,
        "a.b": [1.5, True],
    }
    entry_id = project_client.store_entry("Deep.", metadata=metadata)["entry_id"]
    assert project_client.call("get", entry_id=entry_id)["metadata"] == metadata


@pytest.mark.parametrize(
    "fields",
    [
        {"content": generate_text(128 * KIB + 1)},
        {"content": "\ud800"},
        {"metadata": build_metadata(32 * KIB + 1)},
        {"metadata": build_nested_object(17)},
        {"metadata": {"k": float("nan")}},
        {"tags": [str(number) for number in range(101)]},
        {"tags": [generate_text(201)]},
        {"author": generate_text(KIB + 1)},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_entry_over_limit_is_rejected(project_client, fields):
    with assert_error(message_contains=next(iter(fields))):
        project_client.store_entry(**({"content": "x"} | fields))
    assert project_client.search_names() == []


def test_request_over_limit_is_rejected(project_client):
    item = {"content": "x", "author": "a", "project": project_client.name}
    for operation, arguments in [
        ("search", {"query": generate_text(8 * KIB + 1)}),
        ("get", {"entry_id": generate_text(201)}),
        ("store_batch", {"entries": [item] * 501}),
        ("store_batch", {"entries": [item, *[item | {"content": generate_text(128 * KIB)}] * 4]}),
        ("ingest_doc", {"text": generate_text(512 * KIB + 1), "author": "a"}),
    ]:
        with assert_error(message_contains=next(iter(arguments))):
            project_client.call(operation, **arguments)
    assert project_client.search_names() == []


@pytest.mark.slow
def test_request_at_limits_is_accepted(project_client):
    sizes = [KIB] * 499 + [13 * KIB]
    items = [
        {"content": generate_text(size - 3) + f"{n:03}", "author": "a", "status": "archived"}
        for n, size in enumerate(sizes)
    ]
    assert sum(len(item["content"].encode()) for item in items) == 512 * KIB
    reply = project_client.call("store_batch", entries=items, project=project_client.name)
    assert reply["count"] == 500

    arguments = {
        "source_entry_ids": reply["entry_ids"][:50],
        "limit": 200,
        "threshold": 0,
        "status": "archived",
    }
    with assert_error(message_contains="`limit`") as raised:
        project_client.find_similar(**arguments)
    assert "output_mode" in raised.value.message
    by_seed = project_client.find_similar(**arguments, output_mode="ids")["results_by_seed"]
    assert [seed_reply["count"] for seed_reply in by_seed.values()] == [200] * 50
    assert len(json.dumps(by_seed)) < 1e6
