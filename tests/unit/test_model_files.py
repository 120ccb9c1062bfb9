"""Weight file selection, against a mock hub that lists both a checkpoint and a float export."""

import json
import os
import shutil

import huggingface_hub
import pytest

from rickhouse import Rickhouse
from rickhouse.inference.conversion.checkpoint import read_checkpoint
from rickhouse.inference.conversion.encoder import to_onnx
from rickhouse.inference.conversion.graph import Graph
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.hub import download_file
from rickhouse.inference.model_files import fetch_model
from rickhouse.settings import DEFAULT_JUDGE, DEFAULT_RERANKER, Settings

CHECKPOINT, FLOAT_EXPORT, INT8_EXPORT = "model.safetensors", "onnx/model.onnx", "onnx/model_quantized.onnx"
METADATA_FILES = ("tokenizer.json", "config.json")
POOLING = "1_Pooling/config.json"
CONVERTED = "converted"
MODEL_NAME = "owner/model"
REVISION = "a" * 40


class MockHub:
    """Serves `files` for any model name, into the hub cache's directory layout."""

    def __init__(self, files, cache_directory):
        self.files, self.cache_directory = files, cache_directory
        self.is_online, self.requests = True, []

    def record_request(self, resource, **_):
        self.requests.append(resource)
        if not self.is_online:
            raise ConnectionError(resource)

    def list_files(self, name):
        self.record_request("listing")
        return list(self.files)

    def download_file(self, name, filename, revision=None):
        assert revision in (None, REVISION)
        self.record_request(filename)
        return str(self.populate_cache(name, [filename]) / filename)

    def populate_cache(self, name, filenames):
        repository = self.cache_directory / f"models--{name.replace('/', '--')}"
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs/main").write_text(REVISION)
        return self.link_files(repository / "snapshots" / REVISION, filenames)

    def link_files(self, directory, filenames):
        for filename in filenames:
            if not (path := directory / filename).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(self.files[filename])
        return directory


def build_model_files(name, directory):
    """The real files of model `name`, plus a float32 export of its checkpoint."""

    def add_float_linear(graph, x, layer):
        weight, bias = graph.get_parameters(layer)
        return graph.add_node(
            "Add", graph.add_node("MatMul", x, graph.add_constant(weight.T)), graph.add_constant(bias)
        )

    files = {filename: download_file(name, filename) for filename in (*METADATA_FILES, CHECKPOINT)}
    export = directory / "model.onnx"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Graph, "add_linear", add_float_linear)
        export.write_bytes(to_onnx(read_checkpoint(name, files[CHECKPOINT].parent)))
    return files | {FLOAT_EXPORT: export}


@pytest.fixture(scope="module")
def reranker_files(tmp_path_factory):
    return build_model_files(DEFAULT_RERANKER, tmp_path_factory.mktemp("reranker"))


@pytest.fixture(scope="module")
def embedder_files(tmp_path_factory):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    pooling_path = download_file(name, POOLING)
    return build_model_files(name, tmp_path_factory.mktemp("embedder")) | {POOLING: pooling_path}


@pytest.fixture
def hub(reranker_files, tmp_path, monkeypatch):
    mock = MockHub(dict(reranker_files), tmp_path / "hub")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(mock.cache_directory))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", mock.list_files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock.download_file)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", mock.record_request)
    return mock


def fetch_weights_name(name):
    files = fetch_model(name)
    assert files.weights.is_file()
    return (
        files.get_relative_path(files.weights) if files.weights.is_relative_to(files.directory) else CONVERTED
    )


def override_config(hub, path, changes):
    path.write_text(json.dumps(json.loads(hub.files["config.json"].read_bytes()) | changes))
    hub.files["config.json"] = path


