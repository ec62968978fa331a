"""Chunks that cross the network packed."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response

from modelyard.api.dependencies import VERSION, Caller, Ctx, Hex, Name, Ref
from modelyard.api.sending import version_headers
from modelyard.api.streaming import AdmittedResponse
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.packing.blocks import Packing
from modelyard.packing.header import MEDIA_TYPE
from modelyard.services.packing import downloads

router = APIRouter(tags=["Packing"])

_PLAIN = "application/octet-stream"
_BYTES = {"schema": {"type": "string", "format": "binary"}}


@router.get(VERSION + "/packing")
def get_packing(ctx: Ctx, actor: Caller, name: Name, ref: Ref, response: Response) -> Packing:
    """What each chunk of the version holds, and which are stored as differences."""
    version, packing = downloads.describe(ctx, actor, name, ref)
    response.headers.update(version_headers(version))
    return packing


@router.get(
    VERSION + "/packed/{digest}",
    response_class=Response,
    responses={200: {"description": "The chunk", "content": {MEDIA_TYPE: _BYTES, _PLAIN: _BYTES}}},
)
async def get_packed_chunk(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    ref: Ref,
    digest: Hex,
    base: Annotated[
        str | None, Query(pattern="^[0-9a-f]{64}$", description="A chunk that you hold.")
    ] = None,
    repack: Annotated[bool, Query(description="Pack it now if it is stored otherwise.")] = False,
) -> Response:
    """One of the version's chunks. The content type says whether it is packed."""

    def make() -> Response:
        started = time.perf_counter()
        data, packed = downloads.chunk(ctx, actor, name, ref, digest, base, repack)
        timing = {"Server-Timing": f"pack;dur={1000 * (time.perf_counter() - started):.1f}"}
        return Response(data, headers=timing, media_type=MEDIA_TYPE if packed else _PLAIN)

    return AdmittedResponse(ctx.memory.clients.claim(actor.name, CHUNK_SIZE), make)
