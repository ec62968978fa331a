"""Writes a model as one file, or as a definition and a weights file. Values are streamed."""

import hashlib
import struct
from collections.abc import Iterator

import numpy as np

from modelyard.errors import Unsupported
from modelyard.formats import dtypes, values, wire
from modelyard.formats.base import Data, Stream
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl import global_storage, weights_file
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.saver import Saver, tensor_message
from modelyard.formats.bigdl.tensors import Storage, View

_INTEGERS_AT_ONCE = 1 << 16


def single_file(root: Module) -> Stream:
    saver = Saver()
    structure = saver.module(root)
    entries = [_entry(storage, view) for storage, view in saver.storages.items()]
    names = pb.NameAttrList(name=global_storage.NAME.decode()).SerializeToString()
    value = _field(global_storage.NAME_LIST, names, *entries)
    attribute = _map_entry(global_storage.ATTR, global_storage.NAME, value)
    # In the order of field numbers, as BigDL writes them, so that a truncated file shows it.
    data = structure.SerializeToString(deterministic=True)
    scanner = wire.Scanner(memoryview(data))
    middle = max(
        end for number, *_, end in scanner.fields(0, len(data)) if number <= global_storage.ATTR
    )
    whole = Stream.join(data[:middle], attribute, data[middle:])
    if whole.length > wire.MAX_MESSAGE_BYTES:
        raise Unsupported("a single BigDL file holds at most 2 GiB; use the two-file form")
    return whole


def two_files(root: Module) -> tuple[Stream, Stream]:
    """The definition and the weights file."""
    saver = Saver()
    definition = saver.module(root).SerializeToString(deterministic=True)
    if any(storage.quantization for storage in saver.storages):
        raise Unsupported("quantized layers cannot go into a separate weights file")
    count = struct.pack(">i", len(saver.storages))
    body = Stream.join(weights_file.MAGIC, count, *map(_big_endian, saver.storages))

    def produce() -> Iterator[Data]:
        md5 = hashlib.md5(usedforsecurity=False)
        for piece in body.produce():
            md5.update(piece)
            yield piece
        yield weights_file.MD5_LENGTH + md5.digest()

    return Stream.join(definition), Stream(body.length + weights_file.TRAILER_SIZE, produce)


def _big_endian(storage: Storage) -> Stream:
    header = struct.pack(">iii", storage.id, weights_file.TYPES.index(storage.dtype), storage.size)
    if dtypes.is_text(storage.dtype):
        return Stream.join(header, b"".join(struct.pack(">i", len(s)) + s for s in storage.values))
    return Stream.join(header, _fixed_width(storage, ">"))


def _fixed_width(storage: Storage, order: str = "<") -> Stream:
    kind = dtypes.numpy(storage.dtype).newbyteorder(order)  # type: ignore[arg-type]
    return Stream(
        storage.size * kind.itemsize,
        lambda: (values.raw(run.astype(kind, copy=False)) for run in values.blocks(storage.values)),
    )


def _entry(storage: Storage, view: View) -> Stream:
    tensor = tensor_message(view)
    header = tensor.storage.SerializeToString()
    tensor.ClearField("storage")
    filled = _field(global_storage.STORAGE, header, _payload(storage))
    value = _field(global_storage.TENSOR, tensor.SerializeToString(), filled)
    return _map_entry(global_storage.ENTRY, b"%d" % view.id, value)


def _payload(storage: Storage) -> Stream:
    if quantization := storage.quantization:
        numbers = (len(quantization.parameters), *quantization.parameters, quantization.descriptor)
        return Stream.join(
            _payload(quantization.statistics),
            pb.TensorStorage(int_data=numbers).SerializeToString(),
            _field(global_storage.PAYLOADS["bytes"][0], _fixed_width(storage)),
        )
    number, encoding = global_storage.PAYLOADS[storage.dtype]
    if encoding == "fields":
        return Stream.join(b"".join(wire.field_header(number, len(s)) + s for s in storage.values))
    if encoding == "little":
        return _field(number, _fixed_width(storage))
    return _field(number, Stream(sum(map(len, _varints(storage))), lambda: _varints(storage)))


def _varints(storage: Storage) -> Iterator[Data]:
    for start in range(0, storage.size, _INTEGERS_AT_ONCE):
        run = storage.values[start : start + _INTEGERS_AT_ONCE].astype(np.int64)
        field = memoryview(pb.TensorStorage(long_data=run.tolist()).SerializeToString())
        yield field[next(wire.Scanner(field).fields(0, len(field)))[2] :]


def _field(number: int, *parts: bytes | Stream) -> Stream:
    value = Stream.join(*parts)
    return Stream.join(wire.field_header(number, value.length), value)


def _map_entry(number: int, key: bytes, value: Stream) -> Stream:
    return _field(
        number, _field(global_storage.MAP_KEY, key), _field(global_storage.MAP_VALUE, value)
    )