@pytest.mark.parametrize("source", ["listing", "cache", "directory"])
@pytest.mark.parametrize(
    ("extra_file", "config_changes", "expected"),
    [
        (None, {}, CONVERTED),
        (INT8_EXPORT, {}, INT8_EXPORT),
        (None, {"model_type": "mpnet"}, FLOAT_EXPORT),
        (None, {"hidden_act": "relu"}, FLOAT_EXPORT),
        ("2_Dense/config.json", {}, FLOAT_EXPORT),
    ],
)
def test_weights_selection_is_independent_of_source(
    hub, tmp_path, source, extra_file, config_changes, expected
):
    override_config(hub, tmp_path / "config.json", config_changes)
    if extra_file:
        hub.files[extra_file] = hub.files["config.json"]
    name = str(hub.link_files(tmp_path / "model", hub.files)) if source == "directory" else MODEL_NAME
    if source == "cache":
        hub.populate_cache(name, hub.files)
    assert fetch_weights_name(name) == expected
    if source == "listing":
        downloaded = {CHECKPOINT, FLOAT_EXPORT, INT8_EXPORT}.intersection(hub.requests)
        assert downloaded == {CHECKPOINT if expected == CONVERTED else expected}
        hub.requests.clear()
    assert (fetch_weights_name(name), hub.requests) == (expected, [])


def test_embedder_without_pooling_config_uses_float_export(embedder_files, hub, tmp_path):
    hub.files = embedder_files
    directory = hub.link_files(tmp_path / "model", embedder_files.keys() - {POOLING})
    assert fetch_weights_name(str(directory)) == FLOAT_EXPORT


def test_failed_conversion_falls_back_to_float_export(hub, tmp_path):
    override_config(hub, tmp_path / "config.json", {"num_hidden_layers": 7})
    assert fetch_weights_name(MODEL_NAME) == FLOAT_EXPORT
    hub.is_online = False
    assert fetch_weights_name(MODEL_NAME) == FLOAT_EXPORT


def test_unwritable_conversion_cache_falls_back_to_float_export(hub, tmp_path):
    (tmp_path / "cache").touch()
    assert fetch_weights_name(str(hub.link_files(tmp_path / "model", hub.files))) == FLOAT_EXPORT


@pytest.mark.parametrize("name", [DEFAULT_JUDGE, DEFAULT_RERANKER])
def test_default_cross_encoder_replaces_cached_float_export(hub, name):
    hub.populate_cache(name, [*METADATA_FILES, FLOAT_EXPORT])
    assert fetch_weights_name(name) == CONVERTED
    hub.requests.clear()
    assert (fetch_weights_name(name), hub.requests) == (CONVERTED, [])


def test_cached_float_export_works_offline_and_download_is_retried_daily(hub, tmp_path):
    hub.populate_cache(DEFAULT_RERANKER, [*METADATA_FILES, FLOAT_EXPORT])
    hub.is_online = False
    assert CrossEncoderCache(Settings())(DEFAULT_RERANKER).compute_logits([("a", "b")]).shape == (1, 1)
    assert (fetch_weights_name(DEFAULT_RERANKER), len(hub.requests)) == (FLOAT_EXPORT, 1)
    hub.is_online = True
    [marker] = tmp_path.glob("cache/rickhouse/checkpoint-attempts/*")
    os.utime(marker, (0, 0))
    assert fetch_weights_name(DEFAULT_RERANKER) == CONVERTED


def test_float_export_vectors_are_searchable_with_either_graph(embedder_files, hub, home):
    contents = ["Sessions live in Redis.", "Bookings are rows in Postgres.", "The canteen serves soup."]

    def assert_search_results():
        with Rickhouse.open(home, model=MODEL_NAME, judge="off") as store:
            assert store.search("what is for lunch").results[0].entry.title == contents[2]
            for content in contents:
                top_result = store.search(content, ranking="semantic").results[0]
                assert (top_result.entry.title, top_result.score) == (content, pytest.approx(1, abs=0.02))

    hub.files = embedder_files
    hub.populate_cache(MODEL_NAME, [*METADATA_FILES, FLOAT_EXPORT])
    with Rickhouse.open(home, model=MODEL_NAME, judge="off") as store:
        store.store_batch([{"content": content, "author": "a"} for content in contents])
    assert_search_results()
    assert (fetch_weights_name(MODEL_NAME), hub.requests) == (FLOAT_EXPORT, [])
    shutil.rmtree(hub.cache_directory)
    assert_search_results()
    assert fetch_weights_name(MODEL_NAME) == CONVERTED
