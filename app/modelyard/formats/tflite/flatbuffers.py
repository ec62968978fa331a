"""Reads FlatBuffers tables by field number, checking every offset."""

import struct
from collections.abc import Iterator
from typing import Any

from modelyard.errors import InvalidModel
from modelyard.formats.naming import MAX_NAME_LENGTH, printable

MAX_READS = 30_000_000


class Buffer:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.reached = 0
        """The end of the last byte that was needed."""
        # Tables can share their parts, so the work could otherwise far exceed the file.
        self._reads = min(MAX_READS, 10_000 + 8 * len(data))

    def root(self) -> "Table":
        return Table(self, self.follow(0))

    def check(self, start: int, end: int) -> None:
        if start < 0 or end > len(self.data):
            raise InvalidModel(
                f"it is truncated or damaged: it has {len(self.data):,} bytes, and refers to "
                f"bytes {start:,} to {end:,}"
            )
        self.reached = max(self.reached, end)

    def spend(self, reads: int) -> None:
        self._reads -= reads
        if self._reads < 0:
            raise InvalidModel("its tables are too many, or refer to each other too often")

    def numbers(self, form: str, position: int, count: int = 1) -> tuple[Any, ...]:
        self.check(position, position + count * struct.calcsize(f"<{form}"))
        self.spend(count)
        return struct.unpack_from(f"<{count}{form}", self.data, position)

    def follow(self, position: int) -> int:
        return position + int(self.numbers("I", position)[0])


class Table:
    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self._position = buffer, position
        layout = position - buffer.numbers("i", position)[0]
        size, _ = buffer.numbers("H", layout, 2)
        self._offsets = buffer.numbers("H", layout + 4, max(0, size // 2 - 2))

    def _find(self, field: int) -> int | None:
        offset = self._offsets[field] if field < len(self._offsets) else 0
        return self._position + offset if offset else None

    def number(self, field: int, form: str, default: Any = 0) -> Any:
        at = self._find(field)
        return default if at is None else self._buffer.numbers(form, at)[0]

    def table(self, field: int) -> "Table | None":
        at = self._find(field)
        return None if at is None else Table(self._buffer, self._buffer.follow(at))

    def span(self, field: int, width: int = 1) -> tuple[int, int]:
        """Where the items of a vector lie."""
        if (at := self._find(field)) is None:
            return 0, 0
        start = self._buffer.follow(at) + 4
        end = start + width * self._buffer.numbers("I", start - 4)[0]
        self._buffer.check(start, end)
        return start, end

    def data(self, field: int, width: int = 1) -> memoryview:
        start, end = self.span(field, width)
        self._buffer.spend((end - start) >> 8)
        return self._buffer.data[start:end]

    def numbers(self, field: int, form: str = "i") -> tuple[Any, ...]:
        start, end = self.span(field, width := struct.calcsize(f"<{form}"))
        return self._buffer.numbers(form, start, (end - start) // width)

    def tables(self, field: int) -> Iterator["Table"]:
        places = range(*self.span(field, 4), 4)
        return (Table(self._buffer, self._buffer.follow(at)) for at in places)

    def text(self, field: int) -> str:
        start, end = self.span(field)
        self._buffer.check(start, end + 1)  # A zero byte ends it.
        return printable(bytes(self._buffer.data[start : min(end, start + MAX_NAME_LENGTH)]))
