"""Upload sessions: a push in many requests, which sends only the chunks that are new."""

import time
from collections.abc import Callable
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, FailFast, Field, ValidationError

from modelyard.api import receiving
from modelyard.api.dependencies import MAX_VALUES, MODEL, Caller, Ctx, Hex, Name
from modelyard.api.routes.push import FilesQuery, IdempotencyKey
from modelyard.api.threads import look_up, run_admitted
from modelyard.domain.chunks import CHUNK_SIZE, Extent
from modelyard.domain.options import PushOptions
from modelyard.domain.sessions import Commit, Layout, Upload
from modelyard.errors import InvalidRequest, TooLarge
from modelyard.runtime import costs
from modelyard.services.push import publish, sessions
from modelyard.services.push.publish import Push

router = APIRouter(tags=["Upload sessions"])

UPLOAD = MODEL + "/uploads/{upload}"
MAX_LAYOUT_BYTES = 32 << 20
_OTHER_VALUES = 500_000  # Commas in the options' texts count too.


class LayoutIn(BaseModel):
    """Files as runs of chunks. Chunks go by their BLAKE3 digests."""

    chunks: dict[str, int] = Field(description="The size of each.", fail_fast=True)
    files: dict[str, Annotated[list[tuple[str, int, int]], FailFast()]] = Field(
        description="For each path, a list of [digest, offset, length].", fail_fast=True
    )


class UploadIn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    layout: LayoutIn
    options: FilesQuery = FilesQuery()


def _check_density(parts: list[bytes]) -> None:
    """Values that are much shorter than a digest would take far more memory than their text."""
    values = sum(part.count(mark) for part in parts for mark in b",[{")
    if values > _OTHER_VALUES + sum(map(len, parts)) // 16:
        raise TooLarge("the body has far more values than a layout of its size")


def _parse(body: bytes) -> tuple[Layout, PushOptions]:
    try:
        parsed = UploadIn.model_validate_json(body)
    except ValidationError as error:
        if error.error_count() > MAX_VALUES:
            raise InvalidRequest("the body takes only `layout` and `options`") from None
        raise RequestValidationError(error.errors(include_input=False)) from None
    files = {path: list(map(Extent._make, runs)) for path, runs in parsed.layout.files.items()}
    return Layout(parsed.layout.chunks, files), parsed.options.options()


@router.post(MODEL + "/uploads", status_code=201, openapi_extra=receiving.openapi_json(UploadIn))
async def begin_upload(
    ctx: Ctx, actor: Caller, name: Name, key: IdempotencyKey, request: Request
) -> Upload:
    """Announce the files of a push, and learn which of their chunks to send."""

    def begin(parts: list[bytes]) -> Upload:
        _check_density(parts)
        with ctx.memory.work.claim(actor.name, costs.of_json(sum(map(len, parts)))):
            layout, options = _parse(b"".join(parts))
            return sessions.begin(ctx, Push(actor, name, options, key), layout)

    await run_in_threadpool(publish.require_writer, ctx, actor, name)
    async with receiving.admitted(request, MAX_LAYOUT_BYTES):
        return await run_admitted(begin, await receiving.read_whole(request, MAX_LAYOUT_BYTES))


async def _receive_chunk(
    request: Request, response: Response, store: Callable[[list[bytes]], None]
) -> None:
    """By `Server-Timing`, a client tells the time that storing took from the network's."""
    async with receiving.admitted(request, CHUNK_SIZE):
        parts = await receiving.read_whole(request, CHUNK_SIZE)
        since = time.perf_counter()
        await run_admitted(store, parts)
    response.headers["Server-Timing"] = f"store;dur={1000 * (time.perf_counter() - since):.1f}"


async def _slot(ctx: Ctx, actor: Caller, name: Name, upload: Hex, digest: Hex) -> sessions.Slot:
    return await look_up(ctx, sessions.admit_chunk, ctx, actor, name, upload, digest)


Slot = Annotated[sessions.Slot, Depends(_slot)]


@router.put(UPLOAD + "/chunks/{digest}", status_code=204, openapi_extra=receiving.OPENAPI_BYTES)
async def put_chunk(ctx: Ctx, slot: Slot, request: Request, response: Response) -> None:
    await _receive_chunk(request, response, partial(sessions.put_chunk, ctx, slot))


@router.put(UPLOAD + "/packed/{digest}", status_code=204, openapi_extra=receiving.OPENAPI_BYTES)
async def put_packed_chunk(
    ctx: Ctx, actor: Caller, slot: Slot, request: Request, response: Response
) -> None:
    await _receive_chunk(request, response, partial(sessions.put_packed_chunk, ctx, actor, slot))


@router.delete(UPLOAD, status_code=204)
def cancel_upload(ctx: Ctx, actor: Caller, name: Name, upload: Hex) -> None:
    """End the upload, and free the chunks that only it needed."""
    sessions.cancel(ctx, actor, name, upload)


@router.post(UPLOAD + "/commit", responses={202: {"model": Commit, "description": "Still at work"}})
async def commit_upload(
    ctx: Ctx, actor: Caller, name: Name, upload: Hex, request: Request, response: Response
) -> Commit:
    """Make the version. Repeat the call while it answers 202."""
    async with receiving.admitted(request, 0):  # It only waits, but on a thread.
        commit = await run_admitted(sessions.commit, ctx, actor, name, upload)
    response.status_code = 200 if commit.version else 202
    return commit
