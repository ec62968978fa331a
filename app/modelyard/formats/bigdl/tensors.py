"""BigDL's tensors: strided views of storages that many of them may share."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelyard.domain.description import Placement
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import MAX_RANK
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.values import Array

DTYPES: dict[int, str] = {
    pb.FLOAT: "float32",
    pb.DOUBLE: "float64",
    pb.INT32: "int32",
    pb.INT64: "int64",
    pb.SHORT: "int16",
    pb.CHAR: "char",
    pb.BOOL: "bool",
    pb.STRING: "string",
    pb.BYTES: "bytes",
}


@dataclass(eq=False)
class Storage:
    """A flat run of values, which stay in their file until they are asked for."""

    id: int
    dtype: str
    size: int
    placement: Placement
    data: memoryview
    """The bytes that the placement covers."""
    quantization: "Quantization | None" = None

    @cached_property
    def values(self) -> Array:
        return values.decode(self.dtype, self.placement.encoding, self.data)

    @classmethod
    def holding(cls, id: int, dtype: str, array: Array) -> "Storage":
        storage = cls(id, dtype, 0, Placement("", 0, 0), memoryview(b""))
        storage.hold(array)
        return storage

    def hold(self, array: Array) -> None:
        """Take these values in place of the file's."""
        self.values, self.size = array, array.size


@dataclass(frozen=True)
class Quantization:
    """What an int8 storage keeps beside its values."""

    statistics: Storage
    """Of the original floats: each row's maximum, then each minimum, then each sum."""
    descriptor: int
    parameters: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class View:
    """A tensor. One without a storage is empty, which BigDL tells apart from null."""

    id: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int  # From 0; files count from 1.
    storage: Storage | None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for views of the same elements in the same order."""
        return self.storage, self.offset, self.shape, self.strides

    @property
    def contiguous(self) -> bool:
        return self.size == 0 or _is_dense(zip(self.shape[::-1], self.strides[::-1], strict=True))

    def array(self) -> Array:
        if self.storage is None:
            return np.empty(self.shape, dtypes.numpy(self.dtype))
        return values.view(self.storage.values, self.shape, self.offset, self.strides)

    def placement(self, file: str) -> Placement:
        """Where the values lie. An empty tensor takes no bytes of `file`."""
        if self.storage is None or self.size == 0:
            return Placement(file, 0, 0, "fields" if dtypes.is_text(self.dtype) else "little")
        path, start, end, encoding = self.storage.placement[:4]
        strides = None if self.contiguous else self.strides
        if encoding not in ("little", "big"):
            return Placement(path, start, end, encoding, self.offset, strides)
        width = dtypes.numpy(self.dtype).itemsize
        start += self.offset * width
        end = start + values.reach(self.shape, self.strides) * width
        return Placement(path, start, end, encoding, 0, strides)


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def load_view(message: pb.BigDLTensor, storages: dict[int, Storage]) -> View | None:
    """The tensor that a message refers to, checked against its storage. None for null."""
    if not message.HasField("storage"):
        return None
    dtype = DTYPES.get(message.datatype)
    if dtype is None:
        raise InvalidModel(f"a tensor has data type {message.datatype}, which is no element type")
    shape, strides = tuple(message.size), tuple(message.stride)
    storage_id = message.storage.id
    if storage_id == -1 and not message.isScalar and (not shape or 0 in shape):
        return View(message.id, dtype, (0,), (1,), 0, None)
    storage = storages.get(storage_id)
    if storage is None:
        raise InvalidModel(f"a tensor refers to storage {storage_id}, which the model lacks")
    if not shape and not message.isScalar:
        shape, strides = (0,), (1,)
    if len(shape) != len(strides) or len(shape) > MAX_RANK or min(shape + strides, default=0) < 0:
        raise InvalidModel(
            f"a tensor has impossible sizes {list(shape[:40])} and strides {list(strides[:40])}"
        )
    quantized = message.tensorType == pb.QUANT
    dtype = "int8" if quantized else dtype
    if dtype != storage.dtype or quantized != bool(storage.quantization):
        raise InvalidModel(f"a tensor of {dtype} refers to a storage of {storage.dtype}")
    view = View(message.id, dtype, shape, strides, 0 if quantized else message.offset - 1, storage)
    _check_bounds(view, storage, message.nElements)
    return view


def _check_bounds(view: View, storage: Storage, declared: int) -> None:
    shape, size = list(view.shape), view.size
    if size != declared or math.prod(filter(None, shape)) >= 2**31:
        raise InvalidModel(f"a tensor of shape {shape} claims to have {declared:,} elements")
    last = view.offset + values.reach(view.shape, view.strides)
    if size and (view.offset < 0 or last > storage.size):
        side = "starts before the start" if view.offset < 0 else "reaches past the end"
        raise InvalidModel(
            f"a tensor of shape {shape} {side} of its storage: it covers values "
            f"{view.offset + 1:,} to {last:,} of {storage.size:,}"
        )
    if storage.quantization:
        if size != storage.size or not view.contiguous:
            raise InvalidModel(f"a quantized tensor of shape {shape} has {storage.size:,} values")
        rows, found = row_count(view), storage.quantization.statistics.size
        if found != 3 * rows:
            raise InvalidModel(f"a quantized tensor has {found} row statistics, not {3 * rows}")


def row_count(view: View) -> int:
    """How many runs of a quantized tensor have a scale of their own."""
    return view.shape[0] if len(view.shape) > 1 else 1


def count_elements(views: Iterable[View]) -> int:
    """How many storage elements the views cover, each counted once."""
    groups: dict[Storage, list[View]] = defaultdict(list)
    for view in views:
        if view.storage and view.size:
            groups[view.storage].append(view)
    return sum(map(_count_in_storage, groups.values()))


def _count_in_storage(views: list[View]) -> int:
    by_stride = (sorted(zip(v.shape, v.strides, strict=True), key=lambda a: a[1]) for v in views)
    if all(map(_is_dense, by_stride)):
        count = position = 0
        for start, end in sorted((view.offset, view.offset + view.size) for view in views):
            count += max(0, end - max(start, position))
            position = max(position, end)
        return count
    first = min(view.offset for view in views)
    last = max(view.offset + values.reach(view.shape, view.strides) for view in views)
    covered = values.scratch(last - first, np.dtype(bool))
    for view in views:
        values.view(covered, view.shape, view.offset - first, view.strides)[...] = True
    return int(np.count_nonzero(covered))


def _is_dense(axes: Iterable[tuple[int, int]]) -> bool:
    """Whether (size, stride) pairs, innermost first, leave no gap and repeat nothing."""
    expected = 1
    for size, stride in axes:
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True
