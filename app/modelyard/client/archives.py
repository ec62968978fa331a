"""A version in one file: a plain tar of its files, its record, and a list of their SHA-256s."""

import hashlib
import os
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from pydantic import TypeAdapter
from pydantic_core import to_json

from modelyard import disk
from modelyard.client import layouts
from modelyard.client.layouts import Place
from modelyard.client.sessions import Progress
from modelyard.client.transport import PARALLEL
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.domain.paths import parse_path
from modelyard.domain.sessions import Layout
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, DamagedData, InvalidRequest

RECORD, SUMS, FILES = "version.json", "SHA256SUMS", "files/"
_MAX_RECORD_BYTES = 64 << 20


@dataclass(frozen=True)
class Record:
    """All that a copy needs but the bytes."""

    origin: str
    version: Version
    layout: Layout
    archive_format: Literal[1] = 1


def _places(record: Record, archive: Path, starts: Mapping[str, int]) -> dict[str, list[Place]]:
    """Where the runs of each chunk lie in the archive, given where each member starts."""
    layout, places = record.layout, defaultdict(list)
    sizes = {path: sum(run.length for run in runs) for path, runs in layout.files.items()}
    if sizes != {file.path: file.size for file in record.version.files}:
        raise ValueError("its chunks do not add up to its files")
    for path, runs in layout.files.items():
        position = starts[FILES + path]
        for digest, offset, length in runs:
            if not 0 <= offset < offset + length <= layout.chunks.get(digest, 0) <= CHUNK_SIZE:
                raise ValueError(f"{path} lies outside its chunks")
            places[digest].append(Place(offset, length, archive, position))
            position += length
    return places


def _sums(record: Record, text: bytes) -> dict[str, str]:
    files = {FILES + parse_path(file.path): file.sha256 for file in record.version.files}
    return {RECORD: hashlib.sha256(text).hexdigest(), **files}


def _listing(sums: Mapping[str, str]) -> bytes:
    return "".join(f"{sha256}  {name}\n" for name, sha256 in sums.items()).encode()


def write(
    path: Path, record: Record, read_chunk: Callable[[str], bytes], progress: Progress
) -> int:
    """The archive appears only when all of it has been read back. Gives the bytes fetched."""
    if path.exists():
        raise Conflict(f"{path} exists already; remove it, or choose another name")
    if not path.parent.is_dir():
        raise InvalidRequest(f"there is no folder {path.parent} to write {path.name} in")
    temporary = path.with_name(f".{os.urandom(8).hex()}.part")
    moved, total = 0, sum(record.layout.chunks.values())
    with disk.open_atomically(path, temporary) as file:
        places = _places(record, temporary, _write_frame(file, record))
        file.flush()

        def fill(digest: str) -> int:
            layouts.write(data := read_chunk(digest), places[digest])
            return len(data)

        pool = ThreadPoolExecutor(PARALLEL)
        try:
            for size in pool.map(fill, places):
                progress(moved := moved + size, total)
        finally:
            pool.shutdown(cancel_futures=True)
        Archive(temporary, f"what came from {record.origin}")
    return moved


def _write_frame(file: IO[bytes], record: Record) -> dict[str, int]:
    """Write all but the contents of the version's files, and say where each of those starts."""
    version, text, starts = record.version, to_json(record, indent=1), {}
    small = {RECORD: text, SUMS: _listing(_sums(record, text))}
    sizes = {name: len(data) for name, data in small.items()}
    sizes |= {FILES + each.path: each.size for each in version.files}
    executables = {FILES + path for path in version.executables}
    folders = [FILES + parse_path(path) for path in version.empty_folders]
    for name in (*sizes, *folders):
        member = tarfile.TarInfo(name)
        member.size, member.mtime = sizes.get(name, 0), int(version.created_at.timestamp())
        member.type = tarfile.REGTYPE if name in sizes else tarfile.DIRTYPE
        member.mode = 0o755 if name in executables or member.isdir() else 0o644
        file.write(member.tobuf(tarfile.PAX_FORMAT, "utf-8"))
        starts[name] = file.tell()
        file.write(small.get(name, b""))
        file.seek(starts[name] + member.size + -member.size % tarfile.BLOCKSIZE)
    file.write(bytes(2 * tarfile.BLOCKSIZE))
    return starts


class Archive:
    """Opening one checks every byte, since a registry takes unseen the chunks that it has."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        self._path = path
        try:
            with tarfile.open(path, "r:", encoding="utf-8") as tar:
                members = {m.name.removeprefix("./"): m for m in tar if m.isfile()}
            if RECORD not in members:
                raise InvalidRequest(
                    f"{path} has no {RECORD}, so `modelyard copy` did not write it; unpack it, and "
                    "push the files"
                )
            self._open(members)
        except (tarfile.TarError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise DamagedData(f"{name or path} is not a whole archive: {cause}") from None

    def _open(self, members: dict[str, tarfile.TarInfo]) -> None:
        if members[RECORD].size > _MAX_RECORD_BYTES:
            raise ValueError(f"{RECORD} is too large")
        text = b"".join(self._pieces(members[RECORD]))
        self.record = TypeAdapter(Record).validate_json(text)
        sums = _sums(self.record, text)
        for name, sha256 in {**sums, SUMS: hashlib.sha256(_listing(sums)).hexdigest()}.items():
            if name not in members:
                raise ValueError(f"{name} is missing")
            hasher = hashlib.sha256()
            for piece in self._pieces(members[name]):
                hasher.update(piece)
            if hasher.hexdigest() != sha256:
                raise ValueError(f"{RECORD if name == SUMS else name} does not match its SHA-256")
        starts = {name: member.offset_data for name, member in members.items()}
        self._places = _places(self.record, self._path, starts)
        for digest in self._places:
            if layouts.digest_of(self.read_chunk(digest)) != digest:
                raise ValueError("its chunks are not those of its files")

    def _pieces(self, member: tarfile.TarInfo) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(member.offset_data)
            for start in range(0, member.size, CHUNK_SIZE):
                yield file.read(min(CHUNK_SIZE, member.size - start))

    def read_chunk(self, digest: str) -> bytes:
        return layouts.read(self._places[digest])
