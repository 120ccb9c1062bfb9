"""int8 models give the same results on every processor. Only x86 without VNNI can fail these tests."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from rickhouse.inference.model_files import fetch_model
from rickhouse.inference.sessions import open_session
from rickhouse.settings import DEFAULT_MODEL

WIDTH = 64
ONES = {"x": np.ones((1, WIDTH), np.float32)}


@pytest.fixture
def export_model(tmp_path, monkeypatch):
    """A factory for a dynamically quantized two-layer model. All weights are 1, to maximize each product."""
    # Imported after `sessions`, which disables the runtime's telemetry.
    from onnxruntime.quantization import quantize_dynamic

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def create(first_weights_name, second_weights_name):
        ones = np.ones((WIDTH, WIDTH), np.float32)
        graph = helper.make_graph(
            [
                helper.make_node("MatMul", ["x", first_weights_name], ["h"]),
                helper.make_node("MatMul", ["h", second_weights_name], ["y"]),
            ],
            "ones",
            *([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, WIDTH])] for name in "xy"),
            [
                numpy_helper.from_array(ones, name)
                for name in sorted({first_weights_name, second_weights_name})
            ],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        quantize_dynamic(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return create


@pytest.mark.parametrize("cache_graph", [False, True])
def test_maximum_int8_products_do_not_overflow(export_model, cache_graph):
    weights = export_model("a", "b")
    # Simulate a graph that was cached on a processor where the products cannot overflow.
    open_session(weights, 1, cache_graph=cache_graph, can_overflow=False)
    [result] = open_session(weights, 1, cache_graph=cache_graph, can_overflow=True).run(None, ONES)
    np.testing.assert_allclose(result, WIDTH * WIDTH, rtol=0.001)


def test_model_with_shared_weights_opens_without_stderr_output(export_model, capfd):
    weights = export_model("a", "a")
    capfd.readouterr()
    [result] = open_session(weights, 1, cache_graph=False, can_overflow=True).run(None, ONES)
    assert (result.shape, capfd.readouterr().err) == ((1, WIDTH), "")


def test_default_model_weights_cannot_overflow():
    constants = onnx.load(fetch_model(DEFAULT_MODEL).weights).graph.initializer
    int8_arrays = [
        numpy_helper.to_array(tensor) for tensor in constants if tensor.data_type == TensorProto.INT8
    ]
    assert max(abs(array.astype(int)).max() for array in int8_arrays) == 64
