"""Sends a version: a small one in one request, a large one in an upload session."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import urllib3

from modelyard.client import layouts, sessions
from modelyard.client.chunks import Sender
from modelyard.client.files import Notify, Selection
from modelyard.client.held import Held, Stamp
from modelyard.client.sessions import Progress, Pushed
from modelyard.client.transport import Transport
from modelyard.domain.options import parse_options
from modelyard.domain.versions import Version
from modelyard.errors import Conflict

ONE_REQUEST_BYTES = 1 << 20
_ONE_REQUEST_OPTIONS = 1500  # In characters; more might not fit a proxy's limit on URLs.


class _Snapshot:
    """Notices a file that is written to during a push, which would mix two models."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.stamps = {path: Stamp.of(path) for path in paths}
        self.size = sum(stamp.size for stamp in self.stamps.values())

    def check(self, paths: Iterable[Path] | None = None) -> None:
        for path in self.stamps if paths is None else paths:
            then, now = self.stamps[path], Stamp.of(path)
            if (now.size, now.modified) != (then.size, then.modified):
                raise Conflict(
                    f"{path} changed during the push, so no version was made; "
                    "push again when it is complete",
                    changed=str(path),
                )


def push(
    http: Transport,
    model: str,
    selection: Selection,
    given: Mapping[str, Any],
    key: str | None,
    progress: Progress,
    notify: Notify,
) -> Pushed:
    files, texts, model_path = selection.files, dict(given), f"/models/{model}"
    found = {"empty_folder": selection.empty_folders, "executable": selection.executables}
    texts |= {name: [*given.get(name, ()), *paths] for name, paths in found.items() if paths}
    options, snapshot = parse_options(**texts), _Snapshot(files.values())
    if (
        snapshot.size <= ONE_REQUEST_BYTES
        and len(ascii(texts)) <= _ONE_REQUEST_OPTIONS
        and not any("%22" in name for name in files)  # A form's part could not be named so.
    ):
        contents = {name: path.read_bytes() for name, path in files.items()}
        snapshot.check()
        return _send_whole(http, model_path, contents, texts, key)

    layout, blocks, base_models, objection = layouts.lay_out(files, options.format, options.primary)
    snapshot.check()
    if objection and selection.missing_parts(objection):
        raise objection
    if objection:
        cause = objection.facts.get("cause", objection.detail)
        notify(f"The server will judge what this client cannot read: {cause}")
    places = layouts.locate(layout, files)

    def read_chunk(digest: str) -> bytes:
        data = layouts.read(places[digest])
        snapshot.check({place.file for place in places[digest]})
        return data

    held = Held(http.url, model).load([*options.parents, *base_models])
    sender = Sender(http, blocks, held)
    pushed = sessions.upload(
        http, model_path, layout, texts, key, read_chunk, progress, snapshot.check, sender
    )
    held.save(pushed.version, files, layout, blocks, snapshot.stamps)
    return pushed


def _send_whole(
    http: Transport,
    model_path: str,
    contents: Mapping[str, bytes],
    texts: Mapping[str, Any],
    key: str | None,
) -> Pushed:
    headers = sessions.key_header(key)
    parts = [("file", named) for named in contents.items()]
    body, headers["Content-Type"] = urllib3.encode_multipart_formdata(parts)
    digest = base64.b64encode(hashlib.sha256(body).digest()).decode()
    headers["Content-Digest"] = f"sha-256=:{digest}:"
    response = http.send("POST", f"{model_path}/versions", texts, body, headers, repeatable=True)
    size = sum(map(len, contents.values()))
    return Pushed(http.parse(Version, response.data), response.status == 201, size)
