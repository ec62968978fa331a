"""Streams the body of a push into a spool. A slow client holds up nobody else."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote_to_bytes

from fastapi import Request
from pydantic import BaseModel
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from modelyard.api import content_digest, guards
from modelyard.errors import InvalidRequest
from modelyard.runtime.admission import Claim
from modelyard.runtime.context import Context
from modelyard.services.push.spool import HELD_BYTES, Spool

_EXACT_FILENAME = re.compile(
    rb""";\s*filename\*=utf-8'[^']*'([^;"\s]+)\s*(?:;[^"]*)?$""", re.IGNORECASE
)
_WORTH_A_PIECE = 16 << 10  # A body that comes byte by byte must not cost an object for each.
_FILE = {"type": "string", "format": "binary"}
OPENAPI: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "description": "One model file under any content type, or a part for each file.",
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "properties": {"file": {"type": "array", "items": _FILE}},
                }
            },
        },
    }
}


OPENAPI_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": _FILE}}}}


def openapi_json(model: type[BaseModel]) -> dict[str, Any]:
    """For a route that reads its JSON itself. The parts of the schema are written in place."""
    schema = model.model_json_schema()
    parts = schema.pop("$defs", {})

    def inline(value: Any) -> Any:
        if isinstance(value, dict) and "$ref" in value:
            return inline(parts[value["$ref"].rpartition("/")[2]])
        if isinstance(value, dict):
            return {key: inline(item) for key, item in value.items()}
        return list(map(inline, value)) if isinstance(value, list) else value

    return {
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": inline(schema)}},
        }
    }


def admitted(request: Request, most: int = HELD_BYTES) -> Claim:
    """To enter before a body is read, of which at most so many bytes are held at a time."""
    ctx: Context = request.app.state.context
    size = min(int(request.headers.get("content-length", most)), most)
    return ctx.memory.clients.claim(request.state.caller.name, size)


async def read_whole(request: Request, limit: int) -> list[bytes]:
    """In pieces, so that a caller who can do without saves the copy of joining them."""
    guards.limit_body(request, limit)
    pieces: list[Any] = [bytearray()]
    async for data in request.stream():
        if len(data) < _WORTH_A_PIECE:
            pieces[-1] += data
        else:
            pieces += [data, bytearray()]
    return list(map(bytes, filter(None, pieces)))


@asynccontextmanager
async def spooled(request: Request, filename: str | None = None) -> AsyncIterator[Spool]:
    """The files in the body, once the caller's turn has come and they have all arrived."""
    async with admitted(request):
        with Spool(request.app.state.context) as spool:
            await receive(request, spool, filename)
            yield spool


async def receive(request: Request, spool: Spool, filename: str | None) -> None:
    guards.limit_body(request, sys.maxsize)  # The spool has its own.
    headers = request.headers
    spool.expect(int(headers.get("content-length", 0)))
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise InvalidRequest("send the files as they are, without a Content-Encoding")
    expected = content_digest.parse(headers.get("content-digest"))
    media_type, parameters = parse_options_header(headers.get("content-type"))

    parts = None
    feed: Callable[[bytes], None] = spool.add
    if media_type == b"multipart/form-data":
        if filename:
            raise InvalidRequest("`filename` names a raw body; in multipart each part has its own")
        parts = _Parts(spool, parameters.get(b"boundary"))
        feed = parts.feed
    elif media_type.startswith(b"multipart/"):
        raise InvalidRequest("of the multipart types, a push takes only multipart/form-data")
    else:
        spool.begin(filename or None, expected.pop("sha-256", None))  # The spool takes that one.

    digests, size = content_digest.BodyDigests(expected), 0
    async for data in request.stream():
        size += len(data)
        spool.check_size(size)
        digests.update(data)
        if data:
            feed(data)
        if spool.full and (earlier := spool.flush()) and not earlier.done():
            await asyncio.wrap_future(earlier)
    digests.verify()
    if parts and not parts.complete:
        raise InvalidRequest("the multipart body ends before its closing boundary")


class _Parts:
    def __init__(self, spool: Spool, boundary: bytes | None) -> None:
        if not boundary or len(boundary) > 200:
            raise InvalidRequest("the multipart Content-Type has no valid boundary")
        self.complete = False
        self._spool = spool
        self._headers: dict[bytes, bytes] = {}
        self._name, self._value = bytearray(), bytearray()
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_file,
                "on_part_data": lambda data, start, end: spool.add(memoryview(data)[start:end]),
                "on_end": self._end,
            },
        )

    def feed(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except FormParserError as error:
            raise InvalidRequest(f"the multipart body is malformed: {error}") from None

    def _end_header(self) -> None:
        self._headers[bytes(self._name).lower()] = bytes(self._value)
        self._name.clear()
        self._value.clear()

    def _begin_file(self) -> None:
        headers, self._headers = self._headers, {}
        header = headers.get(b"content-disposition", b"")
        _, disposition = parse_options_header(header)
        # Clients write a quote in `filename` as %22, and leave % as it is. `filename*` is exact.
        filename = disposition.get(b"filename", b"").replace(b"%22", b'"')
        if exact := _EXACT_FILENAME.search(header):
            filename = unquote_to_bytes(exact[1])
        if not filename:
            name = disposition.get(b"name", b"")[:100].decode(errors="replace")
            raise InvalidRequest(
                f"the part {name!r} has no filename; every part is a file, and options go in the "
                "query string"
            )
        if headers.get(b"content-transfer-encoding", b"").lower() in (
            b"base64",
            b"quoted-printable",
        ):
            raise InvalidRequest("send the files as they are, without a Content-Transfer-Encoding")
        digest = headers.get(b"content-digest")
        expected = content_digest.parse(digest.decode("latin-1")) if digest else {}
        if expected and "sha-256" not in expected:
            raise InvalidRequest("the Content-Digest of a part must have a sha-256")
        self._spool.begin(filename.decode(errors="replace"), expected.get("sha-256"))

    def _end(self) -> None:
        self.complete = True
