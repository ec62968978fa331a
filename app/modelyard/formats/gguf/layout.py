"""Reads the header of one GGUF file."""

import math
import struct
from typing import Any, NamedTuple

from blake3 import blake3

from modelyard.domain.description import Encoding
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes
from modelyard.formats.base import MAX_RANK, MAX_TENSORS, File, blaming, check_shape
from modelyard.formats.modules import Entry
from modelyard.formats.naming import MAX_NAME_LENGTH, number, printable
from modelyard.formats.regions import Region

MAX_KEYS = 100_000
MAX_STRINGS = 10_000_000
_MAX_SHOWN = 64  # Items of an array.

_TYPES = (
    "float32 float16 q4_0 q4_1 - - q5_0 q5_1 q8_0 q8_1 q2_k q3_k q4_k q5_k q6_k q8_k iq2_xxs "
    "iq2_xs iq3_xxs iq1_s iq4_nl iq3_s iq2_s iq4_xs int8 int16 int32 int64 float64 iq1_m bfloat16 "
    "- - - tq1_0 tq2_0 - - - mxfp4 nvfp4 q1_0"
)
DTYPES = {code: name for code, name in enumerate(_TYPES.split()) if name != "-"}
_SCALARS = {code: form for code, form in enumerate("BbHhIif?--Qqd") if form != "-"}
_STRING, _ARRAY = 8, 9


class Header(NamedTuple):
    version: int
    metadata: dict[str, Any]
    """A long text or array is given as its length and digest."""
    entries: dict[str, Entry]


class _Cursor:
    def __init__(self, data: memoryview) -> None:
        self.data, self.position, self._strings = data, 4, MAX_STRINGS
        self.order = ">" if bytes(data[4:6]) == b"\0\0" else "<"

    def take(self, size: int) -> memoryview:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise InvalidModel(
                f"it is truncated: it has {len(self.data):,} bytes, less than its header alone"
            )
        return self.data[start : self.position]

    def numbers(self, form: str) -> tuple[Any, ...]:
        return struct.unpack(self.order + form, self.take(struct.calcsize(self.order + form)))

    def string(self) -> memoryview:
        return self.take(*self.numbers("Q"))

    def name(self) -> str:
        if len(text := self.string()) > MAX_NAME_LENGTH:
            raise InvalidModel(f"it is damaged: it has a name of {len(text):,} bytes")
        return str(text, "utf-8", "replace")

    def value(self, kind: int, nested: bool = False) -> Any:
        if kind in _SCALARS:
            (value,) = self.numbers(_SCALARS[kind])
            return number(value) if isinstance(value, float) else value
        if kind == _STRING:
            text = self.string()
            short = len(text) <= MAX_NAME_LENGTH
            return printable(bytes(text)) if short else _summary(len(text), text)
        if kind != _ARRAY or nested:
            raise InvalidModel(f"it is damaged: its type {kind} is not one that GGUF has there")
        (kind, count), start = self.numbers("IQ"), self.position
        self._strings -= count if count <= _MAX_SHOWN or kind == _STRING else 0
        if kind == _STRING and 8 * count > len(self.data):
            self.take(8 * count)
        if self._strings < 0:
            raise InvalidModel(f"its metadata has over {MAX_STRINGS:,} items")
        if count <= _MAX_SHOWN:
            return [self.value(kind, nested=True) for _ in range(count)]
        if kind == _STRING:
            self._skip_strings(count)
        else:
            self.value(kind, nested=True)
            self.take((count - 1) * (self.position - start))
        return _summary(count, self.data[start : self.position])

    def _skip_strings(self, count: int) -> None:
        """A vocabulary has hundreds of thousands, so this loop makes no calls of ours."""
        data, at, last = self.data, self.position, len(self.data) - 8
        length = struct.Struct(f"{self.order}Q").unpack_from
        for _ in range(count):
            at += 8 + (length(data, at)[0] if at <= last else 0)
        self.take(at - self.position)


def _summary(length: int, data: memoryview) -> dict[str, Any]:
    return {"length": length, "digest": blake3(data).hexdigest()[:32]}


def read_header(file: File) -> Header:
    cursor = _Cursor(file.data)
    version, tensor_count, key_count = cursor.numbers("IQQ")
    if version not in (2, 3):
        raise InvalidModel(f"it is GGUF version {version}, and only versions 2 and 3 are read")
    if tensor_count > MAX_TENSORS or key_count > MAX_KEYS:
        raise InvalidModel(f"it has over {MAX_TENSORS:,} tensors or {MAX_KEYS:,} metadata keys")
    metadata: dict[str, Any] = {}
    for _ in range(key_count):
        if (key := printable(cursor.name())) in metadata:
            raise InvalidModel(f"it has the key {key[:200]!r} twice")
        with blaming(f"key {key[:200]!r}"):
            metadata[key] = cursor.value(*cursor.numbers("I"))
    listed: dict[str, tuple[int, str, tuple[int, ...]]] = {}
    for _ in range(tensor_count):
        if (name := cursor.name()) in listed:
            raise InvalidModel(f"it has the tensor {name[:200]!r} twice")
        with blaming(f"tensor {name[:200]!r}"):
            listed[name] = _read_tensor(cursor)

    alignment = metadata.get("general.alignment", 32)
    if not isinstance(alignment, int) or alignment < 1 or alignment & (alignment - 1):
        raise InvalidModel("general.alignment must be a power of two")
    base = position = cursor.position + -cursor.position % alignment
    region, entries = Region.whole(file), {}
    for name, (offset, dtype, shape) in sorted(listed.items(), key=lambda item: item[1][0]):
        if base + offset < position or offset % alignment:
            raise InvalidModel(f"tensor {name[:200]!r} overlaps another, or is not aligned")
        position = base + offset + dtypes.byte_size(dtype, math.prod(shape))
        region.part(0, position)
        order: Encoding = "big" if cursor.order == ">" else "little"
        encoding: Encoding = "blocks" if dtype in dtypes.BLOCKS else order
        entries[name] = Entry(
            dtype, shape, region.place(dtype, shape, base + offset, None, encoding)
        )
    return Header(version, metadata, entries)


def _read_tensor(cursor: _Cursor) -> tuple[int, str, tuple[int, ...]]:
    (rank,) = cursor.numbers("I")
    if rank > MAX_RANK:
        raise InvalidModel(f"it is damaged: it has {rank:,} dimensions")
    *sizes, code, offset = cursor.numbers(f"{rank}QIQ")
    check_shape(shape := tuple(reversed(sizes)))  # The file has the fastest dimension first.
    if code not in DTYPES:
        raise InvalidModel(f"it has the unknown type {code}")
    if block := dtypes.BLOCKS.get(DTYPES[code]):
        if not shape or shape[-1] % block.values:
            raise InvalidModel(f"its rows are not whole blocks of {block.values} values")
        if cursor.order == ">":
            raise InvalidModel("quantized tensors are read only from little-endian files")
    return offset, DTYPES[code], shape
