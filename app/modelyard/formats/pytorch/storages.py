"""Reads what `torch.save` writes: a pickle, and the storages whose bytes its tensors view."""

import struct
import tarfile
from dataclasses import dataclass
from typing import Any

from modelyard.domain.description import Encoding
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes
from modelyard.formats.archives import Archive
from modelyard.formats.base import MAX_RANK, MAX_TENSORS, blaming
from modelyard.formats.pickle.opcodes import Global, Object, Walker
from modelyard.formats.regions import Region

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
REBUILD = "torch._utils._rebuild_tensor"

_TYPES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
    "QInt8": "int8",
    "QInt32": "int32",
    **dict.fromkeys(["Byte", "Untyped", "QUInt8", "QUInt4x2", "QUInt2x4"], "uint8"),
}


@dataclass(slots=True, eq=False)
class Storage:
    dtype: str
    count: int
    region: Region | None = None
    """In the older form, it is known only once the pickle has ended."""
    encoding: Encoding = "little"


@dataclass(slots=True, eq=False)
class View:
    """A storage that starts inside another, as PyTorch wrote them before 0.4."""

    storage: Storage
    offset: int


def byte_order(archive: Archive, folder: str) -> Encoding:
    name = f"{folder}byteorder"
    return "big" if name in archive and bytes(archive.read(name)) == b"big" else "little"


def load_zipped(archive: Archive, folder: str, name: str, walker: Walker) -> Any:
    """The pickle `name`.pkl, whose storages are in the folder `name`."""
    found: dict[tuple[str, str], Storage] = {}
    encoding = byte_order(archive, folder)

    def persistent(reference: Any) -> Storage:
        key, storage = _referred(reference)
        if (key, storage.dtype) not in found:
            storage.region, storage.encoding = archive.open(f"{folder}{name}/{key}"), encoding
            if storage.region.size < (size := dtypes.byte_size(storage.dtype, storage.count)):
                raise InvalidModel(
                    f"storage {key[:50]} has {storage.region.size:,} of {size:,} bytes"
                )
        return found.setdefault((key, storage.dtype), storage)

    walker.persistent = persistent
    with blaming(f"{name}.pkl"):
        return walker.over(archive.open(f"{folder}{name}.pkl").data).load()


def load_older(region: Region, walker: Walker) -> Any:
    """Before PyTorch 1.6: five pickles, and then each storage behind its length."""
    found: dict[str, Storage] = {}

    def persistent(reference: Any) -> Any:
        match reference:
            case ("module", kind, *_):  # With its source, which is only compared.
                return kind
        key, storage = _referred(reference)
        storage = found.setdefault(key, storage)
        match reference[5:6]:
            case [(_, int(offset), _)] if 0 <= offset < 2**63:
                return View(storage, offset)
        return storage

    walker.over(region.data).persistent = persistent
    _, _, _, root, keys = (walker.load() for _ in range(5))
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
        raise InvalidModel("it is damaged: the list of its storages is invalid")
    if set(keys) != found.keys() or len(keys) != len(found):
        raise InvalidModel("it is damaged: its storages are not those that its tensors use")
    for key in keys:
        if _fill(found[key], region, walker) != found[key].count:
            raise InvalidModel(f"it is damaged: storage {key[:50]} has the wrong length")
    return root


def load_tar(region: Region, walker: Walker) -> Any:
    """The first form, which early torchvision weights are in: a tar archive of three parts."""
    members, found = _tar_members(region), dict[str, Any]()

    def count() -> range:
        number = walker.load()
        return range(number if isinstance(number, int) and 0 < number <= MAX_TENSORS else 0)

    def numbers(size: int) -> tuple[int, ...]:
        return struct.unpack_from(f"<{size}q", walker.data, walker.take(8 * size).start)

    walker.over(members["storages"].data)
    for _ in count():
        match walker.load():
            case (int(key), _, kind):
                found[str(key)] = storage = Storage(_dtype(kind), 0)
                storage.count = _fill(storage, members["storages"], walker)
    views = walker.load()
    for view in views if isinstance(views, list) else ():
        match view:
            case (int(key), int(base), int(offset), _) if isinstance(found.get(str(base)), Storage):
                found[str(key)] = View(found[str(base)], offset)
    walker.over(members["tensors"].data)
    for _ in count():
        match walker.load():
            case (int(key), int(base), _):
                rank = min(numbers(1)[0] % 2**32, MAX_RANK + 1)
                shape, strides, (offset,) = numbers(rank), numbers(rank), numbers(1)
                found[str(key)] = Object(REBUILD, (found.get(str(base)), offset, shape, strides))

    def persistent(reference: Any) -> Any:
        return reference[0] if isinstance(reference, tuple) else found[str(int(reference))]

    walker.over(members["pickle"].data).persistent = persistent
    return walker.load()


def _tar_members(region: Region) -> dict[str, Region]:
    members, position = {}, 0
    for _ in range(16):
        header = bytes(region.part(position, position + tarfile.BLOCKSIZE).data)
        if not any(header):
            break
        try:
            info = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        except tarfile.HeaderError as error:
            raise InvalidModel(f"it is damaged: its tar archive is invalid ({error})") from None
        position += tarfile.BLOCKSIZE
        members[info.name] = region.part(position, position + info.size)
        position += info.size + -info.size % tarfile.BLOCKSIZE
    if missing := {"storages", "tensors", "pickle"} - members.keys():
        raise InvalidModel(f"its archive lacks {min(missing)!r}")
    return members


def _fill(storage: Storage, region: Region, walker: Walker) -> int:
    """Step over a storage's length and values. Returns the length."""
    (count,) = struct.unpack_from("<Q", walker.data, walker.take(8).start)
    end = walker.position + dtypes.byte_size(storage.dtype, count)
    storage.region, walker.position = region.part(walker.position, end), end
    return int(count)


def _referred(reference: Any) -> tuple[str, Storage]:
    match reference:
        case ("storage", kind, str(key), _, int(count), *_) if 0 <= count < 2**63:
            return key, Storage(_dtype(kind), count)
    raise InvalidModel("it is damaged: it refers to something that is no storage")


def _dtype(kind: Any) -> str:
    name = kind.name.rpartition(".")[2] if isinstance(kind, Global) else ""
    if (dtype := _TYPES.get(name.removesuffix("Storage"))) is None:
        raise InvalidModel(f"it has a storage of the unknown type {name[:50]!r}")
    return dtype
