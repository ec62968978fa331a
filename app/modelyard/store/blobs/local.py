"""A store in a folder. A write is: temporary file, fsync, rename, fsync of the folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from modelyard.disk import allocate, disk_errors, flush_folder, open_atomically
from modelyard.store.blobs.base import TEMPORARY, Entry, Parts, temporary_key

T = TypeVar("T")


class LocalStore:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._durable = {self._root.parent}
        with disk_errors("the store"):
            self._root.parent.mkdir(parents=True, exist_ok=True)
            self._make_folder(self._root / TEMPORARY)

    def put(self, key: str, parts: Parts, *, cache: bool = True) -> None:
        with disk_errors("the store"):
            self._prepare(key)
            self._write(key, parts, cache=cache)

    def create(self, key: str, data: bytes) -> bool:
        with disk_errors("the store"):
            self._prepare(key)
            try:
                self._write(key, [data], replace=False)
            except FileExistsError:
                return False
            return True

    def get(self, key: str) -> bytes | None:
        return self._if_present(key, Path.read_bytes)

    def size(self, key: str) -> int | None:
        return self._if_present(key, lambda path: path.stat().st_size)

    def _if_present(self, key: str, read: Callable[[Path], T]) -> T | None:
        with disk_errors("the store"):
            try:
                return read(self._root / key)
            except FileNotFoundError:
                (self._root / TEMPORARY).stat()  # An unmounted disk is not a missing object.
                return None

    def delete(self, key: str) -> None:
        with disk_errors("the store"):
            (self._root / key).unlink(missing_ok=True)

    def delete_replaced(self, key: str) -> None:
        """A folder keeps no versions."""

    def list(self, prefix: str) -> Iterator[Entry]:
        with disk_errors("the store"):
            (self._root / TEMPORARY).stat()
            yield from self._list(prefix)

    def _list(self, prefix: str) -> Iterator[Entry]:
        with suppress(FileNotFoundError), os.scandir(self._root / prefix) as entries:
            for entry in entries:
                if entry.is_dir():
                    yield from self._list(f"{prefix}{entry.name}/")
                    continue
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    modified = datetime.fromtimestamp(status.st_mtime, UTC)
                    yield Entry(prefix + entry.name, status.st_size, modified)

    def _prepare(self, key: str) -> None:
        (self._root / TEMPORARY).stat()  # Make no folders where a disk is no longer mounted.
        self._make_folder((self._root / key).parent)

    def _write(self, key: str, parts: Parts, *, replace: bool = True, cache: bool = True) -> None:
        target, temporary = self._root / key, self._root / temporary_key()
        with open_atomically(target, temporary, replace=replace, cache=cache) as file:
            allocate(file, 0, sum(map(len, parts)))
            file.writelines(parts)

    def _make_folder(self, folder: Path) -> None:
        # Finding it there is not enough: whoever made it may not have flushed it yet.
        if folder not in self._durable or not folder.is_dir():
            self._make_folder(folder.parent)
            folder.mkdir(exist_ok=True)
            flush_folder(folder.parent)
            self._durable.add(folder)
