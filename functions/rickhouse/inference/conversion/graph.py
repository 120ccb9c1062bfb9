"""An ONNX graph builder, with the layers that all supported model families use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from rickhouse.domain.vectors import Vectors
from rickhouse.inference.conversion.checkpoint import Checkpoint

# The operator domain of ONNX Runtime's fused operators.
RUNTIME_DOMAIN = "com.microsoft"
# The oldest supported ONNX Runtime can load these versions.
_OPSET_VERSION, _IR_VERSION = 17, 9
_INT8_MAX = 127


class Graph:
    """Each `add_*` method takes the names of its input tensors, and returns the name of its output tensor."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.family, self.config, self.weights = checkpoint.family, checkpoint.config, checkpoint.weights
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_constant(self, value: ArrayLike) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, order="C"), name))
        return name

    def add_node(self, op_type: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or f"value_{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def get_parameters(self, layer: str) -> tuple[Vectors, Vectors]:
        return self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]

    def add_embedding(self, table: Vectors, ids: str) -> str:
        # Stored as float16, because the embedding table is most of a small model's size.
        rows = self.add_node("Gather", self.add_constant(table.astype(np.float16)), ids)
        return self.add_node("Cast", rows, to=TensorProto.FLOAT)

    def add_linear(self, x: str, layer: str) -> str:
        """Add a linear layer with int8 weights and one scale per output channel."""
        weight, bias = self.get_parameters(layer)
        # A pruned channel has only zero weights, so the scale has a lower bound to avoid division by zero.
        scales = np.maximum(np.abs(weight).max(axis=1) / _INT8_MAX, np.finfo(np.float32).tiny)
        codes, zero_points = np.round(weight.T / scales).astype(np.int8), np.zeros(len(scales), np.int8)
        arrays: list[ArrayLike] = [codes, scales, zero_points, bias]
        constants = map(self.add_constant, arrays)
        return self.add_node("DynamicQuantizeMatMul", x, *constants, domain=RUNTIME_DOMAIN)

    def add_float_linear(self, x: str, layer: str) -> str:
        return self.add_node("Gemm", x, *map(self.add_constant, self.get_parameters(layer)), transB=1)

    def add_layer_norm(self, x: str, layer: str) -> str:
        constants = map(self.add_constant, self.get_parameters(layer))
        return self.add_node("LayerNormalization", x, *constants, epsilon=self.config["layer_norm_eps"])

    def add_gelu(self, x: str) -> str:
        return self.add_node("Gelu", x, domain=RUNTIME_DOMAIN)

    def add_tanh(self, x: str) -> str:
        return self.add_node("Tanh", x)

    def serialize(self, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        graph = helper.make_graph(
            self._nodes,
            self.family,
            [helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"]) for name in inputs],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET_VERSION), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()
        )
