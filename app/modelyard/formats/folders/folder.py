"""A version's files, and what has been found among them."""

import posixpath
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from blake3 import blake3

from modelyard.errors import InvalidModel
from modelyard.formats.base import File
from modelyard.formats.documents import parse_json
from modelyard.formats.naming import printable

MAX_LISTED = 200


class Folder:
    def __init__(self, files: Mapping[str, File], *, tolerant: bool = False) -> None:
        self.files = files
        self.warnings: list[str] = []
        self.code: list[str] = []
        self.faults: list[InvalidModel] = []
        """Those that were let pass as warnings."""
        self._tolerant = tolerant
        self._paths = sorted(files)
        self._parsed: tuple[str, Any] = "", None

    @contextmanager
    def judging(self, *, tolerant: bool = False) -> Iterator[None]:
        """A fault refuses a new version. In one that is stored already, it is a warning."""
        try:
            yield
        except InvalidModel as error:
            if not (tolerant or self._tolerant):
                raise
            self.faults.append(error)
            self.warnings.append(error.detail)

    def document(self, path: str | None) -> Any:
        """The JSON in a file. None if there is no such file, or it is no JSON."""
        if path is None or path not in self.files:
            return None
        if path != self._parsed[0]:  # Only the last is kept, which bounds the memory.
            self._parsed = path, None
            try:
                self._parsed = path, parse_json(self.files[path].data)
            except InvalidModel as error:
                if "over_limit" in error.facts:  # A loader would read it all the same.
                    self.code.append(f"{path}: not known, since {error.detail}")
        return self._parsed[1]

    def settings(self, path: str | None) -> dict[str, Any]:
        return mapping(self.document(path))

    def under(self, path: str) -> list[str]:
        """The file at this path, or all files in the folder there."""
        if path in self.files:
            return [path]
        if not path:
            return self._paths
        start, end = (bisect_left(self._paths, path + mark) for mark in "/0")
        return self._paths[start:end]

    def above(self, path: str, name: str) -> str | None:
        """The nearest file of this name, beside a file or in a folder that holds it."""
        while path:
            path = posixpath.dirname(path)
            if (found := posixpath.join(path, name)) in self.files:
                return found
        return None


def beside(path: str, name: str) -> str:
    joined = posixpath.normpath(posixpath.join(posixpath.dirname(path), name.replace("\\", "/")))
    return "" if joined == "." else joined


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def texts(value: Any) -> list[str]:
    """A setting that is written as one text or as a list of them."""
    items = value[:MAX_LISTED] if isinstance(value, list) else [value]
    return [printable(each).strip() for each in items if isinstance(each, str) and each.strip()]


def text(value: Any) -> str | None:
    return next(iter(texts(value)), None)


def abridge(names: list[str]) -> list[str]:
    """Short enough to show. Two lists that differ anywhere still differ."""
    shown, rest = list(map(printable, names[:MAX_LISTED])), names[MAX_LISTED:]
    digest = blake3(ascii(rest).encode()).hexdigest(8)
    return [*shown, f"and {len(rest):,} more ({digest})"] if rest else shown
