"""Deterministic hashes and ids, so that equal values get the same id in every store."""

import hashlib
import json
import uuid

# 128 bits, the size of a UUID.
_HASH_HEX_LENGTH = 32


def hash_values(*values: object) -> str:
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_HASH_HEX_LENGTH]


def derive_id(*values: object) -> str:
    """Hash `values` into an id in UUID4 format, which Distillery clients expect."""
    return str(uuid.UUID(hex=hash_values(*values), version=4))
