"""Answers with a download: conditional requests, ranges, and always a Content-Length."""

import base64
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from modelyard.api.streaming import DownloadResponse
from modelyard.catalog.versions import Located
from modelyard.domain.names import parse_ref
from modelyard.errors import InvalidRequest, PreconditionFailed, RangeNotSatisfiable
from modelyard.runtime.context import Context
from modelyard.services.versions import pinning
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


def version_headers(version: Located) -> dict[str, str]:
    return {
        "Cache-Control": "private, no-cache",  # An alias may move.
        "Modelyard-Version": str(version.number),
    }


def send(ctx: Context, request: Request, download: Download, pinned: str | None = None) -> Response:
    """`pinned` is the URL that cannot move, if the request's own can.

    For a route with a `{ref}` in its path, that is worked out here.
    """
    etag, size = f'"{download.etag}"', download.size
    headers = {"ETag": etag, **version_headers(download.version)}
    matched = request.headers.get("if-match")
    if matched is not None and not _among(etag, matched):
        raise PreconditionFailed(f"this is {download.version} now, which has another ETag")
    if _among(etag, request.headers.get("if-none-match", "")):
        return Response(status_code=304, headers=headers)

    ranged = request.method == "GET" and request.headers.get("if-range", etag) == etag
    wanted = _parse_range(request.headers.get("range", ""), size) if ranged else None
    guarded = "if-range" in request.headers or (matched or "*").strip() != "*"
    if wanted and not wanted.from_start and not guarded and not download.named_by_content:
        _refuse_movable(download.version, pinned or _pinned_url(ctx, request, download.version))
    if wanted and wanted.start >= wanted.end:
        raise RangeNotSatisfiable(f"the range is outside the {size:,} bytes there are", size=size)
    start, end = (wanted.start, wanted.end) if wanted else (0, size)
    headers |= {
        "Content-Length": str(end - start),
        "Accept-Ranges": "bytes",
        "Content-Disposition": _attachment(download.filename),
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "default-src 'none'; sandbox allow-downloads",
    }
    if wanted:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    if download.sha256:
        encoded = base64.b64encode(bytes.fromhex(download.sha256)).decode()
        headers["Repr-Digest"] = f"sha-256=:{encoded}:"
    status = 206 if wanted else 200
    if request.method == "HEAD":
        return Response(b"", status, headers, download.media_type)
    return DownloadResponse(
        ctx, request.state.caller.name, download, range(start, end), status, headers
    )


def _among(etag: str, header: str) -> bool:
    return bool({etag, "*"} & {each.strip().removeprefix("W/") for each in header.split(",")})


def _pinned_url(ctx: Context, request: Request, version: Located) -> str | None:
    ref = request.path_params.get("ref")
    if ref is None or not pinning.can_move(ctx, version, parse_ref(ref)):
        return None
    model = "/{namespace}/{name}/versions/".format(**request.path_params)
    _, _, rest = request.scope["path"].partition(f"{model}{ref}/")
    path = f"{request.scope['root_path']}/api/v1/models{model}{version.number}/{rest}"
    query = request.scope["query_string"].decode()
    return str(request.base_url.replace(path=quote(path), query=query))


def _refuse_movable(version: Located, pinned: str | None) -> None:
    if pinned:
        raise InvalidRequest(
            "this URL names the version by a ref that can move, so the range could continue "
            f"another version's bytes. Send If-Range, or download {version} from its start at "
            f"{pinned}, which can be resumed",
            pinned_url=pinned,
        )


class _Range(NamedTuple):
    start: int
    end: int
    from_start: bool


def _parse_range(header: str, size: int) -> _Range | None:
    """One range. Several, or a malformed one, get the whole body, as RFC 9110 allows."""
    match = _RANGE.fullmatch(header)
    if not match or not any(match.groups()):
        return None
    if not match[1]:
        return _Range(max(size - int(match[2]), 0), size, from_start=False)
    first, last = int(match[1]), int(match[2]) if match[2] else None
    if last is not None and last < first:
        return None
    return _Range(first, size if last is None else min(last + 1, size), from_start=first == 0)


def _attachment(filename: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", filename)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(filename, safe='')}"
