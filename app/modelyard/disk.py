"""This machine's disk, on any system. A crash, or a reader, never finds half a file."""

import ctypes
import errno
import functools
import mmap
import os
import signal
import sys
import weakref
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
def open_atomically(
    path: Path,
    temporary: Path | None = None,
    *,
    mode: int = 0o666,
    replace: bool = True,
    cache: bool = True,
) -> Iterator[BinaryIO]:
    """Write a file that appears whole, and durably, or not at all.

    Without `replace`, a file that is there already stays, and FileExistsError is raised.
    """
    temporary = temporary or path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            flush(file)
            if not cache and sys.platform == "linux":
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if replace:
            temporary.replace(path)
        else:
            try:
                path.hardlink_to(temporary)  # Unlike a rename, this never replaces.
            except FileExistsError:
                flush_folder(path.parent)  # Whoever wrote it may not have done so yet.
                raise
        flush_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def open_privately(path: Path) -> Iterator[BinaryIO]:
    """Write, atomically, a file that only its owner can read."""
    path = path.resolve()  # A link stays a link.
    with open_atomically(path, mode=0o600) as file:
        if sys.platform != "win32":
            with suppress(FileNotFoundError, PermissionError):  # root may act for a service.
                earlier = path.stat()
                os.fchown(file.fileno(), earlier.st_uid, earlier.st_gid)
        yield file


def write_privately(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_privately(path) as file:
        file.write(text.encode())


def flush(file: IO[bytes]) -> None:
    file.flush()
    _sync(file.fileno())


def flush_folder(folder: Path) -> None:
    if sys.platform != "win32":  # Windows cannot open a folder.
        with _opening(folder) as descriptor:
            _sync(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # There, fsync leaves the bytes in the drive's cache.
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:  # Network file systems do not have it.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


@contextmanager
def _opening(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locking(folder: Path) -> Iterator[None]:
    """Wait for, and then keep out, the other processes that lock this folder."""
    if sys.platform == "win32":
        from filelock import FileLock

        with FileLock(folder / ".modelyard.lock"):
            yield
    else:
        import fcntl

        with _opening(folder) as descriptor:
            with suppress(OSError):  # Not every file system has locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield


@contextmanager
def holding_off_writers(path: Path) -> Iterator[bool]:
    """Whether programs that open the file for writing now wait, for up to 45 s, until this ends.

    Only Linux can do so, for a file of one's own on a local disk that nobody is writing to.
    """
    with path.open("rb") as file:
        leased = False
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                # A writer is announced by a signal, and the usual one would end this process.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                leased = True
        yield leased


def allocate(file: IO[bytes], start: int, end: int) -> None:
    """Before a write. It spares ext4 the bookkeeping for each block, a third of a large write."""
    if sys.platform == "linux" and end - start >= 1 << 20:
        os.posix_fallocate(file.fileno(), start, end - start)


def map_file(path: Path) -> memoryview:
    """A file's bytes, read only where they are touched. It keeps no file descriptor open."""
    with path.open("rb") as file:
        descriptor, size = file.fileno(), os.fstat(file.fileno()).st_size
        if size <= mmap.PAGESIZE:
            return memoryview(file.read(size))
        if sys.platform == "win32":
            return memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ))
        # Before Python 3.13, mmap.mmap holds a descriptor, and a process may have only 256.
        address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
    pages = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(pages, _libc().munmap, address, size).atexit = False
    return memoryview(pages).cast("B").toreadonly()


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    region = (ctypes.c_void_p, ctypes.c_size_t)
    libc.mmap.argtypes = (*region, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
    libc.mmap.restype = ctypes.c_void_p
    libc.munmap.argtypes = region
    return libc
