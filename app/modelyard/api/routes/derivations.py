from dataclasses import fields
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from modelyard.api import receiving
from modelyard.api.dependencies import VERSION, Caller, Ctx, Name, Ref
from modelyard.api.routes.push import IdempotencyKey, VersionQuery, answer, retry_response
from modelyard.api.sending import download_route, send
from modelyard.api.threads import run_admitted
from modelyard.domain.versions import QuantizedVersion, Version
from modelyard.services.push import derivations, publish
from modelyard.services.push.publish import Push

router = APIRouter(tags=["Derive"])


@download_route(router, VERSION + "/converted/{form}")
def get_converted(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, form: str, request: Request
) -> Response:
    """A BigDL model as `single.bigdl`, or as `definition.bigdl` and `weights.bin`."""
    return send(ctx, request, derivations.convert(ctx, actor, name, ref, form))


@router.post(
    VERSION + "/reweight",
    status_code=201,
    responses=retry_response(Version),
    openapi_extra=receiving.OPENAPI,
)
async def reweight(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    ref: Ref,
    query: Annotated[VersionQuery, Query()],
    key: IdempotencyKey,
    request: Request,
    response: Response,
) -> Version:
    """Make a new version, with the tensors of the safetensors file in the body."""
    push = Push(actor, name, query.options(request), key)
    await run_in_threadpool(publish.admit, ctx, push)
    async with receiving.spooled(request) as body:
        published = await run_admitted(derivations.reweight, ctx, push, ref, body)
    return answer(published, request, response)


@router.post(VERSION + "/quantize", status_code=201, responses=retry_response(QuantizedVersion))
def quantize(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    ref: Ref,
    query: Annotated[VersionQuery, Query()],
    key: IdempotencyKey,
    request: Request,
    response: Response,
) -> QuantizedVersion:
    """Make a new version with int8 weights."""
    push = Push(actor, name, query.options(request), key)
    published, report = derivations.quantize(ctx, push, ref)
    version = answer(published, request, response)
    return QuantizedVersion(
        **{f.name: getattr(version, f.name) for f in fields(version)}, report=report
    )
