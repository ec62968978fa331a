"""Turns the bytes of a tensor into an array, copying nothing where the encoding allows."""

import math
import mmap
import os
import struct
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.description import Encoding, Placement
from modelyard.errors import InvalidModel, Unsupported
from modelyard.formats import compression, dtypes
from modelyard.formats.wire import Scanner

Array = NDArray[Any]

BLOCK_SIZE = CHUNK_SIZE  # Equal, so that the digest of a chunk is also that of a block.
_VARINT_WINDOW = 1 << 18

pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1), "values")
"""For passes over many blocks. NumPy and BLAKE3 release the GIL."""


def array(dtype: str, shape: tuple[int, ...], placement: Placement, data: memoryview) -> Array:
    """A tensor, from the bytes that its placement covers."""
    if placement.compressed:
        codec, start, end = placement.compressed
        data = gather(_between(compression.pieces(codec, data), start, end), end - start)
    flat = decode(dtype, placement.encoding, data)
    return view(flat, shape, placement.offset, placement.strides)


def view(
    flat: Array, shape: tuple[int, ...], offset: int, strides: tuple[int, ...] | None
) -> Array:
    if strides is None:
        return flat[offset : offset + math.prod(shape)].reshape(shape)
    if offset + reach(shape, strides) > flat.size:  # as_strided would read foreign memory.
        raise InvalidModel("a tensor reaches past the end of its values")
    return as_strided(flat[offset:], shape, [stride * flat.itemsize for stride in strides])


def reach(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How many elements lie from a view's first to its last."""
    if 0 in shape:
        return 0
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def decode(dtype: str, encoding: Encoding, data: memoryview) -> Array:
    kind = dtypes.numpy(dtype)
    if encoding == "fields" and not dtypes.is_text(dtype):
        fixed = kind.kind == "c" or dtype in ("float32", "float64")
        return decode(dtype, "little" if fixed else "varint", join_fields(data))
    bits = dtypes.PACKED_BITS.get(dtype)
    if bits and (bits, encoding) != (6, "varint"):  # There, six bits are not packed.
        return _unpack(decode("uint8", encoding, data), bits).view(kind)
    match encoding:
        case "varint":
            return _decode_varints(kind, data)
        case "fields":
            spans = Scanner(data).fields(0, len(data))
            return np.array([bytes(data[start:end]) for _, _, start, end in spans], object)
        case "blocks":
            size = len(data) // dtypes.BLOCKS[dtype].size * dtypes.BLOCKS[dtype].values
            return np.frombuffer(gather(_dequantized(dtype, data), 4 * size), kind)
        case "prefixed":
            return np.array(list(_prefixed(data)), object)
    return np.frombuffer(data, kind.newbyteorder(">") if encoding == "big" else kind)


def block_count(values: Array) -> int:
    return -(-values.size // (BLOCK_SIZE // values.itemsize))


def block(values: Array, index: int) -> Array:
    """One run of the values: row-major, little-endian and at most BLOCK_SIZE bytes."""
    step = BLOCK_SIZE // values.itemsize
    return run(values, index * step, (index + 1) * step)


def run(values: Array, start: int, end: int) -> Array:
    part = (values.reshape(-1) if values.flags.c_contiguous else values.flat)[start:end]
    return part.astype(part.dtype.newbyteorder("<")) if part.dtype.byteorder == ">" else part


def blocks(values: Array) -> Iterator[Array]:
    return (block(values, index) for index in range(block_count(values)))


def raw(run: Array) -> memoryview:
    """The bytes of a block. A text element is its length as an int32, then its bytes."""
    if run.dtype.hasobject:
        return memoryview(b"".join(struct.pack("<i", len(item)) + item for item in run))
    return run.view(np.uint8).data


def scratch(size: int, kind: np.dtype[Any]) -> Array:
    """A zeroed array. A large one is backed by a file, so that memory does not grow with it."""
    if size * kind.itemsize <= BLOCK_SIZE or kind.hasobject:
        return np.zeros(size, kind)
    # Written out, since a full disk would otherwise show only as SIGBUS.
    length = size * kind.itemsize
    zeros = (bytes(min(BLOCK_SIZE, length - start)) for start in range(0, length, BLOCK_SIZE))
    return np.frombuffer(gather(zeros, length), kind)


def gather(pieces: Iterable[bytes | memoryview], length: int) -> memoryview:
    """The pieces joined; in a mapped temporary file if they are long."""
    if length <= BLOCK_SIZE:
        return memoryview(b"".join(map(bytes, pieces)))
    return _spill(pieces)


def unpack(codec: str, data: memoryview) -> memoryview:
    """Compressed bytes, unpacked; in a mapped temporary file if they turn out long."""
    pieces, held = compression.pieces(codec, data), bytearray()
    for piece in pieces:
        held += piece
        if len(held) > BLOCK_SIZE:
            return _spill(chain([memoryview(held)], pieces))
    return memoryview(bytes(held))


def _between(pieces: Iterable[bytes], start: int, end: int) -> Iterator[bytes]:
    for piece in pieces:
        yield piece[max(start, 0) : end]
        start, end = start - len(piece), end - len(piece)
        if end <= 0:
            return


def _dequantized(dtype: str, data: memoryview) -> Iterator[memoryview]:
    import gguf

    rows = np.frombuffer(data, np.uint8).reshape(-1, dtypes.BLOCKS[dtype].size)
    step = (1 << 18) // dtypes.BLOCKS[dtype].values
    for start in range(0, len(rows), step):
        run = rows[start : start + step].reshape(-1)
        try:
            with np.errstate(all="ignore"):
                floats = gguf.dequantize(run, gguf.GGMLQuantizationType[dtype.upper()])
        except NotImplementedError:
            raise Unsupported(f"values of the type {dtype} cannot be decoded") from None
        yield raw(floats.astype(np.float32, copy=False))


def _spill(pieces: Iterable[bytes | memoryview]) -> memoryview:
    with tempfile.TemporaryFile() as file:
        file.writelines(pieces)
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0))


