"""Brings a version into a folder, fetching only the chunks that the folder lacks.

Files grow under hidden names, where an interrupted pull finds them again. They get their own
names only when all of them are complete and match their SHA-256.
"""

import fcntl
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from modelyard.client import leftovers
from modelyard.client.pushing import Progress
from modelyard.client.transport import PARALLEL, Transport
from modelyard.domain.description import OPAQUE
from modelyard.domain.paths import PathSet
from modelyard.domain.transfers import Layout
from modelyard.domain.versions import FileInfo, Version
from modelyard.errors import DigestMismatch, InvalidModel, InvalidRequest

_WORTH_REUSING = 1 << 20


class Pulled(NamedTuple):
    version: Version
    folder: Path
    fetched: int
    notes: list[str]
    """About other files in the folder."""


class _Place(NamedTuple):
    """Where a run of a chunk belongs."""

    offset: int
    length: int
    part: Path
    position: int


def pull(http: Transport, path: str, version: Version, folder: Path, progress: Progress) -> Pulled:
    layout = http.call(Layout, "GET", f"{path}/layout")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        lock = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(lock, fcntl.LOCK_EX)  # Two pulls would write to the same hidden files.
        targets = _targets(folder, version.files)
        wanted = [
            f for f in version.files if not leftovers.holds(targets[f.path], f.size, f.sha256)
        ]
        parts = {file.path: _part(targets[file.path]) for file in wanted}
        reusable = (
            _local_chunks(folder, targets) if sum(f.size for f in wanted) > _WORTH_REUSING else {}
        )
        resuming = any(part.exists() for part in parts.values())
        places: dict[str, list[_Place]] = defaultdict(list)
        for file in wanted:
            _allocate(parts[file.path], file.size)
            position = 0
            for digest, offset, length in layout.files[file.path]:
                places[digest].append(_Place(offset, length, parts[file.path], position))
                position += length

        def fill(digest: str) -> int:
            if resuming and blake3(_read(places[digest])).hexdigest() == digest:
                return 0
            local = reusable.get(digest)
            data = b"".join(local) if local else http.send("GET", f"{path}/chunks/{digest}").data
            _write(data, places[digest])
            return 0 if local else len(data)

        pool = ThreadPoolExecutor(PARALLEL)
        stack.callback(pool.shutdown, cancel_futures=True)
        filling = {digest: pool.submit(fill, digest) for digest in places}
        _verify(wanted, layout, parts, filling, progress)
        for name, part in parts.items():
            part.replace(targets[name])
        fetched = sum(future.result() for future in filling.values())
        return Pulled(version, folder, fetched, leftovers.clear(folder, version, wanted))


def _targets(folder: Path, files: Iterable[FileInfo]) -> dict[str, Path]:
    """The server's names are checked like anyone's, and no link may lead out of the folder."""
    names, root = PathSet(), folder.resolve()
    targets = {file.path: root / names.add(file.path) for file in files}
    for name, target in targets.items():
        if not target.parent.resolve().is_relative_to(root):
            raise InvalidRequest(f"{name} would be written outside {folder}, through a link")
        if target.is_dir() and not target.is_symlink():
            raise InvalidRequest(f"{target} is a folder, where the version has a file")
    return targets


def _part(target: Path) -> Path:
    return target.with_name(f".{hashlib.sha256(target.name.encode()).hexdigest()[:16]}.part")


def _allocate(part: Path, size: int) -> None:
    part.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(part, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "wb") as stream:
        stream.truncate(size)


def _read(places: list[_Place]) -> bytes:
    runs = []
    for _, length, part, position in {place.offset: place for place in sorted(places)}.values():
        with part.open("rb", buffering=0) as stream:
            runs.append(os.pread(stream.fileno(), length, position))
    return b"".join(runs)


def _write(data: bytes, places: list[_Place]) -> None:
    for part, own in groupby(places, lambda place: place.part):
        with part.open("r+b") as stream:
            for offset, length, _, position in own:
                stream.seek(position)
                stream.write(memoryview(data)[offset : offset + length])


def _verify(
    wanted: list[FileInfo],
    layout: Layout,
    parts: Mapping[str, Path],
    filling: Mapping[str, Future[int]],
    progress: Progress,
) -> None:
    """Hash each file from its start, as its chunks arrive."""
    done, total = 0, sum(file.size for file in wanted)
    for file in wanted:
        hasher = hashlib.sha256()
        with parts[file.path].open("rb", buffering=0) as stream:
            for digest, _, length in layout.files[file.path]:
                filling[digest].result()
                hasher.update(stream.read(length))
                progress(done := done + length, total)
            os.fsync(stream.fileno())
        if hasher.hexdigest() != file.sha256:
            raise DigestMismatch(f"{file.path} does not match its SHA-256; pull it again")


def _local_chunks(folder: Path, targets: Mapping[str, Path]) -> dict[str, list[memoryview]]:
    """The chunks of what the folder holds already: an earlier version, under any names."""
    root, paths = folder.resolve(), set(targets.values())
    beside = [
        path
        for parent in {target.parent for target in paths}
        if parent.is_dir()
        for path in parent.iterdir()
        if path.is_file() and not path.name.startswith(".") and os.access(path, os.R_OK)
    ]
    if not beside:
        return {}
    from modelyard.formats import File, cutting, inspect, registry

    opened = {
        path: replace(File.open(path, path.relative_to(root).as_posix()), verified=True)
        for path in beside
    }
    same = [file for path, file in opened.items() if path in paths]
    kin = [f for p, f in opened.items() if p in paths or registry.recognise(f) or "onnx" in p.name]
    for files, format in ((kin, None), (same, None), (same, OPAQUE)):
        with suppress(InvalidModel):
            return cutting.plan(files, inspect(files, format=format)).parts
    return {}
