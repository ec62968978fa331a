"""Packs the values of a chunk as byte planes, each compressed with Zstandard.

It is integer arithmetic throughout, so every bit pattern survives, NaN payloads included.
docs/storage.md describes the format, which is frozen.
"""

import struct
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from modelyard.packing.header import Data, Flag, Header, join

BLOCK_SIZE = 512 << 10  # It stays in the processor's cache through all steps.

_LENGTH = struct.Struct("<I")
_SAMPLE = 4 << 10
_Array = NDArray[Any]


class Base(NamedTuple):
    name: str
    data: Data


class _Coders(threading.local):
    def __init__(self) -> None:
        # Weights have few repeats. With the search for them all but off, Huffman coding remains.
        huffman = zstandard.ZstdCompressionParameters(
            strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=17
        )
        self.weights = zstandard.ZstdCompressor(compression_params=huffman)
        self.general = zstandard.ZstdCompressor(level=3)
        self.reader = zstandard.ZstdDecompressor()


_coders = _Coders()


def pack(digest: str, data: Data, width: int, flags: Flag, base: Base | None = None) -> bytes:
    """A base has the same size as the data."""
    flags = flags if base and width > 1 else flags & ~Flag.GROUPED
    header = Header(digest, len(data), width, flags, base.name if base else None)
    coder = _coders.weights if flags & Flag.FLOAT else _coders.general
    payload: list[Data] = []
    for start, end in _blocks(header):
        values = _values(data, start, end, header)
        if base:
            values = _subtract(values, _values(base.data, start, end, header), flags)
        elif flags & Flag.FLOAT:
            values = _rotate_left(values)
        for index in range(width):
            plane = (values >> 8 * index if index else values).astype(np.uint8).data
            smaller = _compress(coder, plane, sample=bool(flags & Flag.FLOAT))
            payload += [_LENGTH.pack(len(smaller)), smaller]
    return join(header, [*payload, data[len(data) - len(data) % width :]])


def unpack(header: Header, payload: memoryview, base: Data | None = None) -> memoryview:
    """It allocates only what the header's size calls for. Raises ValueError if it is malformed."""
    if header.width not in (1, 2, 4, 8) or header.flags > 7:
        raise ValueError("its header is unknown")
    if (base is None) != (header.base is None) or (base is not None and len(base) != header.size):
        raise ValueError("its base has another size")
    plain, position = np.empty(header.size, np.uint8), 0
    for start, end in _blocks(header):
        count, planes = (end - start) // header.width, []
        for _ in range(header.width):
            plane, position = _read_plane(payload, position, count)
            planes.append(plane)
        values = planes.pop().astype(f"u{header.width}")
        while planes:
            values <<= 8
            values |= planes.pop()
        if base is not None:
            values = _add(values, _values(base, start, end, header), header.flags)
        elif header.flags & Flag.FLOAT:
            values = _rotate_right(values)
        plain[start:end].view(_stored_type(header))[:] = values
    if len(payload) - position != header.size % header.width:
        raise ValueError("its length is wrong")
    plain[header.size - header.size % header.width :] = np.frombuffer(payload[position:], np.uint8)
    return plain.data


def _blocks(header: Header) -> Iterator[tuple[int, int]]:
    whole = header.size - header.size % header.width
    return ((start, min(start + BLOCK_SIZE, whole)) for start in range(0, whole, BLOCK_SIZE))


def _stored_type(header: Header) -> str:
    return f"{'>' if header.flags & Flag.BIG_ENDIAN else '<'}u{header.width}"


def _values(data: Data, start: int, end: int, header: Header) -> _Array:
    stored = np.frombuffer(memoryview(data)[start:end], _stored_type(header))
    return stored.astype(f"u{header.width}", copy=False)


def _compress(coder: zstandard.ZstdCompressor, plane: memoryview, *, sample: bool) -> Data:
    """The low bytes of weights are noise, which a sample shows at a fraction of the cost."""
    if sample and len(plane) > 4 * _SAMPLE:
        middle = len(plane) // 2
        if len(coder.compress(plane[middle : middle + _SAMPLE])) >= _SAMPLE:
            return plane
    compressed = coder.compress(plane)
    return compressed if len(compressed) < len(plane) else plane


def _read_plane(payload: memoryview, position: int, count: int) -> tuple[_Array, int]:
    """A plane that has its full length is not compressed."""
    try:
        (length,) = _LENGTH.unpack_from(payload, position)
        position += _LENGTH.size
        plane: Data = payload[position : position + length]
        if length != count and zstandard.frame_content_size(plane) == count:
            plane = _coders.reader.decompress(plane, allow_extra_data=False)
    except (struct.error, zstandard.ZstdError) as error:
        raise ValueError(error) from None
    if len(plane) != count:
        raise ValueError("a plane has the wrong length")
    return np.frombuffer(plane, np.uint8), position + length


def _rotate_left(values: _Array) -> _Array:
    """With the sign at the other end, the exponent has the top byte to itself."""
    rotated: _Array = values << 1
    rotated |= values >> 8 * values.itemsize - 1
    return rotated


def _rotate_right(values: _Array) -> _Array:
    sign = values << 8 * values.itemsize - 1
    values >>= 1
    values |= sign
    return values


def _signs(values: _Array) -> _Array:
    """All ones where the top bit is set."""
    signs: _Array = values.view(f"i{values.itemsize}") >> 8 * values.itemsize - 1
    return signs.view(values.dtype)


def _ordered(values: _Array) -> _Array:
    """Floats as integers that are close where the floats are. It is its own inverse."""
    flipped = _signs(values)
    flipped >>= 1
    flipped ^= values
    return flipped


def _by_exponent(base: _Array) -> _Array:
    """A change of a given size is more steps for a small value than for a large one."""
    return (base << 1 >> 8 * base.itemsize - 8).astype(np.uint8).argsort(kind="stable")


def _subtract(values: _Array, base: _Array, flags: Flag) -> _Array:
    steps = _ordered(values)
    steps -= _ordered(base)
    signs = _signs(steps)
    steps <<= 1
    steps ^= signs  # Zigzag: small steps either way are small numbers.
    return steps.take(_by_exponent(base)) if flags & Flag.GROUPED else steps


def _add(steps: _Array, base: _Array, flags: Flag) -> _Array:
    if flags & Flag.GROUPED:
        grouped, steps = steps, np.empty_like(steps)
        steps[_by_exponent(base)] = grouped
    signs = np.negative(steps & 1)
    steps >>= 1
    steps ^= signs
    steps += _ordered(base)
    return _ordered(steps)
