"""The body of a commit: a line of JSON for its message, and one for each file that changes."""

import hashlib
from base64 import b64decode
from collections.abc import Iterable
from typing import Annotated, Literal

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from modelyard.api import guards
from modelyard.domain.options import parse_description
from modelyard.domain.paths import parse_path
from modelyard.domain.repositories import Change
from modelyard.errors import InvalidRequest, TooLarge
from modelyard.runtime.context import Context
from modelyard.services.push.spool import Spool, check_file_count

INLINE_BYTES = 4 << 20
"""How much of a commit's files may travel inside it. The client holds that in memory."""
MAX_LINE_BYTES = 2 * INLINE_BYTES

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class _Value(BaseModel):
    summary: str = ""
    description: str = ""
    parentCommit: str | None = Field(None, pattern=r"^[0-9a-fA-F]{5,40}$")
    path: str = ""
    encoding: Literal["base64"] = "base64"
    content: (
        Annotated[bytes, AfterValidator(lambda text: b64decode(text, validate=True))] | None
    ) = None
    algo: Literal["sha256"] = "sha256"
    oid: Sha256 | None = None


class _Line(BaseModel):
    key: Literal["header", "file", "lfsFile", "deletedFile", "deletedFolder"]
    value: _Value


class CommitBody:
    """Only one line is in memory at a time; the files in the lines go to the spool."""

    def __init__(self, ctx: Context, spool: Spool) -> None:
        self.change = Change()
        self._ctx, self._spool = ctx, spool
        self._spooled: set[str] = set()

    async def receive(self, request: Request) -> None:
        guards.limit_body(request, self._ctx.settings.max_upload_size)
        rest = bytearray()
        async for data in request.stream():
            rest += data
            if b"\n" in data:
                *lines, rest = rest.split(b"\n")
                await run_in_threadpool(self._take, lines)
            if len(rest) > MAX_LINE_BYTES:
                raise TooLarge(f"send a file of more than {INLINE_BYTES:,} bytes by Git LFS")
        await run_in_threadpool(self._take, [rest])

    def sent(self) -> dict[str, memoryview]:
        """The files that came, by their SHA-256."""
        return {file.path: file.data for file in self._spool.finish()} if self._spooled else {}

    def _take(self, lines: Iterable[bytearray]) -> None:
        for text in filter(bytearray.strip, lines):
            try:
                self._apply(_Line.model_validate_json(text))
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None
            check_file_count(self._ctx, max(len(self.change.added), len(self.change.removed)))

    def _apply(self, line: _Line) -> None:
        change, value = self.change, line.value
        match line.key:
            case "header":
                change.message = parse_description(f"{value.summary}\n\n{value.description}")
                change.parent = value.parentCommit and value.parentCommit.lower()
            case "deletedFile":
                change.removed.add(parse_path(value.path))
            case "deletedFolder":
                change.removed.add(parse_path(value.path.rstrip("/")) + "/")
            case "lfsFile" if value.oid:
                change.added[parse_path(value.path)] = value.oid
            case "file" if value.content is not None:
                sha256 = hashlib.sha256(value.content).hexdigest()
                change.added[parse_path(value.path)] = sha256
                if sha256 not in self._spooled:
                    self._spooled.add(sha256)
                    self._spool.write(sha256, [value.content] if value.content else [])
            case _:
                raise InvalidRequest(f"the commit has no content for {value.path[:200]!r}")
