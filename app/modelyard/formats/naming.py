"""Turns what a model calls its parts into text that is unique and fit for the catalog."""

import math
import re

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_STRUCTURE_BYTES

MAX_NAME_LENGTH = 1000

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str | bytes) -> str:
    if isinstance(text, bytes):  # How protobuf gives a proto2 string that is not UTF-8.
        text = text.decode(errors="replace")
    return _UNPRINTABLE.sub("\ufffd", text[:MAX_NAME_LENGTH])


def number(value: float) -> float | str:
    """JSON has no NaN or infinity, so they become the words that JavaScript uses."""
    if math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


class UniqueNames:
    """Hands out each name once; a repeat gets `_2`, `_3` and so on."""

    def __init__(self, kind: str, most: int) -> None:
        self._kind, self._most = kind, most
        self._uses: dict[str, int] = {}
        self._length = 0

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._uses[name] = 1
        self._length += len(name)
        if len(self._uses) > self._most:
            raise InvalidModel(f"it has more than {self._most:,} {self._kind}")
        if self._length > MAX_STRUCTURE_BYTES:
            raise InvalidModel(f"the names of its {self._kind} are too long together")
        return name
