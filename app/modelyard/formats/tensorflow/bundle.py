"""Reads a tensor bundle: an index, which is a LevelDB table, and the data files that it names."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from modelyard.domain.description import Placement, TensorRole
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import MAX_TENSORS, Data, File, blaming, check_shape
from modelyard.formats.modules import Entry
from modelyard.formats.naming import UniqueNames, printable
from modelyard.formats.regions import Region
from modelyard.formats.tensorflow.messages import Message
from modelyard.formats.wire import Scanner

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")

_FOOTER = 48
_MAX_KEY = 4000
_MAX_STRINGS = 10_000_000
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_OPTIMIZER = re.compile(
    r"\.OPTIMIZER_SLOT|(^|[/_])optimizer/|^beta[12]_power"
    r"|/(Ada(m|max|grad|delta)|Momentum|RMSProp|Ftrl|adam_[mv])(_[0-9]+)?$"
)
_BUFFER = re.compile(r"moving_(mean|variance)|ExponentialMovingAverage|keras_api/metrics")


class Bundle(NamedTuple):
    files: list[str]
    entries: dict[str, Entry]


def read(index: File, files: Mapping[str, File]) -> Bundle:
    with blaming(index.path):
        rows = _rows(index.data)
        key, header = next(rows, (b"?", Message.of(memoryview(b""))))
        if key or not 0 < (count := header.integer(1)) < 100_000:
            raise InvalidModel("it is damaged: it has no header")
        if header.integer(2):
            raise InvalidModel("it is big-endian, which is not read")
        prefix = index.path.removesuffix(".index")
        paths = [f"{prefix}.data-{number:05}-of-{count:05}" for number in range(count)]
        if missing := [path for path in paths if path not in files]:
            raise InvalidModel(
                f"its data file {missing[0]} is missing", missing_files=missing[:1000]
            )
        names, stored = UniqueNames("tensors", MAX_TENSORS), list[_Stored]()
        for key, row in rows:
            # The parts of a partitioned variable have keys with its name between marks.
            name = printable(key[1:].partition(b"\0")[0] + b"/part" if key[:1] == b"\0" else key)
            name, shard, start = names.claim(name), row.integer(3), row.integer(4)
            if not 0 <= shard < count:
                raise InvalidModel(f"it is damaged: {name[:200]!r} is in no data file")
            if 7 not in row:
                with blaming(f"{name[:200]!r} in {paths[shard]}"):
                    region = Region.whole(files[paths[shard]]).part(start, start + row.integer(5))
                    check_shape(shape := row.message(2).sizes())
                checksum = int.from_bytes(row.data(6), "little")
                stored.append(_Stored(name, row.dtype(1) or "", shape, region, checksum))
    if sum(each.region.size for each in stored) > sum(len(files[path].data) for path in paths):
        raise InvalidModel(f"{index.path}: it is damaged: its tensors overlap")
    placed = list((values.pool.map if len(stored) < 10_000 else map)(_place, stored))
    labels = _labels(stored)
    entries = {
        each.name.removesuffix(_SUFFIX): _entry(each, at, labels)
        for each, at in zip(stored, placed, strict=True)
        if at and each.name != _OBJECT_GRAPH
    }
    return Bundle([index.path, *paths], entries)


class _Stored(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    region: Region
    checksum: int


def _place(tensor: _Stored) -> Placement | None:
    """Verifies it. None for what has no plain values, such as the state of an iterator."""
    name, dtype, shape, region, checksum = tensor
    pieces: list[Data] = [region.data]
    with blaming(f"{region.file.path}: {name[:200]!r}"):
        if dtype == "string":
            if math.prod(shape) > _MAX_STRINGS:
                raise InvalidModel(f"it has over {_MAX_STRINGS:,} strings")
            lengths, start = _string_lengths(region.data, math.prod(shape))
            pieces = [lengths, region.data[start:]]
            at = region.place("uint8", (region.size,))
        elif dtype in dtypes.NAMES and dtype not in dtypes.PACKED_BITS:
            if (at := region.place(dtype, shape)).end - at.start != region.size:
                raise InvalidModel("it is damaged: its size does not fit its shape")
        else:
            return None
        if not region.file.verified and _checksum(pieces) != checksum:
            raise InvalidModel("it is damaged: its values do not match their checksum")
    return at


def _labels(stored: list[_Stored]) -> dict[str, str]:
    """The name that each variable had in the program, by its key."""
    found: dict[str, str] = {}
    for each in stored:
        if each.name == _OBJECT_GRAPH and (each.dtype, each.shape) == ("string", ()):
            start = _string_lengths(each.region.data, 1)[1] + 4
            for node in Message.of(each.region.data[start:]).messages(1):
                found |= {value.text(3): value.text(2) for value in node.messages(2)}
    return found


def _string_lengths(data: memoryview, count: int) -> tuple[bytes, int]:
    """They stand first, as varints. Gives them as the checksum takes them, and where they end."""
    scanner, lengths, position = Scanner(data), bytearray(), 0
    for _ in range(count):
        length, position = scanner.varint(position, len(data))
        lengths += (length % 2**32).to_bytes(4, "little")
    return bytes(lengths), position


def _entry(tensor: _Stored, at: Placement, labels: Mapping[str, str]) -> Entry:
    if tensor.dtype == "string":  # Listed as the bytes that are stored.
        return Entry("uint8", (tensor.region.size,), at, "buffer")
    return Entry(tensor.dtype, tensor.shape, at, _role(tensor, labels))


def _role(tensor: _Stored, labels: Mapping[str, str]) -> TensorRole:
    if _OPTIMIZER.search(tensor.name):
        return "optimizer"
    learnt = tensor.shape and dtypes.is_float(tensor.dtype)
    moving = _BUFFER.search(f"{tensor.name} {labels.get(tensor.name)}")
    return "parameter" if learnt and not moving else "buffer"


def _checksum(pieces: Iterable[Data]) -> int:
    """CRC-32C, masked as LevelDB does it."""
    import google_crc32c

    crc, step = 0, 1 << 18
    for piece in pieces:
        for start in range(0, len(piece), step):
            crc = google_crc32c.extend(
                crc, bytes(piece[start : start + step])
            )  # It takes no views.
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _rows(data: memoryview) -> Iterator[tuple[bytes, Message]]:
    if len(data) < _FOOTER or bytes(data[-8:]) != MAGIC:
        raise InvalidModel("it is truncated: the footer that ends an index is missing")
    scanner, position = Scanner(data), len(data) - _FOOTER
    for _ in range(2):  # The place of a block that TensorFlow leaves empty.
        position = scanner.varint(position, len(data))[1]
    reached = 0
    for _, handle, _ in _block(scanner, position):
        if (start := scanner.varint(handle, len(data))[0]) < reached:
            raise InvalidModel("it is damaged: its blocks overlap")
        reached = start + 1
        for key, first, reached in _block(scanner, handle):
            yield key, Message(scanner, first, reached)


def _block(scanner: Scanner, handle: int) -> Iterator[tuple[bytes, int, int]]:
    """Each key, with where its value lies. At `handle` are the block's offset and size."""
    data = scanner.data
    position, handle = scanner.varint(handle, len(data))
    end = position + scanner.varint(handle, len(data))[0]
    expected = int.from_bytes(data[end + 1 : end + 5], "little")
    if (
        end + 5 > len(data)
        or end - position < 4
        or _checksum([data[position : end + 1]]) != expected
    ):
        raise InvalidModel("it is damaged: a block does not match its checksum")
    if data[end]:
        raise InvalidModel("its blocks are compressed, which is not read")
    end -= 4 + 4 * int.from_bytes(data[end - 4 : end], "little")
    key = b""
    while position < end:
        shared, position = scanner.varint(position, end)
        own, position = scanner.varint(position, end)
        size, position = scanner.varint(position, end)
        if shared + own > _MAX_KEY or position + own + size > end:
            raise InvalidModel("it is damaged: an entry overruns its block")
        key = key[:shared] + bytes(data[position : position + own])
        position += own + size
        yield key, position - size, position
