"""Brings a version into a folder, fetching only the chunks that the folder lacks.

The files get their own names only when all of them are complete and match their SHA-256.
"""

import errno
import hashlib
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from modelyard.client import layouts
from modelyard.client.chunks import Fetcher
from modelyard.client.files import Files
from modelyard.client.folders import UNFINISHED, Folder
from modelyard.client.held import WORTHWHILE_BYTES, Held
from modelyard.client.sessions import Progress
from modelyard.client.transport import PARALLEL, Transport
from modelyard.disk import flush, locking
from modelyard.domain.sessions import Layout
from modelyard.domain.versions import FileInfo, Version
from modelyard.errors import DamagedData, DigestMismatch, NotFound

_FLUSH_BYTES = 16 << 20


class Pulled(NamedTuple):
    version: Version
    folder: Path
    fetched: int
    """Bytes that crossed the network."""
    notes: list[str]
    """About other files in the folder."""


def pull(
    http: Transport,
    version: Version,
    path: Path,
    progress: Progress,
    *,
    force: bool = False,
    only: Sequence[str] | None = None,
    earlier: Files | None = None,
) -> Pulled:
    """`earlier` are files elsewhere that probably share chunks with the version."""
    path.mkdir(parents=True, exist_ok=True)
    with locking(path):  # Two pulls would write to the same unfinished files.
        held, large = Held(http.url, version.model), version.size > WORTHWHILE_BYTES
        folder = Folder(path, version, only, held.load().sha256s if large else {})
        if not force:
            folder.require_replaceable(http.items(Version, f"/models/{version.model}/versions"))
        unfinished, wanted = folder.root / UNFINISHED, folder.lacking
        parts = {f.path: unfinished / hashlib.sha256(f.path.encode()).hexdigest() for f in wanted}
        if not wanted:
            _keep_only(unfinished, set())
            return Pulled(version, path, 0, folder.install(parts))
        if sum(file.size for file in wanted) > WORTHWHILE_BYTES:
            held.add(earlier or folder.earlier_files())
        route = f"/models/{version.model}/versions/{version.number}"  # An alias may move meanwhile.
        layout = http.call(Layout, "GET", f"{route}/layout")
        fetcher = Fetcher(http, route, layout, held)
        _keep_only(unfinished, set(parts.values()))
        try:
            fetched = _download(fetcher, layout, wanted, parts, progress)
        except (DigestMismatch, DamagedData, NotFound, OSError) as error:
            if not isinstance(error, OSError) or error.errno in (errno.ENOSPC, errno.EDQUOT):
                _keep_only(unfinished, set())  # The same pull would not get further.
            raise
        if not force:
            folder.require_unchanged()
        notes = folder.install(parts)
        _keep_only(unfinished, set())
        if large:
            held.save(version, folder.files, layout, fetcher.packing.blocks, folder.stamps)
        return Pulled(version, path, fetched, notes)


def _keep_only(unfinished: Path, parts: set[Path]) -> None:
    """Remove what an interrupted pull left, unless this one can use it."""
    if unfinished.is_symlink():
        unfinished.unlink()
    if parts:
        unfinished.mkdir(exist_ok=True)
        for path in unfinished.iterdir():
            if path not in parts or path.is_symlink():
                path.unlink()
    elif unfinished.exists():
        shutil.rmtree(unfinished)


def _download(
    fetcher: Fetcher, layout: Layout, wanted: list[FileInfo], parts: Files, progress: Progress
) -> int:
    places = layouts.locate(layout, parts)
    resuming = any(part.exists() for part in parts.values())
    for file in wanted:
        with parts[file.path].open("ab") as stream:
            stream.truncate(file.size)

    def fill(digest: str) -> int:
        if resuming and layouts.digest_of(layouts.read(places[digest])) == digest:
            return 0
        data, moved = fetcher.fetch(digest)
        layouts.write(data, places[digest])
        return moved

    pool = ThreadPoolExecutor(PARALLEL)
    try:
        filling = {digest: pool.submit(fill, digest) for digest in places}
        _verify(wanted, layout, parts, filling, progress)
    finally:
        pool.shutdown(cancel_futures=True)
    return sum(future.result() for future in filling.values())


def _verify(
    wanted: list[FileInfo],
    layout: Layout,
    parts: Files,
    filling: Mapping[str, Future[int]],
    progress: Progress,
) -> None:
    """Hash each file from its start, and flush it, as its chunks arrive."""
    done, total = 0, sum(file.size for file in wanted)
    with ThreadPoolExecutor(PARALLEL) as disk:
        flushes: list[Future[None]] = []
        for file in wanted:
            hasher, part, flushed = hashlib.sha256(), parts[file.path], done
            with part.open("rb", buffering=0) as stream:
                for digest, _, length in layout.files[file.path]:
                    filling[digest].result()
                    hasher.update(stream.read(length))
                    progress(done := done + length, total)
                    if done - flushed > _FLUSH_BYTES and all(f.done() for f in flushes[-1:]):
                        flushes.append(disk.submit(_flush, part))
                        flushed = done
            if hasher.hexdigest() != file.sha256:
                raise DigestMismatch(f"{file.path} does not match its SHA-256; pull it again")
            flushes.append(disk.submit(_flush, part))
        for each in flushes:
            each.result()


def _flush(path: Path) -> None:
    with path.open("r+b") as stream:  # Windows flushes only what is open for writing.
        flush(stream)
