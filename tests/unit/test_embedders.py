"""The ONNX embedder with the default model, and the API embedders with a mock service."""

import shutil

import numpy as np
import pytest

from rickhouse import Rickhouse, UnavailableError
from rickhouse.inference import api_embedder
from rickhouse.inference.model_files import fetch_model
from rickhouse.inference.onnx import MAX_PASSAGE_TOKENS, OnnxEmbedder
from rickhouse.settings import DEFAULT_MODEL
from tests.support.embedding_service import run_embedding_service
from tests.support.profiles import assert_error
from tests.support.servers import wait_until

TEXT = "Otters hold hands while they sleep."


@pytest.fixture(scope="module")
def model():
    return OnnxEmbedder(DEFAULT_MODEL)


def test_vector_is_independent_of_batch(model):
    assert np.array_equal(
        model.embed([TEXT], "document")[0], model.embed(["A", TEXT, "long " * 99], "document")[1]
    )


def test_passages_end_at_sentence_boundaries_within_token_limit(model):
    text = " ".join(f"Sentence number {number} is here." for number in range(200))
    passages = [text[start:end] for start, end in model.split(text)]
    assert "".join(passages) == text
    assert all(passage.rstrip().endswith("here.") for passage in passages)
    assert max(passage.count(".") for passage in passages) * 6 <= MAX_PASSAGE_TOKENS


@pytest.mark.parametrize(
    ("first_text", "second_text"),
    [("a1" * 80, "b2" * 80), ("\u200b\u200c", "\u0301\u0302"), ("数据库崩溃了", "今天天气很好")],
)
def test_out_of_vocabulary_texts_get_distinct_vectors(model, first_text, second_text):
    first, second = model.embed([first_text, second_text], "document")
    assert (np.linalg.norm(first), first @ second < 0.3) == (pytest.approx(1), True)


def test_model_directory_configures_pooling_and_prefixes(model, other_model, tmp_path):
    default_vector = model.embed([TEXT], "query")[0]
    assert OnnxEmbedder(other_model).embed([TEXT], "query")[0] @ default_vector < 0.9
    directory = shutil.copytree(
        other_model, tmp_path / "e5-small-v2", ignore=shutil.ignore_patterns("1_Pooling")
    )
    assert np.array_equal(
        OnnxEmbedder(str(directory)).embed([TEXT], "query"), model.embed([f"query: {TEXT}"], "query")
    )
    (directory / "config_sentence_transformers.json").write_text('{"prompts": {"document": "Note: "}}')
    assert fetch_model(str(directory)).read_embedding_config(str(directory)).prefixes["document"] == "Note: "


@pytest.mark.parametrize("pooling_mode", ['"cls"', '["cls"]'])
def test_pooling_mode_name_matches_pooling_flag(other_model, tmp_path, pooling_mode):
    directory = shutil.copytree(other_model, tmp_path / "named")
    (directory / "1_Pooling/config.json").write_text(f'{{"pooling_mode": {pooling_mode}}}')
    by_name, by_flag = (OnnxEmbedder(str(path)).embed([TEXT], "query") for path in (directory, other_model))
    assert np.array_equal(by_name, by_flag)


def test_invalid_model_name_is_not_persisted(home):
    with Rickhouse.open(home, model="no such model") as store, assert_error(message_contains="no such model"):
        store.search("x")
    with Rickhouse.open(home) as store:
        assert store.status().embedding_provider == DEFAULT_MODEL


@pytest.fixture(params=["openai:small", "bedrock:amazon.titan-embed-text-v2:0"])
def api_store(request, home, monkeypatch):
    with run_embedding_service() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", server.url)
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setattr(
            api_embedder, "TIMEOUT_SECONDS", 0.4 if "api_timeout" in request.node.name else 30
        )
        with Rickhouse.open(home, model=request.param, openai_url=server.url, openai_key="key") as store:
            store.status()
            yield store, server


def test_api_embedder_supports_store_and_search(api_store):
    store, server = api_store
    store.store_batch([{"content": f"Note {number}.", "author": "a"} for number in range(80)])
    store.store("Start." + " " * 3000 + "ก" * 9000, entry_type="inbox", author="a")
    server.script = [429]
    top_result = store.search("Note 7.").results[0]
    assert (top_result.entry.title, top_result.score) == ("Note 7.", pytest.approx(1))
    path, authorization, _ = server.seen[-1]
    assert (path, authorization) == ("/embeddings", "Bearer key") or "titan" in path


@pytest.mark.parametrize(("response", "expected_status"), [(403, 500), ("garbage", 500)])
def test_api_error_is_reported_and_stores_no_entry(api_store, response, expected_status):
    store, server = api_store
    server.script = [response]
    with assert_error("INTERNAL", message_contains="embedding service") as raised:
        store.store(TEXT, entry_type="inbox", author="a")
    assert raised.value.status == expected_status
    assert "Otters" not in raised.value.message
    assert store.list().total_count == 0


@pytest.mark.slow
def test_api_timeout_raises_unavailable_error(api_store):
    store, server = api_store
    server.script = ["hang"] * api_embedder.MAX_ATTEMPTS
    with pytest.raises(UnavailableError):
        store.store(TEXT, entry_type="inbox", author="a")
    wait_until(lambda: server.script == [])
    assert store.list().total_count == 0


def test_cached_graph_gives_same_vectors_and_is_rebuilt_if_corrupt(tmp_path, monkeypatch):
    def embed_texts():
        # More inputs than the calibration runs, both short and long, so that both sessions are used.
        embedder = OnnxEmbedder(DEFAULT_MODEL)
        return np.concatenate([embedder.embed([TEXT * (1 + index % 2 * 12)], "query") for index in range(12)])

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    expected = embed_texts()
    [weights] = tmp_path.glob("rickhouse/optimised/*/weights")
    original_bytes = weights.read_bytes()
    weights.write_bytes(original_bytes[:14_000_000] + bytes(2_000_000) + original_bytes[16_000_000:])

    assert np.array_equal(expected, embed_texts())
    assert weights.read_bytes() == original_bytes
    monkeypatch.setenv("XDG_CACHE_HOME", str(weights))
    assert np.array_equal(expected, embed_texts())
    assert np.array_equal(expected[:2], expected[-2:])
