"""Sends a version: a small one in one request, a large one as the chunks that are new."""

import base64
import hashlib
import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import urllib3

from modelyard.client.gathering import Files
from modelyard.client.transport import PARALLEL, Transport
from modelyard.domain.options import parse_options
from modelyard.domain.transfers import Commit, Upload
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, DamagedData, NotFound

Progress = Callable[[int, int], object]
"""Told how many bytes have moved, and how many must."""

ONE_REQUEST_BYTES = 1 << 20
_ONE_REQUEST_OPTIONS = 1500  # In characters; more might not fit a proxy's limit on URLs.
_ROUNDS = 3


class Pushed(NamedTuple):
    version: Version
    created: bool
    """False if the push repeated the newest version."""
    sent: int


def push(
    http: Transport,
    model: str,
    options: Mapping[str, Any],
    key: str | None,
    progress: Progress,
    files: Files,
) -> Pushed:
    # With a key, a request that is repeated after a lost answer makes no second version.
    headers = {"Idempotency-Key": key or secrets.token_hex(16)}
    size = sum(path.stat().st_size for path in files.values())
    if (
        size > ONE_REQUEST_BYTES
        or len(ascii(options)) > _ONE_REQUEST_OPTIONS
        or any("%22" in name for name in files)
    ):
        return _push_chunks(http, model, options, headers, progress, files)
    parts = [("file", (name, path.read_bytes())) for name, path in files.items()]
    body, headers["Content-Type"] = urllib3.encode_multipart_formdata(parts)
    headers["Content-Digest"] = (
        f"sha-256=:{base64.b64encode(hashlib.sha256(body).digest()).decode()}:"
    )
    response = http.send("POST", f"{model}/versions", options, body, headers, repeatable=True)
    return Pushed(http.parse(Version, response.data), response.status == 201, size)


def _push_chunks(
    http: Transport,
    model: str,
    options: Mapping[str, Any],
    headers: dict[str, str],
    progress: Progress,
    files: Files,
) -> Pushed:
    # Slow to import, and small pushes need none of it.
    from modelyard.formats import File, cutting, inspect

    parsed = parse_options(**options)
    # The server verifies checksums inside the files, so that need not be done twice.
    opened = [replace(File.open(path, name), verified=True) for name, path in files.items()]
    plan = cutting.plan(opened, inspect(opened, parsed.input_shapes, parsed.format, parsed.primary))
    request, sizes, sent = {"layout": plan.layout, "options": options}, plan.layout.chunks, 0

    def send(path: str, digest: str) -> int:
        parts = plan.parts[digest]
        http.send(
            "PUT",
            f"{path}/chunks/{digest}",
            body=b"".join(parts) if parts[1:] else parts[0],
            repeatable=True,
        )
        return sizes[digest]

    rounds = 0
    while True:
        rounds += 1
        upload = http.call(
            Upload, "POST", f"{model}/uploads", None, request, headers, repeatable=True
        )
        path, total = (
            f"{model}/uploads/{upload.id}",
            sent + sum(sizes[each] for each in upload.missing),
        )
        try:
            progress(sent, total)
            with ThreadPoolExecutor(PARALLEL) as pool:
                for count in pool.map(send, repeat(path), upload.missing):
                    progress(sent := sent + count, total)
            while not (
                commit := http.call(Commit, "POST", f"{path}/commit", repeatable=True)
            ).version:
                pass
            return Pushed(commit.version, commit.created, sent)
        except (DamagedData, NotFound, Conflict) as error:
            # Chunks that the server thought it had were damaged, or the upload has expired.
            curable = isinstance(error, DamagedData) or error.facts.get("missing") in (
                "upload",
                "chunk",
            )
            if not curable or rounds == _ROUNDS:
                raise
