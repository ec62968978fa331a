"""Reads a tensor bundle: an index, which is a LevelDB table, and the data files that it names."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from modelyard.domain.description import Placement, TensorRole
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import MAX_TENSORS, Data, File, blaming, check_shape
from modelyard.formats.modules import Entry
from modelyard.formats.naming import UniqueNames, printable
from modelyard.formats.regions import Region
from modelyard.formats.tensorflow import table
from modelyard.formats.tensorflow.messages import Message
from modelyard.formats.wire import Scanner

_MAX_STRINGS = 10_000_000
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"
_OPTIMIZER = re.compile(
    r"\.OPTIMIZER_SLOT|(^|[/_])optimizer/|^beta[12]_power"
    r"|/(Ada(m|max|grad|delta)|Momentum|RMSProp|Ftrl|adam_[mv])(_[0-9]+)?$"
)
_BUFFER = re.compile(r"moving_(mean|variance)|ExponentialMovingAverage|metrics/|learning_rate")


class Bundle(NamedTuple):
    files: list[str]
    entries: dict[str, Entry]


def read(index: File, files: Mapping[str, File]) -> Bundle:
    with blaming(index.path):
        rows = table.rows(index.data)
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
        if not region.file.verified and table.checksum(pieces) != checksum:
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
    moving = _BUFFER.search(f"{tensor.name} {labels.get(tensor.name)}")
    return "parameter" if dtypes.is_float(tensor.dtype) and not moving else "buffer"
