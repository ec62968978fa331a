"""Holds the files of a push while they are inspected, and hashes them as they arrive."""

import hashlib
import mmap
import os
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import IO, Any, Self

from modelyard.disk import allocate, disk_errors
from modelyard.domain.paths import PathSet
from modelyard.errors import DigestMismatch, InvalidRequest, TooLarge
from modelyard.formats import File
from modelyard.formats.base import Checksum, Data, blaming
from modelyard.formats.hollow import Hole, HollowFile
from modelyard.formats.registry import default_name, running_checksum
from modelyard.runtime import tuning
from modelyard.runtime.context import Context

BATCH_SIZE = 4 << 20
HELD_BYTES = 2 * BATCH_SIZE
_BATCH_PIECES = 4096


@dataclass(eq=False, slots=True)
class _Entry:
    path: str | None
    start: int
    size: int = 0
    sha256: Any = field(default_factory=hashlib.sha256)
    checksum: Checksum | None = None
    expected_sha256: bytes | None = None
    hollow: tuple[str, Sequence[Hole]] | None = None


_Run = tuple[Any, int, int]
"""A hasher, and the start and end of the bytes to give it."""


class _Lane:
    """Does its jobs in order, on a thread of its own."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "spool")
        self._jobs: deque[Future[None]] = deque()

    def add(self, job: Callable[..., None], *args: Any) -> Future[None]:
        while self._jobs and self._jobs[0].done():
            self._jobs.popleft().result()
        self._jobs.append(future := self._thread.submit(job, *args))
        return future

    def wait(self) -> None:
        for job in self._jobs:
            job.result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def check_size(ctx: Context, size: int) -> None:
    if size > (limit := ctx.settings.max_upload_size):
        raise TooLarge(f"the upload is larger than the limit of {limit.human_readable()}")


def check_file_count(ctx: Context, count: int) -> None:
    if count > (limit := ctx.settings.max_files):
        raise TooLarge(f"a version can have at most {limit:,} files")


class Spool:
    """All files lie end to end in one unnamed temporary file, so a crash leaves nothing behind.

    Bytes are written in batches, each while the next arrives. SHA-256 and checksums follow through
    the file at their own pace, and go on while it is inspected and stored. A push smaller than one
    batch needs no thread and no disk.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._paths = PathSet()
        self._entries: list[_Entry] = []
        self._size = self._flushed = 0
        self._batch: list[Data] = []
        self._runs: dict[str, list[_Run]] = defaultdict(list)
        self._lanes: dict[str, _Lane] = defaultdict(_Lane)
        self._writing: Future[None] | None = None
        self._skipping: Future[None] | None = None
        self._file: IO[bytes] | None = None

    def expect(self, size: int) -> None:
        """Refuse at once what was announced and will not fit."""
        self.check_size(size)
        if size >= BATCH_SIZE:
            self._ctx.space.require(scratch=size)

    def check_size(self, size: int) -> None:
        check_size(self._ctx, size)

    def begin(self, path: str | None, expected_sha256: bytes | None = None) -> None:
        """Start the next file. One without a path is named after its format."""
        check_file_count(self._ctx, len(self._entries) + 1)
        path = None if path is None else self._paths.add(path)
        self._entries.append(_Entry(path, self._size, expected_sha256=expected_sha256))

    def add(self, data: Data) -> None:
        entry, start = self._entries[-1], self._size
        if entry.size == 0:
            entry.checksum = running_checksum(bytes(data[:16]))
        entry.size += len(data)
        self._size += len(data)
        self.check_size(self._size)
        self._batch.append(data)
        for lane, hasher in (("sha256", entry.sha256), ("checksum", entry.checksum)):
            if hasher:
                runs = self._runs[lane]
                first = runs.pop()[1] if runs and runs[-1][0] is hasher else start
                runs.append((hasher, first, self._size))

    def write(self, path: str, pieces: Iterable[Data]) -> None:
        """A whole file, from a caller that may block."""
        self.begin(path)
        for piece in pieces:
            self.extend(piece)

    def extend(self, data: Data) -> None:
        """As `add`, from a caller that may block."""
        if data:
            self.add(data)
        if self.full and (earlier := self.flush()):
            earlier.result()

    def skip(self, data: Data) -> None:
        """Hash the file's next bytes, and leave a hole in their place."""
        if not data:
            return
        entry = self._entries[-1]
        assert entry.checksum is None
        if self._batch and (earlier := self.flush()):
            earlier.result()
        entry.size += len(data)
        self._flushed = self._size = self._size + len(data)
        earlier, self._skipping = (
            self._skipping,
            self._lanes["sha256"].add(entry.sha256.update, data),
        )
        if earlier:
            earlier.result()

    def hollow(self, format: str, holes: Sequence[Hole]) -> None:
        """Say what was skipped in the present file."""
        self._entries[-1].hollow = format, holes

    @property
    def is_hollow(self) -> bool:
        return any(entry.hollow for entry in self._entries)

    def so_far(self, size: int) -> File:
        """The present file at its full size, with zeros for what has yet to come."""
        entry = self._entries[-1]
        return File(str(entry.path), self._written(entry.start, entry.start + size))

    @property
    def full(self) -> bool:
        return self._size - self._flushed >= BATCH_SIZE or len(self._batch) >= _BATCH_PIECES

    def flush(self) -> Future[None] | None:
        """Start to write the batch. Gives the write before it, to wait for before adding more."""
        span, earlier = (self._flushed, self._size), self._writing
        self._writing = self._lanes["write"].add(self._write, self._batch, *span)
        for lane, runs in self._runs.items():
            self._lanes[lane].add(self._follow, self._writing, runs, *span)
        self._batch, self._runs, self._flushed = [], defaultdict(list), self._size
        return earlier

    def finish(self) -> list[File]:
        """The files. The checksums inside them are left to `verify`."""
        if not self._entries:
            raise InvalidRequest("the request has no file in it")
        data = self._contents()
        files: list[File] = []
        for entry in self._entries:
            content = data[entry.start : entry.start + entry.size]
            entry.path = entry.path or default_name(File("model", content))
            if entry.expected_sha256 is not None:
                self._wait("sha256")
                if entry.expected_sha256 != entry.sha256.digest():
                    raise DigestMismatch(
                        f"{entry.path} does not match its Content-Digest; send it again"
                    )
            if entry.hollow:
                files.append(HollowFile(entry.path, content, False, *entry.hollow))
            else:
                files.append(File(entry.path, content, verified=entry.checksum is not None))
        return files

    def verify(self) -> None:
        self._wait("checksum")
        for entry in self._entries:
            if entry.checksum:
                with blaming(str(entry.path)):
                    entry.checksum.verify()

    def sha256s(self) -> dict[str, str]:
        self._wait("sha256")
        return {str(entry.path): entry.sha256.hexdigest() for entry in self._entries}

    def _contents(self) -> memoryview:
        if not self._lanes:
            data = memoryview(b"".join(self._batch))
            for runs in self._runs.values():
                _hash(runs, data, 0)
            return data
        return self._written(0, self._size)

    def _written(self, start: int, end: int) -> memoryview:
        self.flush()
        self._wait("write")
        assert self._file
        with disk_errors("the data folder"):
            if self._file.seek(0, os.SEEK_END) < end:
                self._file.truncate(end)
        return self._map(start, end)

    def _wait(self, lane: str) -> None:
        if lane in self._lanes:
            self._lanes[lane].wait()

    def _write(self, batch: list[Data], start: int, end: int) -> None:
        self._ctx.space.require(scratch=end - start)
        with disk_errors("the data folder"):
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._ctx.settings.spool_dir)  # noqa: SIM115
            allocate(self._file, start, end)
            self._file.seek(start)
            self._file.writelines(batch)
            self._file.flush()

    def _follow(self, written: Future[None], runs: list[_Run], start: int, end: int) -> None:
        written.result()
        _hash(runs, self._map(start, end), start)

    def _map(self, start: int, end: int) -> memoryview:
        assert self._file
        if start == end:
            return memoryview(b"")
        page = start - start % mmap.ALLOCATIONGRANULARITY
        with disk_errors("the data folder"):
            pages = mmap.mmap(self._file.fileno(), end - page, access=mmap.ACCESS_READ, offset=page)
        return memoryview(pages)[start - page :]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._lanes:
            self._ctx.writers.submit(self._release)  # Freeing a large file takes a while.

    def _release(self) -> None:
        for lane in self._lanes.values():
            lane.close()
        # The disk space is freed with the last view of it, and readers leave some in cycles.
        tuning.collect_cycles(self._ctx.memory.work)
        if self._file:
            self._file.close()


def _hash(runs: list[_Run], data: memoryview, offset: int) -> None:
    for hasher, start, end in runs:
        hasher.update(data[start - offset : end - offset])
