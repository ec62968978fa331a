"""What routes take from a request. Those that do no I/O are async, to stay off the threads."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from modelyard.api import callers
from modelyard.api.threads import look_up
from modelyard.domain import names, options, paging
from modelyard.domain.access import Actor
from modelyard.errors import TooLarge
from modelyard.runtime.context import Context

T = TypeVar("T")

MAX_VALUES = 25_000

NAMESPACE = "/namespaces/{namespace}"
MODEL = "/models/{namespace}/{name}"
VERSION = MODEL + "/versions/{ref}"


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt field must not be lost silently.

    @model_validator(mode="before")
    @classmethod
    def _bounded(cls, data: Any) -> Any:
        """Counted first, since each wrong value would cost an error of a kilobyte or more."""
        pending, count = [data], 0
        while pending:
            value = pending.pop()
            inside = value.values() if isinstance(value, dict) else value
            if isinstance(value, dict | list):
                if (count := count + len(inside)) > MAX_VALUES:
                    raise TooLarge(f"a request can have at most {MAX_VALUES:,} values")
                pending += inside
        return data


class Paged(Strict):
    """A query model has to hold all of its route's parameters, so it cannot use `Window`."""

    limit: int = Field(paging.DEFAULT_LIMIT, ge=1, le=paging.MAX_LIMIT)
    cursor: str | None = None

    @property
    def window(self) -> paging.Window:
        return paging.Window(self.limit, self.cursor)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Ctx = Annotated[Context, Depends(_context)]


class _Caller(HTTPBearer):
    async def __call__(self, request: Request) -> Actor:  # type: ignore[override]
        scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
        given = token if token and scheme.lower() == "bearer" else None
        return await look_up(request.app.state.context, callers.identify, request, given)


async def _model_name(namespace: str, name: str) -> names.ModelName:
    return names.ModelName.of(namespace, name)


async def _ref(
    ref: Annotated[str, Path(description="A version number, label or alias, or `latest`.")],
) -> names.Ref:
    return names.parse_ref(ref)


async def _window(
    limit: Annotated[int, Query(ge=1, le=paging.MAX_LIMIT)] = paging.DEFAULT_LIMIT,
    cursor: Annotated[str | None, Query(description="`next_cursor` of the page before.")] = None,
) -> paging.Window:
    return paging.Window(limit, cursor)


def _parsed(parse: Callable[[str, str], str], kind: str) -> AfterValidator:
    return AfterValidator(lambda text: parse(kind, text))


def _time(value: Any) -> Any:
    return options.parse_time(str(value))


Caller = Annotated[Actor, Depends(_Caller(scheme_name="HTTPBearer"))]
Name = Annotated[names.ModelName, Depends(_model_name)]
Ref = Annotated[names.Ref, Depends(_ref)]
Window = Annotated[paging.Window, Depends(_window)]
NamespaceName = Annotated[str, _parsed(names.parse_name, "namespace")]
UserName = Annotated[str, _parsed(names.parse_name, "user name")]
PlainName = Annotated[str, _parsed(names.parse_name, "name")]
AliasName = Annotated[str, _parsed(names.parse_new_ref, "alias")]
FullName = Annotated[str, AfterValidator(lambda text: str(names.ModelName.parse(text)))]
Text = Annotated[str, _parsed(partial(options.parse_text, longest=2000), "text")]
Time = Annotated[datetime, BeforeValidator(_time)]
Id = Annotated[int, Path(ge=1, lt=2**62)]


def whole(items: list[T]) -> paging.Page[T]:
    """A short list, in the shape of all lists."""
    return paging.Page(items, None)


Hex = Annotated[str, Path(pattern=r"^[0-9a-f]{1,64}$")]