def identical(a: Array, b: Array) -> bool:
    """Bit for bit, so that NaN equals itself."""
    pairs = zip(blocks(a), blocks(b), strict=True)
    return all(np.array_equal(np.asarray(raw(x)), np.asarray(raw(y))) for x, y in pairs)


def join_fields(data: memoryview) -> memoryview:
    """Numbers that have a protobuf field each, as if they were packed."""
    fields = Scanner(data).fields(0, len(data))
    return gather((data[start:end] for _, _, start, end in fields), len(data))


def count_varints(data: memoryview) -> int:
    if data and data[-1] > 0x7F:
        raise InvalidModel("it is damaged: a list of integers ends in the middle of one")
    return sum(int(np.count_nonzero(run < 0x80)) for run in blocks(np.frombuffer(data, np.uint8)))


def _decode_varints(kind: np.dtype[Any], data: memoryview) -> Array:
    encoded = np.frombuffer(data, np.uint8)
    decoded = scratch(count_varints(data), kind)
    position = filled = 0
    while position < encoded.size:
        window = encoded[position : position + _VARINT_WINDOW]
        ends = np.flatnonzero(window < 0x80) + 1
        lengths = np.diff(ends, prepend=0)
        if ends.size == 0 or lengths.max() > 10:
            raise InvalidModel("it is damaged: an integer is longer than 10 bytes")
        starts = ends - lengths
        shifts = 7 * (np.arange(ends[-1]) - np.repeat(starts, lengths))
        digits = (window[: ends[-1]] & 0x7F).astype(np.uint64) << shifts.astype(np.uint64)
        numbers = np.bitwise_or.reduceat(digits, starts)
        # A type without a field of its own is stored as its bits.
        bits = numbers != 0 if kind.kind == "b" else numbers.astype(f"<u{kind.itemsize}")
        decoded[filled : filled + ends.size] = bits.view(kind)
        filled += ends.size
        position += int(ends[-1])
    return decoded


def _unpack(packed: Array, bits: int) -> Array:
    unpacked = scratch(packed.size * 8 // bits, np.dtype(np.uint8))
    step = 3 << 16  # Whole elements of any width.
    for start in range(0, packed.size, step):
        stream = np.unpackbits(packed[start : start + step], bitorder="little")
        rows = stream[: stream.size - stream.size % bits].reshape(-1, bits)
        first = start * 8 // bits
        unpacked[first : first + len(rows)] = rows @ (1 << np.arange(bits, dtype=np.uint8))
    return unpacked


def _prefixed(data: memoryview) -> Iterator[bytes]:
    position = 0
    while position < len(data):
        end = position + 4 + int.from_bytes(data[position : position + 4], "big")
        yield bytes(data[position + 4 : end])
        position = end
