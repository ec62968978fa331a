"""What routes take from a request. Those that do no I/O are async, to stay off the threads."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from modelyard.domain import names, paging
from modelyard.domain.access import Actor
from modelyard.services import access
from modelyard.services.context import Context

MODEL = "/models/{namespace}/{name}"
VERSION = MODEL + "/versions/{ref}"


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Ctx = Annotated[Context, Depends(_context)]

_bearer = HTTPBearer(auto_error=False)


def _caller(
    ctx: Ctx, credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Actor:
    return access.authenticate(ctx, credentials.credentials if credentials else None)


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


Caller = Annotated[Actor, Depends(_caller)]
Name = Annotated[names.ModelName, Depends(_model_name)]
Ref = Annotated[names.Ref, Depends(_ref)]
Window = Annotated[paging.Window, Depends(_window)]
