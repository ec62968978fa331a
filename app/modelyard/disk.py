"""Writing to this machine's disk so that a crash, or a reader, never finds half a file."""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from modelyard.errors import StorageFull, Unavailable


@contextmanager
def disk_errors(part: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise StorageFull(f"the disk of {part} is full") from error
        raise Unavailable(f"the disk of {part} failed: {error.strerror}") from error


@contextmanager
def open_privately(path: Path) -> Iterator[BinaryIO]:
    """Write a file that only its owner can read. It appears whole, and durably, or not at all."""
    path = path.resolve()  # A link stays a link.
    descriptor, temporary = tempfile.mkstemp(".part", ".", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            with suppress(FileNotFoundError, PermissionError):  # root may act for a service.
                earlier = path.stat()
                os.fchown(descriptor, earlier.st_uid, earlier.st_gid)
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    flush_folder(path.parent)


def write_privately(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_privately(path) as file:
        file.write(text.encode())


def flush_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def allocate(file: IO[bytes], start: int, end: int) -> None:
    """Before a write. It spares ext4 the bookkeeping for each block, a third of a large write."""
    if sys.platform == "linux" and end - start >= 1 << 20:
        os.posix_fallocate(file.fileno(), start, end - start)
