"""Reads a LevelDB table, which is how a bundle's index is stored."""

from collections.abc import Iterable, Iterator

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_STRUCTURE_BYTES, Data
from modelyard.formats.tensorflow.messages import Message
from modelyard.formats.wire import Scanner

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER = 48
_MAX_KEY = 4000


def checksum(pieces: Iterable[Data]) -> int:
    """CRC-32C, masked as LevelDB does it."""
    import google_crc32c

    crc, step = 0, 1 << 18
    for piece in pieces:
        for start in range(0, len(piece), step):
            crc = google_crc32c.extend(
                crc, bytes(piece[start : start + step])
            )  # It takes no views.
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def rows(data: memoryview) -> Iterator[tuple[bytes, Message]]:
    if len(data) < _FOOTER or bytes(data[-8:]) != _MAGIC:
        raise InvalidModel("it is truncated: the footer that ends an index is missing")
    footer = data[-_FOOTER:]
    unused = _handle(footer)[2]  # The place of a block that TensorFlow leaves empty.
    reached, left = 0, MAX_STRUCTURE_BYTES
    for _, handle in _entries(_block(data, *_handle(footer[unused:])[:2])):
        start, end, _ = _handle(handle)
        block = _block(data, start, end)
        if start < reached or (left := left - len(block)) < 0:
            raise InvalidModel(f"its blocks overlap, or are over {MAX_STRUCTURE_BYTES >> 20} MiB")
        reached = end
        yield from ((key, Message.of(value)) for key, value in _entries(block))


def _handle(data: memoryview) -> tuple[int, int, int]:
    """The start and end of a block, and the length of the handle that says so."""
    start, position = Scanner(data).varint(0, len(data))
    size, position = Scanner(data).varint(position, len(data))
    return start, start + size, position


def _block(data: memoryview, start: int, end: int) -> memoryview:
    """After a block come a byte that says whether it is compressed, and a checksum."""
    expected = int.from_bytes(data[end + 1 : end + 5], "little")
    if end + 5 > len(data) or checksum([data[start : end + 1]]) != expected:
        raise InvalidModel("it is damaged: a block does not match its checksum")
    return _unpack_snappy(data[start:end]) if data[end] else data[start:end]


def _entries(block: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    scanner, key, position = Scanner(block), b"", 0
    end = len(block) - 4 - 4 * int.from_bytes(block[-4:], "little")
    while position < end:
        shared, position = scanner.varint(position, end)
        own, position = scanner.varint(position, end)
        size, position = scanner.varint(position, end)
        if shared + own > _MAX_KEY or position + own + size > end:
            raise InvalidModel("it is damaged: an entry overruns its block")
        key = key[:shared] + bytes(block[position : position + own])
        position += own + size
        yield key, block[position - size : position]


def _unpack_snappy(data: memoryview) -> memoryview:
    """Each element is literal bytes, or a copy of earlier ones. A block is a few hundred kB."""
    size, position = Scanner(data).varint(0, len(data))
    result = bytearray()

    def take(count: int) -> memoryview:
        nonlocal position
        position += count
        return data[position - count : position]

    while position < len(data) and len(result) < min(size, 8 << 20):
        length, kind = divmod(take(1)[0], 4)
        if kind == 0:
            result += take(
                1 + (int.from_bytes(take(length - 59), "little") if length > 59 else length)
            )
            continue
        back = int.from_bytes(take(1 << kind - 1), "little")
        length, back = (
            (length % 8 + 4, back + (length >> 3 << 8)) if kind == 1 else (length + 1, back)
        )
        if not 0 < back <= len(result):
            break
        start = len(result) - back
        result += (result[start : start + length] * -(-length // back))[:length]
    if (len(result), position) != (size, len(data)):
        raise InvalidModel("it is damaged: a compressed block is invalid")
    return memoryview(bytes(result))
