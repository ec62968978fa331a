"""uvicorn's HTTP protocol, with a limit on how long a client may do nothing."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class WatchedProtocol(HttpToolsProtocol):
    """Drops a client that never finishes its headers, or stops reading its answer."""

    _watch: asyncio.TimerHandle
    _drains = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._arm()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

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
