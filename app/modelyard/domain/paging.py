"""Keyset paging: a cursor holds the sort key of the last item, so inserts shift nothing."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from modelyard.errors import InvalidRequest

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: list[T]
    next_cursor: str | None


@dataclass(frozen=True, slots=True)
class Window:
    limit: int = DEFAULT_LIMIT
    cursor: str | None = None

    def after(self, *kinds: type) -> list[Any] | None:
        """The sort key in the cursor, which must have parts of these types."""
        if not self.cursor:
            return None
        try:
            key = json.loads(base64.urlsafe_b64decode(self.cursor + "=="))
            if tuple(map(type, key)) == kinds and all(map(_storable, key)):
                return list(key)
        except (ValueError, TypeError, RecursionError):
            pass
        raise InvalidRequest("the cursor is not one that this list gave out")

    def page(
        self,
        rows: Sequence[R],
        key: Callable[[R], Sequence[Any]],
        convert: Callable[[Sequence[R]], list[T]],
    ) -> Page[T]:
        """`rows` were fetched with one to spare, which tells whether more follow."""
        cursor = None
        if len(rows) > self.limit:
            text = json.dumps(list(key(rows[self.limit - 1])), separators=(",", ":"))
            cursor = base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
        return Page(convert(rows[: self.limit]), cursor)


def _storable(part: object) -> bool:
    if isinstance(part, str):
        return part.isprintable()
    return not isinstance(part, int) or abs(part) < 2**63
