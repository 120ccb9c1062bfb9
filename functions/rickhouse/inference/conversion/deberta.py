"""The layers specific to DeBERTa: relative-position attention, and the convolution of v2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rickhouse.inference.conversion.graph import Graph

# Content-to-content, content-to-position and position-to-content.
_SCORE_TERM_COUNT = 3


class DisentangledAttention:
    """Adds one attention layer per call. The relative-position nodes are shared by all layers."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        config, add_node, add_constant = graph.config, graph.add_node, graph.add_constant
        self._head_count = config["num_attention_heads"]
        self._head_size = config["hidden_size"] // self._head_count

        table = graph.weights["encoder.rel_embeddings.weight"]
        gain, bias = graph.get_parameters("encoder.LayerNorm")
        deviation = np.sqrt(table.var(axis=1, keepdims=True) + config["layer_norm_eps"])
        self._relative_embeddings = (table - table.mean(axis=1, keepdims=True)) / deviation * gain + bias

        max_length = config["max_position_embeddings"]
        distances = add_node("Sub", add_node("Transpose", "position_ids", perm=[1, 0]), "position_ids")
        row_lookup = add_constant(_compute_distance_rows(config))
        rows = add_node("Gather", row_lookup, add_node("Add", distances, add_constant(max_length)))
        # A short text uses few rows of the table, so only that range is multiplied.
        flat_rows = add_node("Reshape", rows, add_constant([-1]))
        self._start_row = add_node("ReduceMin", flat_rows)
        self._end_row = add_node("Add", add_node("ReduceMax", flat_rows), add_constant(1))
        row_offsets = add_node("Sub", rows, self._start_row)
        self._rows = add_node("Expand", row_offsets, add_constant([self._head_count, 1, 1]))
        self._transposed_rows = self._add_transpose(self._rows)

    def __call__(self, x: str, layer: str) -> str:
        add_node, add_constant = self._graph.add_node, self._graph.add_constant
        query, key, value = (
            self._add_head_projection(x, f"{layer}.{name}_proj") for name in ("query", "key", "value")
        )
        content_to_content = add_node("MatMul", query, self._add_transpose(key))
        content_to_position = self._add_position_scores(query, f"{layer}.key_proj", self._rows)
        position_to_content = self._add_transpose(
            self._add_position_scores(key, f"{layer}.query_proj", self._transposed_rows)
        )
        scale = add_constant(np.float32((_SCORE_TERM_COUNT * self._head_size) ** -0.5))
        scores = add_node("Sum", content_to_content, content_to_position, position_to_content)
        probabilities = add_node("Softmax", add_node("Mul", scores, scale), axis=-1)
        context = add_node("Transpose", add_node("MatMul", probabilities, value), perm=[1, 0, 2])
        return add_node("Reshape", context, add_constant([1, -1, self._head_count * self._head_size]))

    def _add_head_projection(self, x: str, layer: str) -> str:
        """Project `x` through `layer`, with output shape (heads, tokens, head size)."""
        graph = self._graph
        projected = graph.add_linear(x, layer)
        shape = graph.add_constant([-1, self._head_count, self._head_size])
        return graph.add_node("Transpose", graph.add_node("Reshape", projected, shape), perm=[1, 0, 2])

    def _add_position_scores(self, tokens: str, layer: str, rows: str) -> str:
        """Score each token against the embedding of its relative position to every other token."""
        add_node, add_constant = self._graph.add_node, self._graph.add_constant
        weight, bias = self._graph.get_parameters(layer)
        projected = self._relative_embeddings @ weight.T + bias
        table = add_constant(projected.reshape(-1, self._head_count, self._head_size).transpose(1, 2, 0))
        table_slice = add_node("Slice", table, self._start_row, self._end_row, add_constant([2]))
        return add_node("GatherElements", add_node("MatMul", tokens, table_slice), rows, axis=-1)

    def _add_transpose(self, matrices: str) -> str:
        return self._graph.add_node("Transpose", matrices, perm=[0, 2, 1])


def _compute_distance_rows(config: dict[str, Any]) -> NDArray[np.int64]:
    """Return the embedding row for each distance from `-max_length` to `max_length - 1`.

    Large distances share rows, in logarithmic buckets.
    """
    max_length, bucket_count = config["max_position_embeddings"], config.get("position_buckets", -1)
    max_distance = config.get("max_relative_positions", -1)
    if max_distance <= 0:
        max_distance = max_length
    distances = np.arange(-max_length, max_length)
    if bucket_count > 0:
        max_exact = bucket_count // 2
        log_distances = np.log(np.maximum(abs(distances), max_exact) / max_exact)
        log_ratios = log_distances / np.log((max_distance - 1) / max_exact)
        buckets = np.sign(distances) * (np.ceil(log_ratios * (max_exact - 1)) + max_exact)
        distances, max_distance = np.where(abs(distances) <= max_exact, distances, buckets), bucket_count
    return np.asarray(np.clip(distances + max_distance, 0, 2 * max_distance - 1), np.int64)


def add_convolution(graph: Graph, embeddings: str, x: str) -> str:
    """Add a convolution of `embeddings` to `x`, the first layer's output."""
    config, add_node = graph.config, graph.add_node
    convolved = add_node(
        "Conv",
        add_node("Transpose", embeddings, perm=[0, 2, 1]),
        *map(graph.add_constant, graph.get_parameters("encoder.conv.conv")),
        pads=[(config["conv_kernel_size"] - 1) // 2] * 2,
        group=config.get("conv_groups", 1),
    )
    add_activation = {"gelu": graph.add_gelu, "tanh": graph.add_tanh}[config.get("conv_act", "tanh")]
    activated = add_activation(add_node("Transpose", convolved, perm=[0, 2, 1]))
    return graph.add_layer_norm(add_node("Add", x, activated), "encoder.conv.LayerNorm")
