"""The weights file of a two-file model: big-endian storages, then an MD5 of them."""

import hashlib
import struct

from modelyard.domain.description import Encoding, Placement
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, wire
from modelyard.formats.base import File
from modelyard.formats.bigdl.global_storage import add_storage
from modelyard.formats.bigdl.tensors import Storage

MAGIC = struct.pack(">i", 3721)
# By type number, which is not the schema's DataType.
TYPES = ("float32", "float64", "char", "bool", "string", "int32", "int16", "int64", "bytes", "int8")

_INT = struct.Struct(">i")
_STORAGE_HEADER = struct.Struct(">iii")
MD5_LENGTH = _INT.pack(16)
TRAILER_SIZE = 20


class RunningChecksum:
    """The MD5 of all but the trailer, of a file whose length is not known yet."""

    def __init__(self) -> None:
        self._md5 = hashlib.md5(usedforsecurity=False)
        self._held = b""

    def update(self, data: bytes | memoryview, /) -> None:
        if len(data) < TRAILER_SIZE:
            data = self._held + data
        else:
            self._md5.update(self._held)
        self._md5.update(memoryview(data)[:-TRAILER_SIZE])
        self._held = bytes(data[-TRAILER_SIZE:])

    def verify(self) -> None:
        if self._held != MD5_LENGTH + self._md5.digest():
            raise InvalidModel(
                "the weights do not match their MD5 checksum, so the file is damaged"
            )


def read(file: File) -> dict[int, Storage]:
    data, position = file.data, 0
    text_budget = wire.MAX_FIELDS

    def take(size: int) -> memoryview:
        nonlocal position
        if size < 0:
            raise InvalidModel(f"it is damaged: a count before byte {position:,} is negative")
        if position + size > len(data):
            raise InvalidModel(
                f"the weights file is truncated: it has {len(data):,} bytes and needs at least "
                f"{position + size:,}"
            )
        position += size
        return data[position - size : position]

    if take(4) != MAGIC:
        raise InvalidModel("this is not a BigDL weights file")
    storages: dict[int, Storage] = {}
    for _ in range(_INT.unpack(take(4))[0]):
        storage_id, kind, size = _STORAGE_HEADER.unpack(take(_STORAGE_HEADER.size))
        if kind not in range(len(TYPES)) or size < 0:
            raise InvalidModel(f"it is damaged: storage {storage_id} has type {kind}, size {size}")
        dtype, start = TYPES[kind], position
        encoding: Encoding = "prefixed" if dtypes.is_text(dtype) else "big"
        if encoding == "big":
            take(size * dtypes.numpy(dtype).itemsize)
        elif (text_budget := text_budget - size) < 0:
            raise InvalidModel(f"it has more than {wire.MAX_FIELDS:,} strings")
        else:
            for _ in range(size):
                take(_INT.unpack(take(4))[0])
        placement = Placement(file.path, start, position, encoding)
        add_storage(storages, Storage(storage_id, dtype, size, placement, data[start:position]))

    take(TRAILER_SIZE)
    if position < len(data):
        raise InvalidModel(f"it is damaged: {len(data) - position:,} bytes follow its checksum")
    if not file.verified:
        checksum = RunningChecksum()
        checksum.update(data)
        checksum.verify()
    return storages
