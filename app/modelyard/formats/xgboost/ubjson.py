"""Universal Binary JSON, as XGBoost writes it. Arrays of one type become views of the file."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_STRUCTURE_BYTES
from modelyard.formats.documents import MAX_VALUES, Path, Streams

_INTEGERS = {"i": ">i1", "U": ">u1", "I": ">i2", "l": ">i4", "L": ">i8"}
_NUMBERS = {
    marker: np.dtype(code) for marker, code in {**_INTEGERS, "d": ">f4", "D": ">f8"}.items()
}
_CONSTANTS = {"Z": None, "T": True, "F": False}
_MAX_DEPTH = 32


def parse(data: memoryview, streams: Streams) -> Any:
    """As `documents.parse_json`, but a stream is given an array of one type whole."""
    parser = _Parser(data, streams)
    value = parser.value(())
    if parser.at < len(data):
        raise InvalidModel(f"{len(data) - parser.at:,} bytes follow its end")
    return value


class _Parser:
    def __init__(self, data: memoryview, streams: Streams) -> None:
        self.at = self._held = 0
        self._data, self._streams = data, streams

    def _take(self, size: int) -> memoryview:
        start, self.at = self.at, self.at + size
        if self.at > len(self._data):
            raise InvalidModel(
                f"it is truncated: it has {len(self._data):,} bytes, and needs at least {self.at:,}"
            )
        return self._data[start : self.at]

    def _marker(self) -> str:
        return chr(self._take(1)[0])

    def _skips(self, marker: str) -> bool:
        found = self._marker() == marker
        self.at -= not found
        return found

    def _damage(self) -> InvalidModel:
        return InvalidModel(f"it is damaged: it is not valid UBJSON before byte {self.at:,}")

    def _length(self) -> int:
        if (marker := self._marker()) not in _INTEGERS:
            raise self._damage()
        return int.from_bytes(self._take(_NUMBERS[marker].itemsize), "big")

    def _text(self) -> str:
        if (size := self._length()) > MAX_STRUCTURE_BYTES:
            raise self._damage()
        return str(self._take(size), "utf-8", "replace")

    def value(self, path: Path) -> Any:
        self._held += 1
        if self._held > MAX_VALUES or len(path) > _MAX_DEPTH:
            raise InvalidModel(f"it has over {MAX_VALUES:,} values, or is nested too deeply")
        marker = self._marker()
        if kind := _NUMBERS.get(marker):
            return np.frombuffer(self._take(kind.itemsize), kind).item()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == "S":
            return self._text()
        if marker == "{":
            return dict(self._members(path))
        if marker != "[":
            raise self._damage()
        take = self._streams.get(path)
        if self._skips("$"):
            kind = _NUMBERS.get(self._marker())
            if kind is None or not self._skips("#"):
                raise self._damage()
            array = np.frombuffer(self._take(self._length() * kind.itemsize), kind)
            if take is None:
                return array
            take(0, array)
            return []
        if take is None:
            return list(self._items(path))
        held = self._held
        for index, item in enumerate(self._items(path)):
            take(index, item)
            self._held = held
        return []

    def _members(self, path: Path) -> Iterator[tuple[str, Any]]:
        while not self._skips("}"):
            key = self._text()
            yield key, self.value((*path, key))

    def _items(self, path: Path) -> Iterator[Any]:
        counted = self._skips("#")
        for _ in range(self._length()) if counted else count():
            if not counted and self._skips("]"):
                return
            yield self.value((*path, "*"))
