"""Element types, by the names that the catalog shows."""

from typing import Any

import numpy as np

_NUMBERS = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 float32 float64 complex64 complex128"
)

NUMPY: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(name).newbyteorder("<") for name in _NUMBERS.split()},
    "char": np.dtype("<u2"),  # A UTF-16 code unit.
    "string": np.dtype(object),  # Elements of both are `bytes`; a string's are UTF-8.
    "bytes": np.dtype(object),
}


def is_text(dtype: str) -> bool:
    return dtype in ("string", "bytes")


def is_float(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype
