from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from modelyard.api import receiving
from modelyard.api.dependencies import MODEL, Caller, Ctx, Name
from modelyard.domain.options import PushOptions, parse_options, parse_text
from modelyard.domain.versions import Verdict, Version
from modelyard.services import publishing, validation
from modelyard.services.spool import Spool

router = APIRouter(tags=["Push"])


class PushQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt option must not be lost silently.

    filename: str | None = Field(None, description="The name of a raw body.")
    label: str | None = Field(None, description="A permanent name, such as `1.4.0`.")
    alias: str | None = Field(None, description="An alias to move to the new version.")
    description: str = ""
    tag: list[str] = Field([], description="`key=value`")
    metric: list[str] = Field([], description="`key=number`")
    input_shape: list[str] = Field([], description="One for each input, such as `2x3x32x32`.")

    def options(self) -> PushOptions:
        return parse_options(**self.model_dump(exclude={"filename"}))


@router.post(
    MODEL + "/versions",
    status_code=201,
    responses={200: {"model": Version, "description": "A retry: the version exists already"}},
    openapi_extra=receiving.OPENAPI,
)
async def push(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    query: Annotated[PushQuery, Query()],
    request: Request,
    response: Response,
    idempotency_key: Annotated[str, Header()] = "",
) -> Version:
    """Validate the files and store them as the model's next version."""
    options, key = query.options(), parse_text("Idempotency-Key", idempotency_key, 255)
    await run_in_threadpool(publishing.admit, ctx, actor, name)
    with Spool(ctx) as spool:
        await receiving.receive(request, spool, query.filename)
        version, created = await run_in_threadpool(
            publishing.publish, ctx, actor, name, spool, options, key
        )
    response.status_code = 201 if created else 200
    response.headers["Location"] = f"versions/{version.number}"
    return version


@router.post("/validate", openapi_extra=receiving.OPENAPI)
async def validate(
    ctx: Ctx, actor: Caller, query: Annotated[PushQuery, Query()], request: Request
) -> Verdict:
    """Give the verdict that a push would get, and store nothing."""
    options = query.options()
    with Spool(ctx) as spool:
        await receiving.receive(request, spool, query.filename)
        return await run_in_threadpool(validation.validate, spool, options)
