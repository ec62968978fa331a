"""A version's files as downloads of known length, of which any range can be read."""

import tarfile
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from cachetools import LRUCache, cached

from modelyard.catalog import contents, versions
from modelyard.catalog.contents import StoredFile
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.chunks import CHUNK_SIZE, ChunkName, Extent, reach
from modelyard.domain.description import OPAQUE
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paths import parse_path
from modelyard.domain.sessions import Layout
from modelyard.errors import NotFound, SeveralFiles
from modelyard.formats.base import Data, Stream
from modelyard.runtime.context import Context
from modelyard.services.versions import queries
from modelyard.services.versions.extents import read_extents, schedule

_WORTH_A_SEND = 256 << 10
_SEGMENT_BYTES = 300
_CHUNKS_REMEMBERED = 250_000  # More than the largest version has.


Segment = bytes | Extent | Stream


@dataclass(frozen=True, slots=True)
class Download:
    version: Located
    filename: str
    etag: str
    segments: Sequence[Segment]
    media_type: str = "application/octet-stream"
    sha256: str | None = None
    named_by_content: bool = False
    """Whether its URL gives the same bytes from any version."""

    @property
    def size(self) -> int:
        return sum(map(_length, self.segments))

    @property
    def held(self) -> int:
        """About how much memory this record takes."""
        inline = sum(len(each) for each in self.segments if isinstance(each, bytes))
        return inline + _SEGMENT_BYTES * len(self.segments)

    @property
    def buffers(self) -> int:
        """About how much memory reading it takes: one chunk, a shared one, and what is computed."""
        extents = [each for each in self.segments if isinstance(each, Extent)]
        ends, (_, kept) = reach(extents), schedule(extents)
        computed = (each.length for each in self.segments if isinstance(each, Stream))
        shared = (ends[name] for name in kept if name)
        return CHUNK_SIZE + max(shared, default=0) + max(computed, default=0)


def content(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Download:
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        found = contents.all_files(
            db, version.id, "uninspected" if version.format == OPAQUE else "model"
        )
    if len(found) != 1:
        paths = [file.info.path for file in found]
        raise SeveralFiles(
            f"the model in {version} is {len(paths)} files ({', '.join(paths[:20])}); "
            "get each from files/PATH, or all from archive.tar",
            files=paths,
        )
    return _whole(version, found[0])


def file(ctx: Context, actor: Actor, name: ModelName, ref: Ref, path: str) -> Download:
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        found = contents.find_file(db, version.id, parse_path(path))
    if found is None:
        raise NotFound(
            f"{version} has no file {path!r}", missing="file", version_id=version.public_id
        )
    return _whole(version, found)


def archive(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Download:
    """A tar file. It has the same bytes every time, so that a download can resume."""
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        found = contents.all_files(db, version.id)
        whole = versions.load_one(db, version.id)
    executables = set(whole.executables)

    def header(path: str, kind: bytes, mode: int, size: int) -> bytes:
        member = tarfile.TarInfo(path)
        member.mtime = int(version.created_at.timestamp())
        member.size, member.mode, member.type = size, mode, kind
        return member.tobuf(tarfile.PAX_FORMAT, "utf-8")

    # In the order in which they were cut, so that each shared chunk is read once.
    found.sort(key=lambda file: file.info.path)
    segments: list[Segment] = []
    for info, body in found:
        mode, padding = 0o755 if info.path in executables else 0o644, -info.size % tarfile.BLOCKSIZE
        segments += [header(info.path, tarfile.REGTYPE, mode, info.size), *body, bytes(padding)]
    segments += [header(path, tarfile.DIRTYPE, 0o755, 0) for path in whole.empty_folders]
    segments.append(bytes(2 * tarfile.BLOCKSIZE))
    filename = f"{version.model.name}-{version.number}.tar"
    return Download(version, filename, f"{version.public_id}-tar", segments, "application/x-tar")


def layout(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> tuple[Located, Layout]:
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        found = contents.all_files(db, version.id)
    whole = _whole_chunks(found)
    digests = {each.chunk: digest for digest, each in whole.items()}
    files = {info.path: [e._replace(chunk=digests[e.chunk]) for e in runs] for info, runs in found}
    return version, Layout({digest: each.length for digest, each in whole.items()}, files)


def chunk(ctx: Context, actor: Actor, name: ModelName, ref: Ref, digest: str) -> Download:
    """Only through a version that has it: a digest alone opens nothing."""
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
    if (found := _chunks_of(ctx, version).get(digest)) is None:
        raise NotFound(f"{version} has no such chunk", missing="chunk")
    return Download(version, digest, digest, [found], named_by_content=True)


@cached(LRUCache(_CHUNKS_REMEMBERED, getsizeof=len), lock=threading.Lock())
def _chunks_of(ctx: Context, version: Located) -> dict[str, Extent]:
    """Kept, since a pull asks for each chunk in turn, and a version's files never change."""
    with ctx.db.read() as db:
        return _whole_chunks(contents.all_files(db, version.id))


def _whole_chunks(files: Iterable[StoredFile]) -> dict[str, Extent]:
    """By digest. A version uses every byte of its chunks, so its extents say how long they are."""
    ends = reach(extent for file in files for extent in file.extents)
    return {ChunkName.parse(name).digest: Extent(name, 0, end) for name, end in ends.items()}


def _whole(version: Located, file: StoredFile) -> Download:
    info = file.info
    name = info.path.rpartition("/")[2]
    return Download(version, name, info.sha256, file.extents, sha256=info.sha256)


def read(
    ctx: Context, download: Download, start: int, end: int, *, ahead: bool = True
) -> Generator[Data, None, None]:
    """A range of the download, in pieces that are large enough to send."""
    small = bytearray()
    with closing(_read(ctx, download, start, end, ahead)) as pieces:
        for piece in pieces:
            if len(piece) < _WORTH_A_SEND:
                small += piece
            if len(small) >= 4 * _WORTH_A_SEND or (small and len(piece) >= _WORTH_A_SEND):
                yield bytes(small)
                small.clear()
            if len(piece) >= _WORTH_A_SEND:
                yield piece
    if small:
        yield bytes(small)


def _read(
    ctx: Context, download: Download, start: int, end: int, ahead: bool
) -> Generator[Data, None, None]:
    wanted: list[Extent | Iterable[Data]] = []
    position = 0
    for segment in download.segments:
        first, last = max(start - position, 0), min(end - position, _length(segment))
        position += _length(segment)
        if first >= last:
            continue
        if isinstance(segment, Extent):
            wanted.append(Extent(segment.chunk, segment.offset + first, last - first))
        elif isinstance(segment, Stream):
            wanted.append(_computed(segment, first, last))
        else:
            wanted.append([segment[first:last]])
    extents = [each for each in wanted if isinstance(each, Extent)]
    namespace = download.version.model.namespace
    with closing(read_extents(ctx, namespace, extents, ahead=ahead)) as stored:
        for each in wanted:
            yield from [next(stored)] if isinstance(each, Extent) else each


def _computed(segment: Stream, start: int, end: int) -> Iterator[Data]:
    position = 0
    for piece in segment.produce():
        yield piece[max(start - position, 0) : end - position]
        position += len(piece)
        if position >= end:
            return


def _length(segment: Segment) -> int:
    return len(segment) if isinstance(segment, bytes) else segment.length
