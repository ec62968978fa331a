from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, create_model

from modelyard.api import receiving
from modelyard.api.dependencies import MODEL, Caller, Ctx, Name, Strict
from modelyard.api.threads import run_admitted
from modelyard.domain.options import PARAMETERS, PushOptions, parse_options, parse_text
from modelyard.domain.versions import Verdict, Version
from modelyard.errors import InvalidRequest
from modelyard.formats.inspection import check_choice
from modelyard.services.push import publish
from modelyard.services.push.publish import Published, Push

router = APIRouter(tags=["Push"])


class _Options(Strict):
    def options(self, request: Request | None = None) -> PushOptions:
        for name, value in self if request else ():
            if request and not isinstance(value, list) and request.query_params.getlist(name)[1:]:
                raise InvalidRequest(f"{name} is given more than once")
        return parse_options(**self.model_dump(exclude={"filename"}))


def _fields(*, about_files: bool) -> dict[str, Any]:
    return {
        each.name: (list[str], Field([], description=each.help, fail_fast=True))
        if each.repeats
        else (str | None, Field(None, description=each.help))
        for each in PARAMETERS
        if each.about_files == about_files
    }


if TYPE_CHECKING:
    VersionQuery = _Options
    FilesQuery = _Options
else:
    VersionQuery = create_model("VersionQuery", __base__=_Options, **_fields(about_files=False))
    FilesQuery = create_model("FilesQuery", __base__=VersionQuery, **_fields(about_files=True))


class PushQuery(FilesQuery):
    filename: str | None = Field(None, description="The name of a raw body.")


async def _idempotency_key(idempotency_key: Annotated[str, Header()] = "") -> str:
    return parse_text("Idempotency-Key", idempotency_key, 255)


IdempotencyKey = Annotated[str, Depends(_idempotency_key)]


def retry_response(model: type) -> dict[int | str, dict[str, Any]]:
    return {200: {"model": model, "description": "A retry: the version exists already"}}


def answer(published: Published, request: Request, response: Response) -> Version:
    version, created = published
    prefix = request.scope.get("root_path", "")
    response.status_code = 201 if created else 200
    response.headers["Location"] = (
        f"{prefix}/api/v1/models/{version.model}/versions/{version.number}"
    )
    return version


@router.post(
    MODEL + "/versions",
    status_code=201,
    responses=retry_response(Version),
    openapi_extra=receiving.OPENAPI,
)
async def push(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    query: Annotated[PushQuery, Query()],
    key: IdempotencyKey,
    request: Request,
    response: Response,
) -> Version:
    """Validate the files and store them as the model's next version."""
    wanted = Push(actor, name, query.options(request), key)
    await run_in_threadpool(publish.admit, ctx, wanted)
    async with receiving.spooled(request, query.filename) as spool:
        published = await run_admitted(publish.publish, ctx, wanted, spool)
    return answer(published, request, response)


@router.post("/validate", openapi_extra=receiving.OPENAPI)
async def validate(
    ctx: Ctx, actor: Caller, query: Annotated[PushQuery, Query()], request: Request
) -> Verdict:
    """Give the verdict that a push would get, and store nothing."""
    options = query.options(request)
    check_choice(options.format, options.primary, options.input_shapes)
    async with receiving.spooled(request, query.filename) as spool:
        return await run_admitted(publish.validate, ctx, actor, spool, options)
