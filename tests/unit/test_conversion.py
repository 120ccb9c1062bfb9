"""Compares converted models, with real weights, to the outputs of transformers.

reference_outputs.json was recorded once with transformers 5.27 and torch 2.16, in float32 on a CPU, one
input at a time, and rounded to three decimals. `logits` are from AutoModelForSequenceClassification, with
input truncated to 512 tokens. `vectors` are AutoModel's hidden states, mean-pooled and normalized. Each item
of `pairs` is a text, the number of times `filler` is appended to it, and a second text. For DeBERTa the last
two pairs have 299 and over 512 tokens, so they cover its logarithmic position buckets and truncation.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from rickhouse.domain.errors import UnavailableError
from rickhouse.inference.conversion.graph import Graph
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.hub import download_file
from rickhouse.inference.model_files import fetch_model
from rickhouse.inference.onnx import OnnxEmbedder
from rickhouse.settings import DEFAULT_JUDGE, DEFAULT_MODEL, DEFAULT_RERANKER, Settings
from tests.support.profiles import assert_error

REFERENCE = json.loads(Path(__file__).with_name("reference_outputs.json").read_bytes())
PAIRS = [
    (first + REFERENCE["filler"] * repeat_count, second) for first, repeat_count, second in REFERENCE["pairs"]
]
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@pytest.fixture
def encoders():
    return CrossEncoderCache(Settings())


@pytest.fixture
def create_checkpoint(tmp_path, monkeypatch):
    """A factory for a model directory with a checkpoint and no ONNX export. The conversion cache is empty."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def create(name, **config_changes):
        (directory := tmp_path / "checkpoint").mkdir()
        for filename in ("tokenizer.json", "model.safetensors"):
            (directory / filename).symlink_to(download_file(name, filename))
        config = json.loads(Path(download_file(name, "config.json")).read_bytes())
        (directory / "config.json").write_text(json.dumps(config | config_changes))
        return str(directory)

    return create


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCE["logits"])
def test_float32_graph_matches_reference_logits(name, encoders, create_checkpoint, monkeypatch):
    def add_float_linear(graph, x, layer):
        weight, bias = graph.get_parameters(layer)
        return graph.add_node(
            "Add", graph.add_node("MatMul", x, graph.add_constant(weight.T)), graph.add_constant(bias)
        )

    monkeypatch.setattr(Graph, "add_linear", add_float_linear)
    np.testing.assert_allclose(
        encoders(create_checkpoint(name)).compute_logits(PAIRS), REFERENCE["logits"][name], atol=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCE["logits"])
def test_int8_graph_approximates_reference_logits(name, encoders, create_checkpoint):
    errors = abs(encoders(create_checkpoint(name)).compute_logits(PAIRS) - REFERENCE["logits"][name])
    assert errors.max() < 1.5
    assert errors.mean() < 0.5


@pytest.mark.slow
def test_converted_embedder_matches_reference_vectors(create_checkpoint):
    vectors = OnnxEmbedder(create_checkpoint(MULTILINGUAL_MODEL)).embed(REFERENCE["texts"], "document")
    assert (vectors * REFERENCE["vectors"]).sum(axis=1).min() > 0.99


def test_judge_model_labels_match_logit_order(encoders):
    judge = encoders(DEFAULT_JUDGE)
    assert judge.labels == ["contradiction", "entailment", "neutral"]
    assert (judge.compute_logits(PAIRS[:1]).argmax(), judge.compute_logits([]).shape) == (0, (0, 3))


def test_logits_are_independent_of_batching_and_threads(encoders):
    with ThreadPoolExecutor(4) as pool:
        single_logits = list(
            pool.map(lambda pair: encoders(DEFAULT_RERANKER).compute_logits([pair])[0], PAIRS)
        )
        assert len(set(pool.map(encoders, [DEFAULT_RERANKER] * 4))) == 1
    assert np.array_equal(single_logits, encoders(DEFAULT_RERANKER).compute_logits(PAIRS))


def test_concurrent_fetches_convert_once_without_loading_onnxruntime(encoders, create_checkpoint, tmp_path):
    directory = create_checkpoint(DEFAULT_RERANKER)
    script = (
        "import sys; from rickhouse.inference.cross_encoder_cache import CrossEncoderCache, Settings;"
        "encoders = CrossEncoderCache(Settings()); encoders.fetch(sys.argv[1]);"
        "sys.exit(not encoders.is_cached(sys.argv[1]) or 'onnxruntime' in sys.modules)"
    )
    assert not encoders.is_cached(directory)
    processes = [subprocess.Popen([sys.executable, "-c", script, directory]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(list((tmp_path / "cache").rglob("*.onnx"))) == 1
    assert encoders(directory).compute_logits(PAIRS[:1]).shape == (1, 1)


def test_onnx_export_loads_with_external_weights(encoders, create_checkpoint):
    directory = Path(create_checkpoint(DEFAULT_RERANKER))
    model, export = onnx.load(fetch_model(str(directory)).weights), directory / "onnx/model.onnx"
    export.parent.mkdir()
    onnx.save(model, export, save_as_external_data=True, location="model.onnx.data")
    (directory / "model.safetensors").unlink()
    files = fetch_model(str(directory))
    assert {"onnx/model.onnx", "onnx/model.onnx.data"} <= set(map(files.get_relative_path, files.paths))
    assert encoders(str(directory)).compute_logits(PAIRS[:1]).shape == (1, 1)


@pytest.mark.parametrize(
    ("config_changes", "message_contains"),
    [
        ({"model_type": "mpnet"}, "model_type is mpnet"),
        ({"hidden_act": "relu"}, "hidden_act is relu"),
        ({"num_hidden_layers": 7}, "damaged"),
    ],
)
def test_unsupported_checkpoint_is_rejected(encoders, create_checkpoint, config_changes, message_contains):
    directory = create_checkpoint(DEFAULT_RERANKER, **config_changes)
    with assert_error(message_contains=message_contains):
        encoders.fetch(directory)
    assert not encoders.is_cached(directory)


def test_unwritable_conversion_cache_raises_unavailable_error(encoders, create_checkpoint, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(UnavailableError, match="could not be converted into"):
        encoders.fetch(create_checkpoint(DEFAULT_RERANKER))


def test_embedding_model_is_rejected_as_cross_encoder(encoders):
    with assert_error(message_contains="not a cross-encoder"):
        encoders(DEFAULT_MODEL)
