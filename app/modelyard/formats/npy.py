"""A tensor as a `.npy` file that plain NumPy loads, without pickle."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from modelyard.errors import Unsupported
from modelyard.formats import values

MAX_TEXT_BYTES = 256 << 20


def header(kind: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    stream = io.BytesIO()
    fields = {"descr": kind.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


def body(array: values.Array, kind: np.dtype[Any]) -> Iterator[memoryview]:
    return (values.raw(run.astype(kind, copy=False)) for run in values.blocks(array))


def fixed_width(array: values.Array, dtype: str) -> values.Array:
    """Text as NumPy's own strings, each padded to the length of the longest."""
    items = array.ravel().tolist()
    if 4 * len(items) * max(map(len, items), default=0) > MAX_TEXT_BYTES:
        raise Unsupported("these strings are too large for .npy, which pads all to one length")
    if dtype == "string":
        items = [item.decode(errors="surrogateescape") for item in items]
    return np.array(items, "U" if dtype == "string" else "S").reshape(array.shape)


def dequantized(
    array: values.Array, maxima: values.Array, minima: values.Array
) -> Iterator[memoryview]:
    """float32 from int8, where 127 stands for the largest magnitude in each row."""
    bounds = np.maximum(np.abs(maxima), np.abs(minima)).astype(np.float64)
    flat, width = array.reshape(-1), max(1, array.size // max(1, bounds.size))
    for start in range(0, flat.size, 1 << 18):
        run = flat[start : start + (1 << 18)]
        rows = np.arange(start, start + run.size) // width
        yield values.raw((run / 127 * bounds[rows]).astype(np.float32))
