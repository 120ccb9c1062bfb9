"""File names and conventions of a transformers checkpoint. Importing this module loads no converter."""

from typing import Any

CHECKPOINT_FILE = "model.safetensors"
CONFIG_FILE = "config.json"


def get_position_offset(config: dict[str, Any]) -> int:
    """Return the first position id. RoBERTa starts at `pad_token_id + 1`, and other models at 0."""
    return int(config.get("pad_token_id", 1)) + 1 if config.get("model_type", "").endswith("roberta") else 0
