"""Element types, by the names that the catalog shows."""

from functools import cache
from typing import Any

import numpy as np

_NATIVE = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
)
_EXTENDED = "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"

PACKED_BITS = {
    "int2": 2,
    "uint2": 2,
    "int4": 4,
    "uint4": 4,
    "float4_e2m1fn": 4,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
}
"""Types that files pack without gaps, low bits first. Decoded, each element takes a byte."""

NAMES = (*_NATIVE.split(), *_EXTENDED.split(), *PACKED_BITS, "char", "string", "bytes")


@cache
def numpy(dtype: str) -> np.dtype[Any]:
    if is_text(dtype):
        return np.dtype(object)  # Elements are `bytes`; a string's are UTF-8.
    if dtype in PACKED_BITS or dtype in _EXTENDED.split():
        import ml_dtypes  # It takes longer to load than most models do to inspect.

        extended: type[np.generic] = getattr(ml_dtypes, dtype)
        return np.dtype(extended)
    return np.dtype("uint16" if dtype == "char" else dtype)  # A char is a UTF-16 code unit.


def is_text(dtype: str) -> bool:
    return dtype in ("string", "bytes")


def is_float(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def byte_size(dtype: str, count: int) -> int:
    """Of numbers in a file, at a fixed width."""
    return -(-count * PACKED_BITS.get(dtype, 8 * numpy(dtype).itemsize) // 8)


def portable(dtype: str) -> np.dtype[Any]:
    """The type itself if plain NumPy has it, or else one that holds all its values exactly."""
    if dtype in PACKED_BITS or dtype in _EXTENDED.split():
        return np.dtype("float32" if is_float(dtype) else dtype[:-1] + "8")
    return numpy(dtype)
