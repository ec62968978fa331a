"""How much memory heavy work takes, as measured with `benchmarks/load.py`."""

import math
from collections.abc import Iterable

from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.description import Tensor
from modelyard.formats import compression
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS, File
from modelyard.formats.registry import recognise
from modelyard.formats.safetensors import layout as safetensors

ROW_BYTES = 1200
"""For a layer or tensor that is held as objects, with what is made from it."""

LARGEST_MODEL = ROW_BYTES * (MAX_LAYERS + MAX_TENSORS)

_SHORTEST_ROW = 8  # In a file: a protobuf message with a name and a type.
_SHORTEST_ENTRY = 32  # In a header that lists tensors.
_CONTAINERS = (b"PK", b"\x89H")  # Zip and HDF5, whose parts may be compressed.


def of_rows(count: int) -> int:
    return ROW_BYTES * count


def of_diff(rows: int) -> int:
    return 360 * rows  # The two sides share their names, and have no placements.


def of_push(rows: int) -> int:
    return (4 << 20) + of_rows(rows)


def of_json(size: int) -> int:
    return 16 * size


def of_values(*tensors: Tensor) -> int:
    """For going through tensors in blocks. Large ones are mapped from temporary files."""
    size = sum(4 * math.prod(tensor.shape) for tensor in tensors)
    return 4 * CHUNK_SIZE + min(size, 4 * CHUNK_SIZE)


def of_header(file: File, size: int, shortest: int = _SHORTEST_ENTRY) -> int:
    """For reading structure from a file's first bytes. Each dot in a name can make a layer."""
    size = min(size, len(file.data))
    rows = size // shortest
    return of_rows(rows if rows > MAX_TENSORS else rows + file.head(size).count(b"."))


def of_inspecting(files: Iterable[File]) -> int:
    """The most that files can need, going by their first bytes."""
    cost, side = of_push(0), 0
    for file in files:
        if file.head(2) in _CONTAINERS or compression.codec_of(file.head(8)):
            return LARGEST_MODEL
        if safetensors.has_header(file):
            cost += of_header(file, 8 + int.from_bytes(file.head(8), "little"))
        elif recognise(file):
            cost += of_header(file, len(file.data), _SHORTEST_ROW)
        else:  # These are parsed one at a time, and large ones in windows.
            side = max(side, min(of_json(len(file.data)), 4 * CHUNK_SIZE))
    return min(cost + side, LARGEST_MODEL)
