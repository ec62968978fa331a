"""Reads and writes the header of one safetensors file."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from modelyard.domain.description import Placement
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import (
    MAX_RANK,
    MAX_STRUCTURE_BYTES,
    MAX_TENSORS,
    File,
    blaming,
    check_shape,
)
from modelyard.formats.documents import parse_json
from modelyard.formats.modules import Entry
from modelyard.formats.sorting import in_order

DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F4": "float4_e2m1fn",
    "F6_E2M3": "float6_e2m3fn",
    "F6_E3M2": "float6_e3m2fn",
}
CODES = {dtype: code for code, dtype in DTYPES.items()}

METADATA = "__metadata__"


class Header(NamedTuple):
    entries: dict[str, Entry]
    metadata: dict[str, str]


def has_header(file: File) -> bool:
    """A plausible length, and then a JSON object."""
    head = file.head(64)
    return any(head[:4]) and head[4:8] == bytes(4) and head[8:].lstrip()[:1] == b"{"


def read_header(file: File) -> Header:
    if not has_header(file):
        raise InvalidModel("this is not a safetensors file")
    size, length = len(file.data), int.from_bytes(file.data[:8], "little")
    if 8 + length > size:
        raise InvalidModel(f"it is truncated: it has {size:,} bytes, less than its header alone")
    if length > MAX_STRUCTURE_BYTES:
        raise InvalidModel(f"its header is over {MAX_STRUCTURE_BYTES >> 20} MiB")
    entries: dict[str, Entry] = {}
    metadata: list[Any] = []

    def take(name: str, fields: Any) -> None:
        if name in entries or (name == METADATA and metadata):
            raise InvalidModel(f"it has {name[:200]!r} twice")
        if name == METADATA:
            metadata.append(fields or {})
        elif len(entries) == MAX_TENSORS:
            raise InvalidModel(f"it has more than {MAX_TENSORS:,} tensors")
        else:
            entries[name] = _entry(name, fields, file.path, 8 + length)

    with blaming("its header"):
        parse_json(file.data[8 : 8 + length], {(): take}, unique=True)
    (texts,) = metadata or [{}]
    if not isinstance(texts, dict) or not all(type(each) is str for each in texts.values()):
        raise InvalidModel(f"{METADATA} must map names to strings")
    _check_coverage(entries, 8 + length, size)
    return Header(entries, texts)


def read_arrays(file: File) -> dict[str, values.Array]:
    return {
        name: values.array(dtype, shape, at, file.data[at.start : at.end])
        for name, (dtype, shape, at, _) in read_header(file).entries.items()
    }


def write_header(
    tensors: Iterable[tuple[str, str, tuple[int, ...]]], metadata: Mapping[str, str]
) -> bytes:
    """For values that follow in the order of these names, dtypes and shapes."""
    encode = json.JSONEncoder(separators=(",", ":")).encode
    parts, position = [f"{encode(METADATA)}:{encode(metadata)}"], 0
    for name, dtype, shape in tensors:
        offsets = [position, position := position + dtypes.byte_size(dtype, math.prod(shape))]
        entry = {"dtype": CODES[dtype], "shape": shape, "data_offsets": offsets}
        parts.append(f"{encode(name)}:{encode(entry)}")  # One call for all would hold the GIL.
    text = f"{{{','.join(parts)}}}".encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _entry(name: str, fields: Any, path: str, base: int) -> Entry:
    tensor = f"tensor {name[:200]!r}"
    match fields:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [start, end]} if all(
            type(number) is int and 0 <= number < 2**62 for number in (*shape, start, end)
        ):
            pass
        case _:
            raise InvalidModel(f"{tensor} must have a dtype, a shape and two data_offsets")
    if code not in DTYPES:
        raise InvalidModel(f"{tensor} has the unknown dtype {code[:20]!r}")
    dtype = DTYPES[code]
    try:
        sizes, count, needed = _measure(dtype, tuple(shape[: MAX_RANK + 1]))
    except InvalidModel as error:
        raise InvalidModel(f"{tensor}: {error.detail}") from None
    if end - start != needed or count * dtypes.PACKED_BITS.get(dtype, 8) % 8:
        raise InvalidModel(
            f"{tensor} is {dtype} of shape {shape}, which takes {needed:,} whole bytes, but its "
            f"offsets span {end - start:,}"
        )
    return Entry(dtype, sizes, Placement(path, base + start, base + end))


@lru_cache(1024)  # A model has few shapes, so its tensors share these tuples.
def _measure(dtype: str, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int, int]:
    check_shape(shape)
    return shape, math.prod(shape), dtypes.byte_size(dtype, math.prod(shape))


def _check_coverage(entries: Mapping[str, Entry], position: int, size: int) -> None:
    before = ""
    for name in in_order(entries, lambda name: entries[name].placement):
        at = entries[name].placement
        if at.start < position:
            raise InvalidModel(f"tensor {name[:200]!r} overlaps {before[:200]!r}")
        if at.start > position:
            raise InvalidModel(f"a gap of {at.start - position:,} bytes precedes {name[:200]!r}")
        position, before = at.end, name
    if position > size:
        raise InvalidModel(f"it is truncated: it has {size:,} bytes, and needs {position:,}")
    if position < size:
        raise InvalidModel(f"{size - position:,} bytes follow its last tensor")
