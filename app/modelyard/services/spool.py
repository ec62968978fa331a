"""Holds the files of a push while they are inspected, hashing them as they arrive."""

import gc
import hashlib
import mmap
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import IO, Any, Self

from modelyard.disk import disk_errors
from modelyard.domain.paths import PathSet
from modelyard.errors import DigestMismatch, InvalidRequest, TooLarge
from modelyard.formats import File
from modelyard.formats.base import Checksum, Data
from modelyard.formats.registry import default_name, running_checksum
from modelyard.services.context import Context

BATCH_SIZE = 2 << 20
_BATCH_PIECES = 4096

_Batch = list[tuple["_Entry", Data]]


@dataclass(eq=False, slots=True)
class _Entry:
    path: str | None
    start: int
    size: int = 0
    sha256: Any = field(default_factory=hashlib.sha256)
    checksum: Checksum | None = None
    expected_sha256: bytes | None = None


def check_size(ctx: Context, size: int) -> None:
    if size > (limit := ctx.settings.max_upload_size):
        raise TooLarge(f"the upload is larger than the limit of {limit.human_readable()}")


def check_file_count(ctx: Context, count: int) -> None:
    if count > (limit := ctx.settings.max_files):
        raise TooLarge(f"a version can have at most {limit:,} files")


class Spool:
    """All files lie end to end in one unnamed temporary file, so a crash leaves nothing behind.

    Bytes are collected in batches. Each batch is written, hashed and checksummed on separate
    threads while the next one arrives. A push smaller than one batch never touches the disk.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._slot = ctx.upload_slot()
        self._paths = PathSet()
        self._entries: list[_Entry] = []
        self._size = self._flushed = 0
        self._batch: _Batch = []
        self._file: IO[bytes] | None = None
        self._mapping: mmap.mmap | None = None
        self.pending: list[Future[None]] = []

    def check_size(self, size: int) -> None:
        check_size(self._ctx, size)

    def begin(self, path: str | None, expected_sha256: bytes | None = None) -> None:
        """Start the next file. One without a path is named after its format."""
        check_file_count(self._ctx, len(self._entries) + 1)
        path = None if path is None else self._paths.add(path)
        self._entries.append(_Entry(path, self._size, expected_sha256=expected_sha256))

    def add(self, data: Data) -> None:
        entry = self._entries[-1]
        if entry.size == 0:
            entry.checksum = running_checksum(bytes(data[:16]))
        entry.size += len(data)
        self._size += len(data)
        self.check_size(self._size)
        self._batch.append((entry, data))

    def write(self, path: str, pieces: Iterable[Data]) -> None:
        """A whole file, from a caller that may block."""
        self.begin(path)
        for piece in pieces:
            self.add(piece)
            if self.full:
                self.flush()

    @property
    def full(self) -> bool:
        return self._size - self._flushed >= BATCH_SIZE or len(self._batch) >= _BATCH_PIECES

    def flush(self) -> None:
        """Hand the batch to threads. Blocks until `pending`, the batch before, is done."""
        self._wait()
        batch, self._batch, self._flushed = self._batch, [], self._size
        lanes: list[Callable[[_Batch], None]] = [self._write, _hash]
        if any(entry.checksum for entry, _ in batch):
            lanes.append(_checksum)
        self.pending = [self._ctx.hashers.submit(lane, batch) for lane in lanes]

    def finish(self) -> list[File]:
        if not self._entries:
            raise InvalidRequest("the request has no file in it")
        data = self._contents()
        files = []
        for entry in self._entries:
            content = data[entry.start : entry.start + entry.size]
            path = entry.path or default_name(File("model", content))
            if entry.expected_sha256 not in (None, entry.sha256.digest()):
                raise DigestMismatch(f"{path} does not match its Content-Digest; send it again")
            checksum = entry.checksum.digest() if entry.checksum else None
            files.append(File(path, content, checksum, sha256=entry.sha256.hexdigest()))
        return files

    def _contents(self) -> memoryview:
        if not self.pending:
            _hash(self._batch)
            _checksum(self._batch)
            return memoryview(b"".join(data for _, data in self._batch))
        self.flush()
        self._wait()
        assert self._file
        self._mapping = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return memoryview(self._mapping)

    def _wait(self) -> None:
        for future in self.pending:
            future.result()

    def _write(self, batch: _Batch) -> None:
        with disk_errors("the data folder"):
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=self._ctx.settings.spool_dir)  # noqa: SIM115
            self._file.writelines(data for _, data in batch)
            self._file.flush()

    def __enter__(self) -> Self:
        self._slot.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._slot.__exit__(None, None, None)
        if self.pending:
            self._ctx.writers.submit(self._release)  # Freeing a large file takes a while.

    def _release(self) -> None:
        for future in self.pending:
            future.exception()
        # The disk space is freed with the last view of it, and readers leave some in cycles.
        gc.collect()
        self._mapping = None
        if self._file:
            self._file.close()


def _hash(batch: _Batch) -> None:
    for entry, data in batch:
        entry.sha256.update(data)


def _checksum(batch: _Batch) -> None:
    for entry, data in batch:
        if entry.checksum:
            entry.checksum.update(data)
