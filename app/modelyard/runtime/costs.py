"""How much memory heavy work takes, as measured with `benchmarks/load.py`."""

import math
from collections.abc import Iterable

from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.description import Tensor
from modelyard.formats import compression
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS, File

ROW_BYTES = 1200
"""For a layer or tensor that is held as objects, with what is made from it."""

LARGEST_MODEL = ROW_BYTES * (MAX_LAYERS + MAX_TENSORS)

_SHORTEST_ROW = 8  # In a file: a protobuf message with a name and a type.
_CONTAINERS = (b"PK", b"\x89H")  # Zip and HDF5, whose parts may be compressed.


def of_rows(count: int) -> int:
    return ROW_BYTES * count


def of_diff(rows: int) -> int:
    return of_rows(rows) // 2


def of_push(rows: int) -> int:
    return (4 << 20) + of_rows(rows)


def of_json(size: int) -> int:
    return 16 * size


def of_values(*tensors: Tensor) -> int:
    """For going through tensors in blocks. Large ones are mapped from temporary files."""
    return 4 * CHUNK_SIZE + sum(4 * math.prod(tensor.shape) for tensor in tensors)


def of_inspecting(files: Iterable[File]) -> int:
    """The most that files can need, before anything is known of what they hold."""
    size = 0
    for file in files:
        if file.head(2) in _CONTAINERS or compression.codec_of(file.head(8)):
            return LARGEST_MODEL
        size += len(file.data)
    return min(of_push(size // _SHORTEST_ROW), LARGEST_MODEL)
