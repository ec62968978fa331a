"""The folder that a version is pulled into: what a pull may replace there, and what it removes.

A pull destroys only what can be had again. It removes only what a pull wrote and nobody has changed
since. The record of that is kept outside the folder, which so holds nothing but the version.
"""

import errno
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from modelyard.client import credentials
from modelyard.client.files import Files
from modelyard.client.held import Stamp
from modelyard.disk import flush_folder, open_atomically, write_privately
from modelyard.domain.extensions import names_weights
from modelyard.domain.paths import PathSet, fold_path, parse_path
from modelyard.domain.versions import FileInfo, Version
from modelyard.errors import Conflict, InvalidRequest, NotFound, sample

UNFINISHED = ".modelyard-unfinished"
"""Files grow in this folder, where a pull that was interrupted finds them again."""

_NOT_ON_WINDOWS = re.compile(r'[<>:"|?*]|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.[^/]*)?(/|$)', re.I)


class _Record(NamedTuple):
    written: dict[str, tuple[int, str]]
    """The size and SHA-256 of each file that a pull wrote."""
    used: dict[str, list[str]]
    """The paths of each model that was pulled here."""
    empty_folders: Sequence[str] = ()
    executables: Sequence[str] = ()
    folder: str = ""


class Folder:
    def __init__(
        self, path: Path, version: Version, only: Sequence[str] | None, known: Mapping[Path, str]
    ) -> None:
        """`known` has the SHA-256 of files that have not changed since they were last hashed."""
        self._shown, self.root, self._version = path, path.resolve(), version
        self._whole = only is None
        paths = _choose(version, only)
        self._check_paths(paths)
        self._files = [file for file in version.files if file.path in paths]
        self._empty = [name for name in version.empty_folders if name in paths]
        key = hashlib.sha256(bytes(self.root)).hexdigest()[:32]
        self._record_file = credentials.state_folder() / f"pulled-{key}.json"
        self._record = _load(self._record_file)
        self.stamps: dict[Path, Stamp] = {}
        """Of each file, from when it was hashed or written."""
        # A file that should be right already is read all the same, so that a pull mends rot.
        wanted = {self.root / file.path: file.sha256 for file in self._files}
        self._sha256s = {p: sha256 for p, sha256 in known.items() if sha256 != wanted.get(p)}
        self.lacking = [f for f in self._files if not self._holds(f.path, f.size, f.sha256)]
        self._obstacles = self._find_obstacles()

    def _check_paths(self, paths: Iterable[str]) -> None:
        """The server's names are checked like anyone's, and no link may lead out of the folder."""
        names = PathSet()
        for name in map(names.add, paths):
            if not (self.root / name).parent.resolve().is_relative_to(self.root):
                raise InvalidRequest(
                    f"{name} would be written outside {self._shown}, through a link"
                )
            if fold_path(name).partition("/")[0] == UNFINISHED or (
                sys.platform == "win32" and _NOT_ON_WINDOWS.search(name)
            ):
                raise InvalidRequest(f"a file cannot be named {name!r} here")

    def _holds(self, name: str, size: int, sha256: str) -> bool:
        path = self.root / name
        return path.is_file() and path.stat().st_size == size and self._sha256(path) == sha256

    def _sha256(self, path: Path) -> str:
        if path not in self._sha256s:
            hasher, self.stamps[path] = hashlib.sha256(), Stamp.of(path)
            with path.open("rb") as stream:
                while block := stream.read(1 << 18):
                    hasher.update(block)
            self._sha256s[path] = hasher.hexdigest()
        return self._sha256s[path]

    def _was_pulled(self, name: str) -> bool:
        return name in self._record.written and self._holds(name, *self._record.written[name])

    def _find_obstacles(self) -> dict[str, tuple[int, int]]:
        """The files that are lost when the lacking ones are written, with their size and time."""
        found = set()
        for file in self.lacking:
            target = self.root / file.path
            if target.is_dir() and not target.is_symlink():
                inside = [p for p in target.rglob("*") if p.is_symlink() or not p.is_dir()]
                if not all(self._was_pulled(self._name(path)) for path in inside):
                    raise InvalidRequest(f"{target} is a folder, where the version has a file")
                found.update(inside)
            elif os.path.lexists(target):
                found.add(target)
        found.update(p for p in self._parents() if os.path.lexists(p) and not p.is_dir())
        return {self._name(p): (p.lstat().st_size, p.lstat().st_mtime_ns) for p in sorted(found)}

    def _parents(self) -> set[Path]:
        """Every folder that the lacking files and the empty folders need."""
        names = [*(file.path for file in self.lacking), *(f"{name}/_" for name in self._empty)]
        return {self.root / parent for name in names for parent in Path(name).parents}

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def require_replaceable(self, versions: Iterable[Version]) -> None:
        """`versions` are those of the model. They are read only as far as is needed."""
        own = {
            name: self._sha256(self.root / name) if (self.root / name).is_file() else None
            for name in self._obstacles
            if not self._was_pulled(name)
        }
        unknown = set(own.values())
        for version in versions if unknown else ():
            if not (unknown := unknown - {file.sha256 for file in version.files}):
                break
        if names := [name for name, sha256 in own.items() if sha256 in unknown]:
            raise Conflict(
                f"the pull would replace {sample(names)} in {self._shown}, "
                f"which no pull wrote and no version of {self._version.model} holds",
                own_files=names,
            )

    def require_unchanged(self) -> None:
        """A long download leaves time to save a file where the version's belongs."""
        if names := [n for n, _ in self._find_obstacles().items() - self._obstacles.items()]:
            raise Conflict(
                f"{sample(sorted(names))} in {self._shown} changed during the pull",
                own_files=sorted(names),
            )

    def earlier_files(self) -> Files:
        """What probably shares chunks with the version: an earlier one, under any names."""
        names = [
            *(file.path for file in self._files),
            *self._record.used.get(self._version.model, ()),
        ]
        found = {name: self.root / name for name in names}
        beside = {
            self._name(path): path
            for parent in {path.parent for path in found.values()}
            if parent.is_dir()
            for path in parent.iterdir()
            if names_weights(path.name) and path.is_file() and self._name(path) not in found
        }
        # More than that is a collection of other models, and reading it would save nothing.
        if sum(path.stat().st_size for path in beside.values()) <= 2 * self._version.size:
            found |= beside
        return {n: path for n, path in found.items() if path.is_file() and os.access(path, os.R_OK)}

    @property
    def files(self) -> Files:
        return {file.path: self.root / file.path for file in self._files}

    def install(self, parts: Files) -> list[str]:
        """Give the finished files their names. Says what was removed, and which weights remain."""
        parents = self._parents()
        for name in self._obstacles.keys() - parts.keys():
            (self.root / name).unlink(missing_ok=True)
        for parent in parents:
            parent.mkdir(parents=True, exist_ok=True)
        for name, part in parts.items():
            _mark_executable(part, name in self._version.executables)
            _move(part, self.root / name)
            self.stamps[self.root / name] = Stamp.of(self.root / name)
        for parent in parents:
            flush_folder(parent)
        replaced = {self.root / name for name in parts}
        self._sha256s = {p: s for p, s in self._sha256s.items() if p not in replaced}
        names, executables = (
            {file.path for file in self._files},
            set(self._version.executables),
        )
        for name in (names - parts.keys()) & (executables | set(self._record.executables)):
            if not (self.root / name).is_symlink():  # What it leads to may be anyone's.
                _mark_executable(self.root / name, name in executables)
        notes = []
        if self._whole:
            self._record.used[self._version.model] = [*names, *self._empty]
            notes = [*self._remove_stale(), *self._other_weights(names)]
        self._save(self.lacking, (set(self._record.executables) - names) | (executables & names))
        return notes

    def _remove_stale(self) -> Iterable[str]:
        """A loader might prefer the files of an earlier version to those just pulled."""
        # By inode, since a file can be reached by a link, or in another letter case.
        needed = (self.root / name for names in self._record.used.values() for name in names)
        present = {path.stat().st_ino for path in needed if path.exists()}

        def is_stale(path: Path) -> bool:
            return path != self.root and path.exists() and path.stat().st_ino not in present

        emptied = [self.root / name for name in self._record.empty_folders]
        for name in self._record.written:
            if is_stale(path := self.root / name) and self._was_pulled(name):
                path.unlink()
                emptied.append(path.parent)
                yield f"Removed {self._shown / name}, which an earlier pull wrote"
        for folder in emptied:
            with suppress(OSError):  # It is not empty.
                while is_stale(folder):
                    folder.rmdir()
                    folder = folder.parent

    def _other_weights(self, names: set[str]) -> list[str]:
        return [
            f"Warning: {self._shown / path.name} is not part of this version"
            for path in sorted(self.root.iterdir())
            if names_weights(path.name) and path.name not in names and path.is_file()
        ]

    def _save(self, new: list[FileInfo], executables: set[str]) -> None:
        old = self._record
        record = _Record(
            {name: facts for name, facts in old.written.items() if (self.root / name).is_file()}
            | {file.path: (file.size, file.sha256) for file in new},
            old.used,
            [name for name in {*old.empty_folders, *self._empty} if (self.root / name).is_dir()],
            sorted(executables),
            str(self.root),
        )
        with suppress(OSError):  # A container may have no home folder.
            if not old.folder:  # Pulls into temporary folders would leave records without end.
                for other in self._record_file.parent.glob("pulled-*.json"):
                    if (folder := _load(other).folder) and not Path(folder).exists():
                        other.unlink(missing_ok=True)
            write_privately(self._record_file, json.dumps(record))


