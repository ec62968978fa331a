"""A page's query string: the filters that it holds, and links that change one of them."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar, get_origin
from urllib.parse import urlencode

from fastapi import Request
from pydantic import ValidationError

from modelyard.api.filters import EventQuery, SearchQuery, TrashQuery
from modelyard.errors import InvalidRequest

Query = TypeVar("Query", SearchQuery, EventQuery, TrashQuery)

ROWS = 50

_MOST_STEPS = 20  # Of the way back. From further on, it ends at the first page.
_PAGING = ("cursor", "back")
_WANTED = {"int_parsing": "Write a whole number.", "literal_error": "Choose one from the list."}


class Address:
    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        """A browser sends empty fields too."""
        self.pairs = [(name, value.strip()) for name, value in pairs if value.strip()]

    def __str__(self) -> str:
        return f"?{urlencode(self.pairs)}"

    def __contains__(self, name: str) -> bool:
        return bool(self.all(name))

    def all(self, name: str) -> list[str]:
        return list(dict.fromkeys(value for key, value in self.pairs if key == name))

    def get(self, name: str, default: str = "") -> str:
        return [default, *self.all(name)][-1]

    def without(self, *names: str) -> "Address":
        """Like every change, it leads to the first page."""
        return Address(pair for pair in self.pairs if pair[0] not in (*names, *_PAGING))

    def but(self, **changes: object) -> "Address":
        given = ((name, str(value)) for name, value in changes.items() if value is not None)
        return Address([*self.without(*changes).pairs, *given])

    def toggled(self, name: str, value: str) -> "Address":
        pairs, pair = self.without().pairs, (name, value)
        return Address(
            [each for each in pairs if each != pair] if pair in pairs else [*pairs, pair]
        )

    def next(self, cursor: str) -> "Address":
        """A cursor leads only forwards, so the address remembers those before it."""
        steps = [*self.get("back").split(), *self.all("cursor")][-_MOST_STEPS:]
        return self.but(cursor=cursor, back=" ".join(steps))

    def previous(self) -> "Address":
        *steps, last = self.get("back").split() or [""]
        return self.but(cursor=last, back=" ".join(steps))


class Filters(NamedTuple, Generic[Query]):
    query: Query
    mistakes: dict[str, tuple[str, str]]
    """By field, a value that was left out, and why."""
    address: Address
    """Without those values."""


def filters(request: Request, kind: type[Query]) -> Filters[Query]:
    """Each value is judged alone, so that a slip in one does not cost the page."""
    asked, mistakes = Address(request.query_params.multi_items()), {}
    given: dict[str, object] = {"limit": ROWS}
    for name, field in kind.model_fields.items():
        good: list[str] = []
        for text in asked.all(name) if name != "limit" else ():
            value = [*good, text] if get_origin(field.annotation) is list else text
            if why := _objection(kind, name, value):
                mistakes[name] = text, why
                asked = Address(pair for pair in asked.pairs if pair != (name, text))
            else:
                good.append(text)
                given[name] = value
    return Filters(kind.model_validate(given), mistakes, asked)


def _objection(kind: type[Query], name: str, value: object) -> str | None:
    try:
        kind.model_validate({name: value}).parse()
    except InvalidRequest as error:
        return error.detail
    except ValidationError as error:
        return _WANTED.get(error.errors()[0]["type"], "This is more, or less, than a filter takes.")
    return None
