"""A part of a file, which may be compressed there, and the placements of tensors inside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from modelyard.domain.description import Encoding, Placement
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.base import File, check_shape


@dataclass(slots=True)
class Region:
    file: File
    start: int
    """In the file or, if there is a `stream`, in what that unpacks to."""
    size: int
    stream: tuple[str, int, int] | None = None
    """A codec, and the start and end of the compressed bytes in the file."""
    _data: memoryview | None = None

    @classmethod
    def whole(cls, file: File) -> "Region":
        return cls(file, 0, len(file.data), None, file.data)

    @property
    def data(self) -> memoryview:
        if self._data is None:
            assert self.stream
            codec, start, end = self.stream
            self._data = values.unpack(codec, self.file.data[start:end])
        return self._data

    def part(self, start: int, end: int) -> "Region":
        if not 0 <= start <= end <= self.size:
            raise InvalidModel(f"it is truncated: it has {self.size:,} bytes, and needs {end:,}")
        return replace(self, start=self.start + start, size=end - start, _data=self.data[start:end])

    def unpacked(self, codec: str, size: int | None = None) -> "Region":
        """If the size is known, nothing is unpacked until `data` is asked for."""
        if self.stream:
            raise InvalidModel("it is compressed twice")
        region = Region(self.file, 0, 0, (codec, self.start, self.start + self.size))
        region.size = len(region.data) if size is None else size
        return region

    def place(
        self,
        dtype: str,
        shape: tuple[int, ...],
        start: int = 0,
        strides: Sequence[int] | None = None,
        encoding: Encoding = "little",
    ) -> Placement:
        """Of a tensor at a fixed width whose first value is at the byte `start`."""
        check_shape(shape)
        steps = _strides(shape, strides)
        count = math.prod(shape) if steps is None else values.reach(shape, steps)
        start = start if count else 0
        end = start + dtypes.byte_size(dtype, count)
        if start < 0 or end > self.size:
            raise InvalidModel(f"its values end at byte {end:,} of {self.size:,}")
        start, end = self.start + start, self.start + end
        if self.stream is None:
            return Placement(self.file.path, start, end, encoding, 0, steps)
        codec, first, last = self.stream
        return Placement(self.file.path, first, last, encoding, 0, steps, (codec, start, end))


def column_major(shape: Sequence[int]) -> list[int]:
    check_shape(shape)
    return [math.prod(shape[:axis]) for axis in range(len(shape))]


def _strides(shape: tuple[int, ...], strides: Sequence[int] | None) -> tuple[int, ...] | None:
    """None for any that come to row-major order."""
    if strides is None or 0 in shape:
        return None
    if len(strides) != len(shape) or min(strides, default=0) < 0:
        raise InvalidModel(f"its strides do not fit its shape {list(shape)}")
    used = tuple(step if size > 1 else 0 for size, step in zip(shape, strides, strict=True))
    plain = (math.prod(shape[axis + 1 :]) if size > 1 else 0 for axis, size in enumerate(shape))
    return None if used == tuple(plain) else used
