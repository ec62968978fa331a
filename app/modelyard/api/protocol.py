"""uvicorn's HTTP protocol, with limits on headers and idling, and fewer copies of a body."""

import asyncio
import threading
from typing import Any

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 1 << 20


class _Shared(threading.local):
    """All connections of an event loop read into one buffer. The parser copies what it keeps."""

    def __init__(self) -> None:
        self.buffer = memoryview(bytearray(2 << 20))


_shared = _Shared()


class WatchedProtocol(HttpToolsProtocol):
    """Drops a client that never finishes its headers, or stops reading its answer."""

    _watch: asyncio.TimerHandle
    _drains = _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._arm()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        scope = self.scope
        super().data_received(data)
        # A request has its scope from its first byte, and a path from the end of its headers.
        all_head = scope is self.scope and "path" not in (scope or {})
        self._head_bytes = self._head_bytes + len(data) if all_head else 0
        if self._head_bytes > MAX_HEAD_BYTES:
            self.send_400_response(f"The URL and headers are over {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        if (
            len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
            > MAX_HEAD_BYTES
        ):
            raise ValueError  # The parser makes this a 400.
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        """uvicorn would copy each piece into its buffer, and out again."""
        cycle = self.cycle
        if not (cycle.body or cycle.response_complete) and len(body) > HIGH_WATER_LIMIT:
            cycle.body, body = body, b""  # type: ignore[assignment]
        elif not isinstance(cycle.body, bytearray):  # More is added, so it must grow in place.
            cycle.body = bytearray(cycle.body)
        super().on_body(body)

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def _progress(self) -> tuple[object, bool, int, int]:
        idle = self.cycle is None or self.cycle.response_complete
        return self.cycle, idle, self._drains, self.transport.get_write_buffer_size()

    def _arm(self) -> None:
        self._watch = self.loop.call_later(
            self.app_state["client_timeout"], self._check, self._progress()
        )

    def _check(self, before: tuple[object, bool, int, int]) -> None:
        _, idle, _, unsent = now = self._progress()
        if now == before and (idle or unsent):
            self.transport.abort()
        else:
            self._arm()


class BulkProtocol(asyncio.BufferedProtocol):
    """Reads for a WatchedProtocol, in larger pieces than the event loop would."""

    def __init__(self, **options: Any) -> None:
        self._inner, self._buffer = WatchedProtocol(**options), _shared.buffer
        for event in ("connection_made", "connection_lost", "pause_writing", "resume_writing"):
            setattr(self, event, getattr(self._inner, event))

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._inner.data_received(self._buffer[:nbytes])  # type: ignore[arg-type]
