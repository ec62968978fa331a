"""Streams a download's bytes. A client that stops reading keeps no chunk from anyone else."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import closing

from fastapi.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from modelyard.api.threads import run_admitted
from modelyard.runtime.admission import Claim
from modelyard.runtime.context import Context
from modelyard.services.versions import downloads
from modelyard.services.versions.downloads import Download

SLICE = 256 << 10
TURN_SECONDS = 0.5


class DownloadResponse(StreamingResponse):
    """Reads chunks in turns. Between turns it holds one slice, and reads its chunk again later."""

    def __init__(
        self,
        ctx: Context,
        user: str,
        download: Download,
        span: range,
        status: int,
        headers: Mapping[str, str],
    ) -> None:
        super().__init__((), status, headers, download.media_type)
        self._ctx, self._user, self._download = ctx, user, download
        self._position, self._end = span.start, span.stop
        self._held, self._buffers = SLICE + download.held, download.buffers
        self._started = False

    async def stream_response(self, send: Send) -> None:
        memory = self._ctx.memory
        async with memory.clients.claim(self._user, self._held):
            while self._position < self._end:
                if self._started:
                    await send(_body(b""))  # Returns when the client has read on.
                turn = memory.sending.claim(self._user, self._buffers, patient=self._started)
                async with turn:
                    await self._take_turn(send, turn)
            await self._start(send)
            await send(_body(b"", more=False))

    async def _take_turn(self, send: Send, turn: Claim) -> None:
        span, since = (self._position, self._end), None
        pieces = downloads.read(self._ctx, self._download, *span, ahead=not turn.is_wanted)
        with closing(pieces):
            while self._position < self._end:
                piece = await run_admitted(next, pieces, None)
                assert piece is not None, "a download is shorter than it said"
                await self._start(send)
                since = since or time.monotonic()
                for at in range(0, len(piece), SLICE):
                    while not await _is_reading(send):
                        if turn.is_wanted:
                            return
                    # A copy, since the socket's buffer would keep a view's whole chunk.
                    part = bytes(piece[at : at + SLICE])
                    await send(_body(part))
                    self._position += len(part)
                del piece  # Before the next is read.
                if time.monotonic() - since > TURN_SECONDS and turn.is_wanted:
                    return

    async def _start(self, send: Send) -> None:
        """After the first read, so that an early failure is an error with a cause."""
        if not self._started:
            self._started = True
            await send(_head(self))


class AdmittedResponse(Response):
    """An answer of a chunk or so, made once there is room to hold it until it has been read."""

    def __init__(self, claim: Claim, make: Callable[[], Response]) -> None:
        super().__init__()
        self._claim, self._make = claim, make

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._claim:
            made = await run_admitted(self._make)
            await send(_head(made))
            await send(_body(made.body))
            await send(_body(b"", more=False))  # Returns when the client has read on.


async def _is_reading(send: Send) -> bool:
    """The server takes a message only when it has room, and an empty one is safe to give up."""
    try:
        async with asyncio.timeout(TURN_SECONDS):
            await send(_body(b""))
    except TimeoutError:
        return False
    return True


def _head(response: Response) -> Message:
    status, headers = response.status_code, response.raw_headers
    return {"type": "http.response.start", "status": status, "headers": headers}


def _body(data: bytes | memoryview, *, more: bool = True) -> Message:
    return {"type": "http.response.body", "body": data, "more_body": more}
