"""A fixture that loads each model once per worker, instead of once per store."""

import os
from functools import cache

import pytest

from rickhouse.inference import onnx, onnx_cross_encoder
from rickhouse.inference.runner import OnnxRunner

_load_cached_runner = cache(OnnxRunner)


def _load_runner(files, **options):
    """Only a hub snapshot is cached, because a test can change the files in its own model directory."""
    return (_load_cached_runner if files.is_hub_snapshot else OnnxRunner)(files, **options)


@pytest.fixture(autouse=True)
def share_model_runners():
    """Import into the conftest.py of a directory whose tests do not depend on how a model is loaded."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnx, "OnnxRunner", _load_runner)
        patch.setattr(onnx_cross_encoder, "OnnxRunner", _load_runner)
        # On busy cores, the threads of one inference spin while they wait for each other.
        patch.setattr(os, "cpu_count", lambda: 1)
        yield
