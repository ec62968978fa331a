"""A model as Hugging Face's client sees it: a repository, whose commits are the versions."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from modelyard.domain.versions import FileInfo, Version

PART_SIZE = 8 << 20  # As for a chunk, so that any proxy that passes a push passes these.

Order = Literal["name", "changed", "created"]

MAIN = "main"
"""As a ref, the newest version that was not committed to another branch. No alias has this name."""
BRANCH_TAG = "huggingface.branch"
"""Marks a version that was committed to another branch."""


class Blob(NamedTuple):
    """A file's content, as Git LFS names it."""

    sha256: str
    size: int


class LfsObject(NamedTuple):
    """A large file, which is sent in parts ahead of the commit that names it."""

    id: str
    sha256: str
    size: int
    complete: bool

    @property
    def parts(self) -> range:
        return range(1, 1 + -(-self.size // PART_SIZE))

    def part_size(self, number: int) -> int:
        return min(PART_SIZE, self.size - (number - 1) * PART_SIZE)


@dataclass(slots=True)
class Change:
    """What a commit asks for. It removes first, and then adds."""

    message: str = ""
    parent: str | None = None
    """The start of the id of the commit that it must follow."""
    removed: set[str] = field(default_factory=set)
    """Files, and folders with a final slash."""
    added: dict[str, str] = field(default_factory=dict)
    """The SHA-256 for each path."""

    def removes(self, path: str) -> bool:
        return not self.removed.isdisjoint((path, *folders_of(path)))


def folders_of(path: str) -> list[str]:
    return [path[: at + 1] for at, char in enumerate(path) if char == "/"]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A version, or what a model holds before it has one."""

    id: str
    files: list[FileInfo]
    version: Version | None

    @classmethod
    def of(cls, version: Version) -> "Snapshot":
        return cls(version.id, version.files, version)

    @classmethod
    def waiting(cls, files: Iterable[FileInfo]) -> "Snapshot":
        listed = sorted(files, key=lambda file: file.path)
        text = "".join(f"{file.sha256} {file.path}\n" for file in listed)
        return cls(hashlib.sha256(text.encode()).hexdigest()[:40], listed, None)


class LogEntry(NamedTuple):
    public_id: str
    number: int
    description: str
    created_by: str
    created_at: datetime


class Refs(NamedTuple):
    """The id of the version behind each name."""

    branches: dict[str, str]
    labels: dict[str, str]
