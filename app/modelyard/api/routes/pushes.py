from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from modelyard.api import receiving
from modelyard.api.dependencies import MODEL, Caller, Ctx, Name
from modelyard.domain.options import PushOptions, parse_options, parse_text
from modelyard.domain.versions import Verdict, Version
from modelyard.services import publishing, validation
from modelyard.services.publishing import Published
from modelyard.services.spool import Spool

router = APIRouter(tags=["Push"])


class VersionQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt option must not be lost silently.

    label: str | None = Field(None, description="A permanent name, such as `1.4.0`.")
    alias: str | None = Field(None, description="An alias to move to the new version.")
    description: str = ""
    tag: list[str] = Field([], description="`key=value`")
    metric: list[str] = Field([], description="`key=number`")
    input_shape: list[str] = Field([], description="One for each input, such as `2x3x32x32`.")

    def options(self) -> PushOptions:
        return parse_options(**self.model_dump(exclude={"filename"}))


class PushQuery(VersionQuery):
    filename: str | None = Field(None, description="The name of a raw body.")
    format: str | None = Field(
        None, description="The format to describe, or `opaque` to store the files uninspected."
    )
    primary: str | None = Field(None, description="The model to describe, if there are several.")


async def _idempotency_key(idempotency_key: Annotated[str, Header()] = "") -> str:
    return parse_text("Idempotency-Key", idempotency_key, 255)


IdempotencyKey = Annotated[str, Depends(_idempotency_key)]


def retry_response(model: type) -> dict[int | str, dict[str, Any]]:
    return {200: {"model": model, "description": "A retry: the version exists already"}}


def answer(published: Published, request: Request, response: Response) -> Version:
    version, created = published
    namespace, name = version.model.split("/")
    location = request.url_for("get_version", namespace=namespace, name=name, ref=version.number)
    response.status_code = 201 if created else 200
    response.headers["Location"] = location.path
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
    options = query.options()
    await run_in_threadpool(publishing.admit, ctx, actor, name)
    with Spool(ctx) as spool:
        await receiving.receive(request, spool, query.filename)
        published = await run_in_threadpool(
            publishing.publish, ctx, actor, name, spool, options, key
        )
    return answer(published, request, response)


@router.post("/validate", openapi_extra=receiving.OPENAPI)
async def validate(
    ctx: Ctx, actor: Caller, query: Annotated[PushQuery, Query()], request: Request
) -> Verdict:
    """Give the verdict that a push would get, and store nothing."""
    options = query.options()
    with Spool(ctx) as spool:
        await receiving.receive(request, spool, query.filename)
        return await run_in_threadpool(validation.validate, spool, options)
