"""Builds an int8 ONNX graph from a BERT, RoBERTa or DeBERTa checkpoint, without torch.

The graph takes one unpadded sequence. It outputs the hidden states and, for a sequence classifier, logits.
"""

from functools import partial

from rickhouse.inference.conversion.checkpoint import Checkpoint
from rickhouse.inference.conversion.checkpoint_format import get_position_offset
from rickhouse.inference.conversion.deberta import DisentangledAttention, add_convolution
from rickhouse.inference.conversion.graph import RUNTIME_DOMAIN, Graph


def to_onnx(checkpoint: Checkpoint) -> bytes:
    graph = Graph(checkpoint)
    states = _add_encoder_layers(graph, _add_embeddings(graph))
    outputs = [graph.add_node("Identity", states, output="last_hidden_state")]
    architectures = graph.config.get("architectures") or []
    if any(name.endswith("ForSequenceClassification") for name in architectures):
        outputs.append(graph.add_node("Identity", _add_classifier(graph, states), output="logits"))
    return graph.serialize(["input_ids", "token_type_ids", "position_ids"], outputs)


def _add_embeddings(graph: Graph) -> str:
    x = graph.add_embedding(graph.weights["embeddings.word_embeddings.weight"], "input_ids")
    if graph.family != "deberta":
        offset = get_position_offset(graph.config)
        positions = graph.weights["embeddings.position_embeddings.weight"][offset:]
        types = graph.weights["embeddings.token_type_embeddings.weight"]
        # A model with one token type uses it for both texts, regardless of the tokenizer's type ids.
        type_embeddings = (
            graph.add_embedding(types, "token_type_ids") if len(types) > 1 else graph.add_constant(types)
        )
        x = graph.add_node("Sum", x, graph.add_embedding(positions, "position_ids"), type_embeddings)
    return graph.add_layer_norm(x, "embeddings.LayerNorm")


def _add_encoder_layers(graph: Graph, embeddings: str) -> str:
    add_attention = (
        DisentangledAttention(graph) if graph.family == "deberta" else partial(_add_attention, graph)
    )
    x = embeddings
    for layer_index in range(graph.config["num_hidden_layers"]):
        layer = f"encoder.layer.{layer_index}"
        x = _add_residual(graph, x, add_attention(x, f"{layer}.attention.self"), f"{layer}.attention.output")
        intermediate = graph.add_gelu(graph.add_linear(x, f"{layer}.intermediate.dense"))
        x = _add_residual(graph, x, intermediate, f"{layer}.output")
        if layer_index == 0 and graph.config.get("conv_kernel_size", 0) > 0:
            x = add_convolution(graph, embeddings, x)
    return x


def _add_attention(graph: Graph, x: str, layer: str) -> str:
    projections = [graph.add_linear(x, f"{layer}.{part}") for part in ("query", "key", "value")]
    head_count = graph.config["num_attention_heads"]
    return graph.add_node("MultiHeadAttention", *projections, num_heads=head_count, domain=RUNTIME_DOMAIN)


def _add_residual(graph: Graph, x: str, sublayer_output: str, layer: str) -> str:
    projected = graph.add_linear(sublayer_output, f"{layer}.dense")
    return graph.add_layer_norm(graph.add_node("Add", projected, x), f"{layer}.LayerNorm")


def _add_classifier(graph: Graph, states: str) -> str:
    """Add the classification head in float32, which is cheap because it reads only the first token."""
    pooler, add_activation, head = {
        "bert": ("pooler.dense", graph.add_tanh, "classifier"),
        "roberta": ("classifier.dense", graph.add_tanh, "classifier.out_proj"),
        "deberta": ("pooler.dense", graph.add_gelu, "classifier"),
    }[graph.family]
    first_token = graph.add_node("Gather", states, graph.add_constant(0), axis=1)
    return graph.add_float_linear(add_activation(graph.add_float_linear(first_token, pooler)), head)
