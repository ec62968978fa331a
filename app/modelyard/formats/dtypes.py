"""Element types, by the names that the catalog shows."""

from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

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


class Block(NamedTuple):
    values: int
    size: int
    scales: tuple[int, ...] = (0,)
    """The bytes at which it has a float16 that scales the rest."""


BLOCKS = {
    "q1_0": Block(128, 18),
    "q4_0": Block(32, 18),
    "q4_1": Block(32, 20, (0, 2)),
    "q5_0": Block(32, 22),
    "q5_1": Block(32, 24, (0, 2)),
    "q8_0": Block(32, 34),
    "q8_1": Block(32, 36),
    "q2_k": Block(256, 84, (80, 82)),
    "q3_k": Block(256, 110, (108,)),
    "q4_k": Block(256, 144, (0, 2)),
    "q5_k": Block(256, 176, (0, 2)),
    "q6_k": Block(256, 210, (208,)),
    "q8_k": Block(256, 292, ()),
    "iq1_s": Block(256, 50),
    "iq1_m": Block(256, 56, ()),
    "iq2_xxs": Block(256, 66),
    "iq2_xs": Block(256, 74),
    "iq2_s": Block(256, 82),
    "iq3_xxs": Block(256, 98),
    "iq3_s": Block(256, 110),
    "iq4_nl": Block(32, 18),
    "iq4_xs": Block(256, 136),
    "tq1_0": Block(256, 54, (52,)),
    "tq2_0": Block(256, 66, (64,)),
    "mxfp4": Block(32, 17, ()),
    "nvfp4": Block(64, 36, ()),
}
"""GGUF's quantized types, which store values in blocks. Decoded, they are float32."""

NAMES = (*_NATIVE.split(), *_EXTENDED.split(), *PACKED_BITS, *BLOCKS, "char", "string", "bytes")


@cache
def numpy(dtype: str) -> np.dtype[Any]:
    if dtype in BLOCKS:
        return np.dtype(np.float32)
    if is_text(dtype):
        return np.dtype(object)  # Elements are `bytes`; a string's are UTF-8.
    if dtype == "bfloat16" and not find_spec("ml_dtypes"):  # A light client only hashes them.
        return np.dtype(np.uint16)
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
    if block := BLOCKS.get(dtype):
        return count // block.values * block.size
    return -(-count * PACKED_BITS.get(dtype, 8 * numpy(dtype).itemsize) // 8)


def portable(dtype: str) -> np.dtype[Any]:
    """The type itself if plain NumPy has it, or else one that holds all its values exactly."""
    if dtype in PACKED_BITS or dtype in _EXTENDED.split():
        return np.dtype("float32" if is_float(dtype) else dtype[:-1] + "8")
    return numpy(dtype)
