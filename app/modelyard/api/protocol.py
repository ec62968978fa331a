"""uvicorn's HTTP protocol, with limits on headers and on idling, which it lacks.

ASGI offers no way to drop a connection, so this one module extends a class of uvicorn's and reads
its attributes. That is why pyproject.toml gives uvicorn an upper version bound.
"""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 1 << 20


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
