"""Tests of models in the deployment's S3 bucket: uploaded by `model push`, and loaded by the bundle."""

import os
import shutil
import subprocess
import sys
from unittest.mock import patch

import pytest

from localstack.toolchain import install_toolchain
from rickhouse.inference.s3_models import download_model
from rickhouse.settings import DEFAULT_JUDGE, DEFAULT_RERANKER

pytestmark = pytest.mark.stack


@pytest.fixture
def functions(functions, tmp_path):
    functions.environment["TMPDIR"] = str(tmp_path)
    functions.prepare_index()
    return functions


def test_function_embeds_with_pushed_model(functions, proxied_stack, push_model, other_model, tmp_path):
    shutil.copytree(other_model, tmp_path / "models/our/model")
    assert (
        "Pushed our/model" in push_model("our/model", RICKHOUSE_MODELS_FOLDER=str(tmp_path / "models")).stdout
    )
    entry_id = functions.store_entry("Otters hold hands while they sleep.")

    progress = functions.call("reindex", model="our/model")
    while not progress["finished"]:
        progress = functions.call("reindex", generation=progress["generation"])

    assert functions.call("search", query="sleeping otters")["results"][0]["entry"]["id"] == entry_id
    assert functions.call("status")["embedding_provider"] == "our/model"
    # The second function reused the copy that the first one downloaded.
    assert len(proxied_stack.s3.calls) == 1


@pytest.mark.parametrize(
    ("s3_response", "message_contains"),
    [
        (None, "is not in the deployment's bucket. Run `rickhouse model push our/absent --stack"),
        ((403, b"<Error><Code>AccessDenied</Code></Error>"), "is not in the deployment's bucket"),
        ((200, b"Not a tar file."), "is damaged"),
    ],
)
def test_unavailable_model_error_describes_fix(functions, proxied_stack, s3_response, message_contains):
    proxied_stack.s3.faults += [lambda *_: s3_response] if s3_response else []

    status, reply = functions.try_call("reindex", model="our/absent")

    assert status == 503
    assert message_contains in reply["message"]


@pytest.mark.parametrize(("name", "label_count"), [(DEFAULT_JUDGE, 3), (DEFAULT_RERANKER, 1)])
def test_bundle_loads_pushed_cross_encoders(functions, name, label_count):
    script = (
        "import sys; from rickhouse.inference.cross_encoder_cache import CrossEncoderCache;"
        "from rickhouse.settings import Settings;"
        "encoders, name = CrossEncoderCache(Settings()), sys.argv[1];"
        "print(encoders.is_cached(name), encoders.fetch(name), encoders.is_cached(name));"
        "print(encoders(name).compute_logits([('It is on.', 'It is off.')]).shape)"
    )
    command = [install_toolchain().lambda_runtime / "bin/python", "-c", script, name]

    result = subprocess.run(
        command, cwd=functions.code, env=functions.environment, capture_output=True, text=True
    )

    assert result.stdout.splitlines() == ["False None True", f"(1, {label_count})"], result.stderr


@pytest.mark.parametrize(
    ("weights_mb", "message_contains"),
    [
        (600, "Deploy with ReaderMemoryMB and WriterMemoryMB of at least 2101"),
        (4000, "Lambda allows at most"),
    ],
)
def test_push_rejects_model_that_exceeds_function_memory(
    stack, push_model, tmp_path, weights_mb, message_contains
):
    (directory := tmp_path / "our/large").mkdir(parents=True)
    (directory / "tokenizer.json").write_text("{}")
    with (directory / "model.onnx").open("wb") as sparse_file:
        sparse_file.truncate(weights_mb << 20)

    result = push_model("our/large", RICKHOUSE_MODELS_FOLDER=str(tmp_path))

    error_text = " ".join(result.stderr.split())
    assert (result.returncode, message_contains in error_text) == (1, True), error_text
    s3, bucket_name = stack.deployment.create_client("s3"), stack.deployment.resources["ModelsBucket"]
    assert s3.list_objects_v2(Bucket=bucket_name, Prefix="our/large")["KeyCount"] == 0


def test_download_deletes_files_of_killed_download(stack, tmp_path):
    bucket_name = stack.deployment.resources["ModelsBucket"]
    script = (
        "import os, pathlib, sys, tarfile; from rickhouse.inference.s3_models import download_model;"
        "tarfile.TarFile.utime = lambda *_: os._exit(9);"
        "download_model(sys.argv[1], sys.argv[2], pathlib.Path(sys.argv[3]))"
    )
    command = [sys.executable, "-c", script, bucket_name, DEFAULT_RERANKER, tmp_path / "model"]

    with patch.dict(os.environ, stack.state.build_aws_environment()):
        # Each process exits without cleanup after it has extracted one file.
        assert [subprocess.run(command).returncode for _ in range(2)] == [9, 9]
        assert len(list(tmp_path.glob("*/"))) == 1
        download_model(bucket_name, DEFAULT_RERANKER, tmp_path / "model")

    assert list(tmp_path.glob("*/")) == [tmp_path / "model"]


def test_push_rejects_directory_path_as_model_name(push_model, other_model):
    result = push_model(other_model)

    assert (result.returncode, "must be named owner/name" in result.stderr) == (1, True)
