"""JSON answers that have no bound on their size."""

import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import fields
from functools import partial
from itertools import chain
from typing import IO, TYPE_CHECKING

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.types import Send

from modelyard.api.streaming import SLICE
from modelyard.api.threads import run_admitted
from modelyard.disk import disk_errors
from modelyard.runtime.admission import Claim
from modelyard.runtime.context import Context

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_ITEMS_AT_ONCE = 1000
_MEDIA_TYPE = "application/json"
_dump = partial(to_json, inf_nan_mode="null")


def answer(ctx: Context, user: str, record: "DataclassInstance") -> Response:
    """A long answer waits in a temporary file, so that a slow client does not keep the record."""
    pieces, start = _pieces(record), bytearray()
    for piece in pieces:
        start += piece
        if len(start) > SLICE:
            break
    else:
        return Response(bytes(start), media_type=_MEDIA_TYPE)
    with disk_errors("the data folder"):
        file = tempfile.TemporaryFile(dir=ctx.settings.spool_dir)  # noqa: SIM115
        for piece in chain([bytes(start)], pieces):
            ctx.space.require(scratch=len(piece))
            file.write(piece)
        return _FromFile(file, ctx.memory.clients.claim(user, 2 * SLICE))


def _pieces(record: "DataclassInstance") -> Iterator[bytes]:
    """One call for a whole list would stop all other threads for as long as it took."""
    for place, field in enumerate(fields(record)):
        value = getattr(record, field.name)
        yield (b"," if place else b"{") + _dump(field.name) + b":"
        if isinstance(value, list) and value:
            for at in range(0, len(value), _ITEMS_AT_ONCE):
                yield (b"," if at else b"[") + _dump(value[at : at + _ITEMS_AT_ONCE])[1:-1]
            yield b"]"
        else:
            yield _dump(value)
    yield b"}"


class _FromFile(StreamingResponse):
    def __init__(self, file: IO[bytes], claim: Claim) -> None:
        self._file, self._claim = file, claim
        super().__init__(self._read(), 200, {"Content-Length": str(file.tell())}, _MEDIA_TYPE)
        file.seek(0)

    async def _read(self) -> AsyncIterator[bytes]:
        while data := await run_admitted(self._file.read, SLICE):
            yield data

    async def stream_response(self, send: Send) -> None:
        with self._file:
            async with self._claim:
                await super().stream_response(send)
