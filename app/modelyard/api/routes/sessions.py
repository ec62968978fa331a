"""Upload sessions: a push in many requests, which sends only the chunks that are new."""

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from modelyard.api import receiving
from modelyard.api.dependencies import MODEL, Caller, Ctx, Hex, Name, Strict
from modelyard.api.routes.push import FilesQuery, IdempotencyKey
from modelyard.api.threads import look_up
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.transfers import Commit, Layout, Upload
from modelyard.services.push import publish, sessions
from modelyard.services.push.publish import Push

router = APIRouter(tags=["Upload sessions"])

UPLOAD = MODEL + "/uploads/{upload}"
MAX_LAYOUT_BYTES = 32 << 20


class UploadIn(Strict):
    layout: Layout
    options: FilesQuery = FilesQuery()


@router.post(MODEL + "/uploads", status_code=201, openapi_extra=receiving.openapi_json(UploadIn))
async def begin_upload(
    ctx: Ctx, actor: Caller, name: Name, key: IdempotencyKey, request: Request
) -> Upload:
    """Announce the files of a push, and learn which of their chunks to send."""
    await run_in_threadpool(publish.require_writer, ctx, actor, name)
    parts = await receiving.read_whole(request, MAX_LAYOUT_BYTES)

    def begin() -> Upload:
        try:
            body = UploadIn.model_validate_json(b"".join(parts))
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from None
        return sessions.begin(ctx, Push(actor, name, body.options.options(), key), body.layout)

    return await run_in_threadpool(begin)


@router.put(UPLOAD + "/chunks/{digest}", status_code=204, openapi_extra=receiving.OPENAPI_BYTES)
async def put_chunk(
    ctx: Ctx, actor: Caller, name: Name, upload: Hex, digest: Hex, request: Request
) -> None:
    slot = await look_up(ctx, sessions.admit_chunk, ctx, actor, name, upload, digest)
    with ctx.upload_slot():
        parts = await receiving.read_whole(request, CHUNK_SIZE)
        await run_in_threadpool(sessions.put_chunk, ctx, slot, parts)


@router.post(UPLOAD + "/commit", responses={202: {"model": Commit, "description": "Still at work"}})
async def commit_upload(
    ctx: Ctx, actor: Caller, name: Name, upload: Hex, request: Request, response: Response
) -> Commit:
    """Make the version. Repeat the call while it answers 202."""
    commit = await to_thread.run_sync(
        sessions.commit, ctx, actor, name, upload, limiter=request.app.state.waiting
    )
    response.status_code = 200 if commit.version else 202
    return commit
