"""Reads a checkpoint's configuration and weights, and checks that the converter supports it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.vectors import Vectors
from rickhouse.inference.conversion.checkpoint_format import CHECKPOINT_FILE, CONFIG_FILE

_FAMILIES = {"bert": "bert", "roberta": "roberta", "xlm-roberta": "roberta", "deberta-v2": "deberta"}
# Options for which the converter supports one value. Each maps to (required value, transformers' default).
_OPTIONS: dict[str, tuple[Any, Any]] = {
    "hidden_act": ("gelu", "gelu"),
    "position_embedding_type": ("absolute", "absolute"),
    "is_decoder": (False, False),
}
_DEBERTA_OPTIONS: dict[str, tuple[Any, Any]] = {
    "relative_attention": (True, False),
    "position_biased_input": (False, True),
    "share_att_key": (True, False),
    "norm_rel_ebd": ("layer_norm", "none"),
    "pos_att_type": (["c2p", "p2c"], []),
    "type_vocab_size": (0, 0),
    "pooler_hidden_act": ("gelu", "gelu"),
}


@dataclass(frozen=True)
class Checkpoint:
    family: str
    config: dict[str, Any]
    weights: dict[str, Vectors]


def read_checkpoint(name: str, directory: Path) -> Checkpoint:
    """Load the float tensors as float32. Raises `InvalidParamsError` for an unsupported configuration."""
    config = json.loads((directory / CONFIG_FILE).read_bytes())
    if unsupported := _find_unsupported_option(config):
        raise InvalidParamsError(
            f"model {name} has no ONNX file, and cannot be converted because its {unsupported}. "
            "Choose a standard BERT, RoBERTa, XLM-RoBERTa or DeBERTa-v2/v3 model, or export this one to ONNX."
        )
    family = _FAMILIES[config["model_type"]]
    tensors = safetensors.deserialize((directory / CHECKPOINT_FILE).read_bytes())
    weights = {
        _normalize_weight_name(key, family): _to_float32(tensor)
        for key, tensor in tensors
        if "F" in tensor["dtype"]
    }
    return Checkpoint(family, config, weights)


def is_convertible(config_path: Path) -> bool:
    """Whether the converter supports the architecture in `config_path`. False for a malformed file."""
    try:
        return _find_unsupported_option(json.loads(config_path.read_bytes())) is None
    except ValueError, TypeError, AttributeError:
        return False


def _find_unsupported_option(config: dict[str, Any]) -> str | None:
    """Return a description of the first unsupported option in `config`, or None."""
    family = _FAMILIES.get(config.get("model_type", ""))
    if not family:
        return f"model_type is {config.get('model_type')}"
    for option, (required_value, default) in (
        _OPTIONS | (_DEBERTA_OPTIONS if family == "deberta" else {})
    ).items():
        value = config.get(option, default)
        if isinstance(required_value, list):
            # Older configurations encode a list as "p2c|c2p".
            value = sorted(value.split("|") if isinstance(value, str) else value or [])
        if value != required_value:
            return f"{option} is {value}"
    return None


def _normalize_weight_name(key: str, family: str) -> str:
    """Strip the prefix that a model with a head adds, and rename the `gamma` and `beta` of early BERTs."""
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", key.removeprefix(f"{family}.")))


def _to_float32(tensor: dict[str, Any]) -> Vectors:
    if tensor["dtype"] == "BF16":
        # NumPy has no bfloat16, which is the upper half of a float32.
        values = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    else:
        values = np.frombuffer(tensor["data"], {"F16": "<f2", "F32": "<f4", "F64": "<f8"}[tensor["dtype"]])
    return values.astype(np.float32, copy=False).reshape(tensor["shape"])
