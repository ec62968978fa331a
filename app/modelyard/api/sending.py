"""Answers with a download: conditional requests, ranges, and always a Content-Length."""

import base64
import re
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from modelyard.errors import RangeNotSatisfiable
from modelyard.formats.base import Data
from modelyard.runtime.context import Context
from modelyard.services.versions import downloads
from modelyard.services.versions.downloads import Download

Endpoint = TypeVar("Endpoint", bound=Callable[..., Response])

_RANGE = re.compile(r"\s*bytes=\s*([0-9]{0,20})-([0-9]{0,20})\s*", re.IGNORECASE)
_BYTES = {"*/*": {"schema": {"type": "string", "format": "binary"}}}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "The bytes", "content": _BYTES},
    206: {"description": "The bytes that `Range` asked for", "content": _BYTES},
    304: {"description": "`If-None-Match` holds the present ETag"},
}


def download_route(router: APIRouter, path: str) -> Callable[[Endpoint], Endpoint]:
    def register(endpoint: Endpoint) -> Endpoint:
        router.get(path, response_class=Response, responses=_RESPONSES)(endpoint)
        return router.head(path, include_in_schema=False)(endpoint)

    return register


def send(ctx: Context, request: Request, download: Download) -> Response:
    etag, size = f'"{download.etag}"', download.size
    headers = {
        "ETag": etag,
        "Cache-Control": "private, no-cache",  # An alias may move.
        "Modelyard-Version": str(download.version.number),
    }
    known = request.headers.get("if-none-match", "").split(",")
    if {etag, "*"} & {each.strip().removeprefix("W/") for each in known}:
        return Response(status_code=304, headers=headers)

    ranged = request.method == "GET" and request.headers.get("if-range", etag) == etag
    span = _parse_range(request.headers.get("range", ""), size) if ranged else None
    start, end = span or (0, size)
    headers |= {
        "Content-Length": str(end - start),
        "Accept-Ranges": "bytes",
        "Content-Disposition": _attachment(download.filename),
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "default-src 'none'; sandbox allow-downloads",
    }
    if span:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    if download.sha256:
        encoded = base64.b64encode(bytes.fromhex(download.sha256)).decode()
        headers["Repr-Digest"] = f"sha-256=:{encoded}:"
    status = 206 if span else 200
    if request.method == "HEAD":
        return Response(b"", status, headers, download.media_type)

    # Read before the headers go out, so that an early failure is an error with a cause.
    pieces = downloads.read(ctx, download, start, end)
    first = next(pieces, b"")
    if len(first) == end - start:
        return Response(first, status, headers, download.media_type)
    return _Transfer([first], pieces, status, headers, download.media_type)


class _Transfer(StreamingResponse):
    """Lets go of its chunks the moment it ends, also when the client has gone."""

    def __init__(self, first: list[Data], rest: Generator[Data, None, None], *args: Any) -> None:
        self._first, self._rest = first, rest
        super().__init__(self._pieces(), *args)

    async def _pieces(self) -> AsyncIterator[Data]:
        yield self._first.pop()
        while (piece := await run_in_threadpool(next, self._rest, None)) is not None:
            yield piece

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._rest.close()
            await self.body_iterator.aclose()  # type: ignore[attr-defined]


def _parse_range(header: str, size: int) -> tuple[int, int] | None:
    """One range. Several, or a malformed one, get the whole body, as RFC 9110 allows."""
    match = _RANGE.fullmatch(header)
    if not match or not any(match.groups()):
        return None
    first, last = (int(part) if part else None for part in match.groups())
    if first is None:
        start, end = max(size - (last or 0), 0), size
    elif last is not None and last < first:
        return None
    else:
        start, end = first, size if last is None else min(last + 1, size)
    if start >= end:
        raise RangeNotSatisfiable(f"the range is outside the {size:,} bytes there are", size=size)
    return start, end


def _attachment(filename: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", filename)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(filename, safe='')}"