def _load(path: Path) -> _Record:
    try:
        return _Record(*json.loads(path.read_text()))
    except (OSError, ValueError, TypeError):
        return _Record({}, {})


def _choose(version: Version, only: Sequence[str] | None) -> dict[str, None]:
    """The paths of the files and empty folders that are wanted, in order."""
    paths = [*(file.path for file in version.files), *version.empty_folders]
    if only is None:
        return dict.fromkeys(paths)
    chosen = []
    for wanted in (parse_path(text.rstrip("/")) for text in only):
        if not (found := [path for path in paths if f"{path}/".startswith(f"{wanted}/")]):
            raise NotFound(f"{version.model}@{version.number} has no {wanted!r}", missing="file")
        chosen += found
    return dict.fromkeys(chosen)


def _mark_executable(path: Path, wanted: bool) -> None:
    """Whoever may read a program may run it."""
    mode = path.stat().st_mode & 0o7777
    if (changed := mode | (mode & 0o444) >> 2 if wanted else mode & ~0o111) != mode:
        with suppress(PermissionError):  # Some file systems have one mode for all files.
            path.chmod(changed)


def _move(part: Path, target: Path) -> None:
    if target.is_dir() and not target.is_symlink():  # Only empty folders are left in it.
        for folder, _, _ in os.walk(target, topdown=False):
            Path(folder).rmdir()
    try:
        part.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with open_atomically(target, mode=part.stat().st_mode) as file, part.open("rb") as source:
            shutil.copyfileobj(source, file)  # Another disk is mounted inside the folder.
