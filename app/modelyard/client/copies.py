"""Copies a version between models, registries and archives, chunk by chunk."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pydantic_core import to_json

from modelyard.client import archives, chunks, credentials, sessions
from modelyard.client.archives import Archive, Record
from modelyard.client.base import Connection
from modelyard.client.sessions import Progress
from modelyard.domain.description import OPAQUE
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions, write_options
from modelyard.domain.repositories import BRANCH_TAG
from modelyard.domain.sessions import Layout
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, InvalidRequest, Unauthenticated

# The address of a model's page or a version's, in which `/models` may be left out.
_ADDRESS = re.compile(
    r"(?P<server>https?://[^/@?#]+(?:/[^/@?#]+)*?)(?:/models)?/(?P<model>[^/@?#]+/[^/@?#]+)"
    r"(?:(?:@|/versions/)(?P<ref>[^/@?#]+))?/?",
    re.IGNORECASE,
)


class Copied(NamedTuple):
    version: Version
    """The new one; for a copy into an archive, the one that it holds."""
    created: bool
    """False if the target had this copy already."""
    sent: int


class _Place(NamedTuple):
    registry: Connection
    name: str


class Copies(Connection):
    def copy(
        self,
        source: str | Path,
        target: str | Path,
        *,
        label: str | None = None,
        alias: str | None = None,
        source_token: str | None = None,
        target_token: str | None = None,
        progress: Progress = lambda *_: None,
    ) -> Copied:
        """Each end is a name on this registry, its address on another, or a `.tar` file.

        The version keeps its label unless `label` is given; an empty one leaves it out.
        """
        with ExitStack() as opened:
            start = self._place(source, source_token, "SOURCE", opened)
            end = self._place(target, target_token, "TARGET", opened)
            if isinstance(end, Path) and (label is not None or alias):
                raise InvalidRequest("give the label or alias when you copy the archive back")
            if isinstance(end, _Place) and "@" in end.name:
                raise InvalidRequest("the target is a model, with no ref; give an alias or a label")
            record, read_chunk = _open(start)
            if isinstance(end, Path):
                return Copied(
                    record.version, True, archives.write(end, record, read_chunk, progress)
                )
            beside = isinstance(start, _Place) and start.registry.http.url == end.registry.http.url
            options = _options(record, label, alias, is_parent=beside)
            return _push(end, record, options, read_chunk, progress)

    def _place(
        self, given: str | Path, token: str | None, side: str, opened: ExitStack
    ) -> _Place | Path:
        text = str(given).strip()
        if is_archive(given):
            return Path(given).expanduser()
        if "://" not in text and text.lower().endswith((".tar.gz", ".tgz", ".tar.zst", ".zip")):
            raise InvalidRequest(f"{text}: an archive is a plain .tar file, with no compression")
        if text.startswith((".", "/", "~")):
            raise InvalidRequest(
                f"{text}: an archive's name ends in .tar; for a folder, use `push` or `pull`"
            )
        url, name = _split(text) if "://" in text else (self.http.url, text)
        if url == self.http.url and not token:
            return _Place(self, name)
        # Never this connection's own token, nor the identity of a CI job.
        token = token or os.environ.get(f"MODELYARD_{side}_TOKEN") or credentials.saved_token(url)
        if not token:
            raise Unauthenticated(
                f"there is no token for {url}: run `modelyard login {url}`, or set "
                f"MODELYARD_{side}_TOKEN"
            )
        return _Place(opened.enter_context(Connection(url, token)), name)


def is_archive(end: str | Path) -> bool:
    return isinstance(end, Path) or ("://" not in end and end.strip().lower().endswith(".tar"))


def _split(address: str) -> tuple[str, str]:
    if not (match := _ADDRESS.fullmatch(unquote(address))):  # It may hold a password.
        raise InvalidRequest("write an address as https://HOST/team/model@ref, with no token in it")
    return credentials.normalize(match["server"]), "@".join(
        filter(None, match.group("model", "ref"))
    )


def _open(source: _Place | Path) -> tuple[Record, Callable[[str], bytes]]:
    if isinstance(source, Path):
        archive = Archive(source)
        return archive.record, archive.read_chunk
    registry, http = source.registry, source.registry.http
    version = http.call(Version, "GET", registry._version(source.name))
    path = registry._version(f"{version.model}@{version.number}")  # An alias may move meanwhile.
    record = Record(http.url + path, version, http.call(Layout, "GET", f"{path}/layout"))
    return record, chunks.Fetcher(http, path, record.layout).read


def _options(
    record: Record, label: str | None, alias: str | None, *, is_parent: bool
) -> PushOptions:
    version = record.version
    return PushOptions(
        label=version.label if label is None else label or None,
        alias=alias,
        description=version.description,
        tags={key: value for key, value in version.tags.items() if key != BRANCH_TAG},
        metrics=version.metrics,
        input_shapes=list(map(tuple, version.input_shapes)),
        format=OPAQUE if version.format == OPAQUE else None,
        primary=version.primary,
        source=version.source,
        parents=[f"{version.model}@{version.number}"] if is_parent else [],
        empty_folders=version.empty_folders,
        executables=version.executables,
        origin=record.origin,
    )


def _push(
    target: _Place,
    record: Record,
    options: PushOptions,
    read_chunk: Callable[[str], bytes],
    progress: Progress,
) -> Copied:
    texts, path = write_options(options), f"/models/{ModelName.parse(target.name)}"
    upload = partial(sessions.upload, target.registry.http, path, record.layout, texts)
    # With this key, a job that runs again finds its copy, whatever was pushed since.
    key = "copy " + hashlib.sha256(to_json([record.version.id, texts])).hexdigest()
    try:
        return Copied(*upload(key, read_chunk, progress))
    except Conflict:  # That copy may have been deleted since.
        return Copied(*upload(None, read_chunk, progress))
