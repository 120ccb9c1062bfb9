"""A file format for named arrays, which are memory-mapped on read.

A file contains a checksum of the remaining bytes, a JSON header line with a label and each array's dtype and
shape, and the array data.
"""

import json
import mmap
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

Arrays = dict[str, NDArray[Any]]

SUFFIX = ".arrays"
_ALIGNMENT = 64
_CHECKSUM_BYTES = 8


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]], label: object) -> None:
    """Write `arrays` to `path`, with the JSON-serializable `label` in the header."""
    shapes = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    chunks: list[bytes | memoryview] = [
        json.dumps([label, shapes]).encode() + b"\n",
        *(array.ravel().view(np.uint8).data for array in arrays.values()),
    ]
    checksum = xxh3_64()
    with path.open("wb") as file:
        file.seek(_CHECKSUM_BYTES)
        for chunk in chunks:
            padding = bytes(-(file.tell() + len(chunk)) % _ALIGNMENT)
            file.writelines([chunk, padding])
            checksum.update(chunk)
            checksum.update(padding)
        file.seek(0)
        file.write(checksum.digest())


def read_label(path: Path) -> Any:
    """Return the label in the header of `path`, without verifying the checksum."""
    with path.open("rb") as file:
        file.seek(_CHECKSUM_BYTES)
        return json.loads(file.readline())[0]


def read_arrays(path: Path) -> tuple[Any, Arrays]:
    """Return the label and copy-on-write arrays. Raises `ValueError` on a checksum mismatch."""
    with path.open("rb") as file:
        checksum, header, offset = file.read(_CHECKSUM_BYTES), file.readline(), file.tell()
        file.seek(0)
        # On Windows, a memory-mapped file cannot be replaced.
        data = (
            bytearray(file.read())
            if os.name == "nt"
            else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        )
    if xxh3_64(memoryview(data)[_CHECKSUM_BYTES:]).digest() != checksum:
        raise ValueError(f"Checksum mismatch in {path}.")
    (label, shapes), arrays = json.loads(header), Arrays()
    for name, (dtype, shape) in shapes.items():
        offset += -offset % _ALIGNMENT
        arrays[name] = np.ndarray(shape, dtype, data, offset)
        offset += arrays[name].nbytes
    return label, arrays
