"""Tests of the Lambda bundle's size, contents and imports."""

import re
import subprocess
import zipfile

import pytest

from infra import template
from infra.bundle import BUNDLE, LAMBDA_LIMIT_BYTES, get_unzipped_size
from infra.cache import LAMBDA_PYTHON_VERSION, REQUIREMENTS
from localstack.toolchain import install_toolchain
from rickhouse.settings import DEFAULT_MODEL


@pytest.mark.stack
def test_bundle_fits_lambda_limit_with_model_and_bytecode(stack):
    with zipfile.ZipFile(BUNDLE) as bundle:
        names = bundle.namelist()

    assert get_unzipped_size(BUNDLE) < LAMBDA_LIMIT_BYTES
    assert f"models/{DEFAULT_MODEL}/onnx/model_quantized.onnx" in names
    assert not any(name.startswith(("huggingface_hub/", "onnx/", "safetensors/")) for name in names)
    assert not any(name.startswith(("grpc/", "opensearch/protobufs/")) for name in names)
    cache_tag = f"cpython-{LAMBDA_PYTHON_VERSION.replace('.', '')}"
    assert all(name.endswith(f".{cache_tag}.pyc") for name in names if name.endswith(".pyc"))
    assert sum(name.endswith(".py") for name in names) == sum(name.endswith(".pyc") for name in names)


@pytest.mark.stack
@pytest.mark.parametrize("function", template.get_functions())
def test_handler_import_skips_lazy_modules(unzipped_bundle, function):
    module = template.get_functions()[function]["Handler"].rpartition(".")[0]
    command = [
        install_toolchain().lambda_runtime / "bin/python",
        "-c",
        f"import sys, {module}; print(*sys.modules)",
    ]

    result = subprocess.run(command, cwd=unzipped_bundle, env={}, capture_output=True, text=True, check=True)

    lazy_modules = {"markdown_it", "mcp", "onnxruntime", "starlette", "uvicorn"}
    assert lazy_modules.isdisjoint(result.stdout.split())


def test_function_pins_are_subset_of_dev_pins():
    def read_pins(name):
        return set(re.findall(r"^\S+", (REQUIREMENTS / name).read_text(), re.MULTILINE))

    assert read_pins("functions.txt") <= read_pins("dev.txt")
