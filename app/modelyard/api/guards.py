"""Limits on every request's body and query string."""

import asyncio
import time
from urllib.parse import unquote_to_bytes

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from modelyard.api import problems
from modelyard.errors import InvalidRequest

MAX_BODY_BYTES = 1 << 20
MIN_BYTES_PER_SECOND = 1000  # A byte now and then must not keep a body's place for ever.


def limit_body(request: Request, size: int) -> None:
    """For a route that takes more than the usual, once it knows the caller."""
    request.scope["state"]["body_limit"] = size


class Guards:
    def __init__(self, app: ASGIApp, timeout: float) -> None:
        self._app, self._timeout = app, timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            unquote_to_bytes(scope["query_string"]).decode()
        except UnicodeDecodeError:
            refusal = await problems.answer(
                Request(scope), InvalidRequest("the query is not UTF-8")
            )
            return await refusal(scope, receive, send)
        size, complete, waited = 0, False, 0.0

        # FastAPI lets only an HTTPException out of the reading of a body.
        async def guarded_receive() -> Message:
            nonlocal size, complete, waited
            if complete:  # From here on it only waits for a disconnect.
                return await receive()
            since = time.monotonic()
            try:
                async with asyncio.timeout(self._timeout - waited):
                    message = await receive()
            except TimeoutError:
                detail = f"the body stalled, or only trickled, for {self._timeout:g} seconds"
                raise HTTPException(408, detail, {"Connection": "close"}) from None
            arrived, complete = len(message.get("body", b"")), not message.get("more_body")
            size += arrived
            waited = max(waited + time.monotonic() - since - arrived / MIN_BYTES_PER_SECOND, 0)
            if size > (limit := scope["state"].get("body_limit", MAX_BODY_BYTES)):
                raise HTTPException(413, f"this route takes a body of at most {limit:,} bytes")
            return message

        return await self._app(scope, guarded_receive, send)
