"""Which files a push takes from the paths that it is given."""

import os
import stat
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from modelyard.domain.paths import PathSet, is_skipped, parse_path
from modelyard.errors import InvalidModel, InvalidRequest, sample

T = TypeVar("T")

Location = str | os.PathLike[str]
Notify = Callable[[str], object]
Files = dict[str, Path]
"""Where each file is on this machine, by its path in the version."""


class _Pattern:
    """As a line of a .gitignore file, but in any letter case."""

    def __init__(self, text: str) -> None:
        from pathspec import GitIgnoreSpec

        self.text = text
        line = _fold(text.strip().replace("\\", "/"))
        line = line[1:] if line.startswith("./") else line
        self._segments = line.split("/")
        try:
            self._spec = GitIgnoreSpec.from_lines([f"\\{line}" if line[:1] in "#!" else line])
        except ValueError:
            raise InvalidRequest(f"{text!r} is not a pattern such as '*.pt' or 'logs/'") from None

    def matches(self, path: str) -> bool:
        """The path of a folder ends with a slash."""
        return self._spec.match_file(_fold(path))

    def reveals(self, path: str) -> bool:
        """As in a shell, `*` alone finds nothing hidden: the pattern has to spell it out."""
        spelt = [segment for segment in self._segments if is_skipped(segment)]
        hidden = filter(is_skipped, _fold(path).split("/"))
        return all(any(fnmatchcase(name, each) for each in spelt) for name in hidden)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()


def _patterns(texts: Sequence[str]) -> list[_Pattern]:
    return [_Pattern(text) for text in ([texts] if isinstance(texts, str) else texts) if text]


class Selection:
    """A file goes by its name, and the contents of a folder by their paths in it."""

    def __init__(
        self,
        paths: Iterable[Location],
        notify: Notify,
        *,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        everything: bool = False,
    ) -> None:
        self.files: Files = {}
        self._notify, self._everything = notify, everything
        self._include, self._exclude = _patterns(include), _patterns(exclude)
        self._names, self._folders, self._skipped = PathSet(), set[str](), list[str]()
        self._needed, self._idle = set[_Pattern](), set[_Pattern]()
        given = list(map(Path, paths))
        self._homes = {home for path in given if path.is_dir() for home in _homes(path.resolve())}
        for path in given:
            if path.is_dir():
                self._walk(path, "", set())
            else:
                self._add(path.name, path)
        if self._skipped:
            notify(f"Skipped {sample(self._skipped, 10)}")
        # Elsewhere `include` means "only these", and whoever expects that would push too much.
        if not self._exclude and (idle := [each.text for each in self._idle - self._needed]):
            raise InvalidRequest(
                f"the files that match {min(idle)!r} are included anyway; "
                "to push only those, exclude '*' as well"
            )
        if not self.files:
            raise InvalidRequest("there are no files to push")

    @property
    def empty_folders(self) -> list[str]:
        paths = (*self.files, *self._folders)
        filled = {path[:end] for path in paths for end, char in enumerate(path) if char == "/"}
        return sorted(self._folders - filled)

    @property
    def executables(self) -> list[str]:
        if sys.platform == "win32":  # It has no such bit, and Python guesses one from the name.
            return []
        return [name for name, path in self.files.items() if path.stat().st_mode & stat.S_IXUSR]

    def _add(self, name: str, path: Path) -> None:
        if not path.is_file():
            raise InvalidRequest(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
        self.files[self._names.add(name)] = path

    def _walk(self, folder: Path, prefix: str, above: set[Path], linked: bool = False) -> None:
        if (real := folder.resolve()) in above:
            raise InvalidRequest(f"{folder} is a link to a folder that it is in")
        for entry in sorted(folder.iterdir()):
            is_folder = entry.is_dir()
            name = prefix + entry.name + ("/" if is_folder else "")
            revealing = [each for each in self._include if each.reveals(name)]
            asking = {each for each in revealing if each.matches(name)}
            hidden = not self._everything and any(map(is_skipped, name.split("/")))
            excluded = any(each.matches(name) for each in self._exclude)
            taken = bool(asking) or not (hidden or excluded)
            leaves = entry.is_symlink() and not self._may_follow(entry)
            if leaves and taken:
                self._follow(entry, bool(asking))
            (self._needed if hidden or leaves or linked else self._idle).update(asking)
            if is_folder and (taken or (revealing and not leaves)):
                if taken:
                    self._folders.add(name[:-1])
                self._walk(entry, name, above | {real}, linked or leaves)
            elif taken:
                self._add(name, entry)
            elif not excluded:
                self._skipped.append(str(entry))

    def _may_follow(self, link: Path) -> bool:
        return self._everything or _is_in_plain_sight(Path(os.path.realpath(link)), self._homes)

    def _follow(self, link: Path, asked: bool) -> None:
        target = os.path.realpath(link)
        if not asked:
            raise InvalidRequest(
                f"{link} is a link to {target}, which is hidden or outside the folder; "
                "include or exclude it by name",
                link=str(link),
            )
        self._notify(f"Followed the link {link} to {target}")

    def completing(self, attempt: Callable[[], T]) -> T:
        """Try the files; where a part of their model is missing, look for it beside them."""
        while True:
            try:
                return attempt()
            except InvalidModel as error:
                if not (found := self.missing_parts(error)):
                    raise
            for name, path in found.items():
                self._add(name, path)
            self._notify(f"Added {sample([*map(str, found.values())], 10)}, which the model needs")

    def missing_parts(self, error: InvalidModel) -> Files:
        files = self.files
        roots = {location.parents[name.count("/")]: None for name, location in files.items()}
        homes = {home for root in roots for home in _homes(root.resolve())}

        def may_add(name: str, path: Path) -> bool:
            """A model from elsewhere could name a secret as its data, or bring a link to one."""
            return (
                name not in files
                and path.is_file()
                and not any(part.startswith(".") for part in name.split("/"))
                and _is_in_plain_sight(path.resolve(), homes)
                and not any(each.matches(name) for each in self._exclude)
            )

        wanted = map(parse_path, error.facts.get("missing_files", ()))
        candidates = ((name, root / name) for name in wanted for root in reversed(roots))
        if found := {name: path for name, path in candidates if may_add(name, path)}:
            return found
        if (half := error.facts.get("half")) in files:
            prefix = "".join(half.rpartition("/")[:2])
            for sibling in sorted(files[half].parent.iterdir()):
                name = prefix + sibling.name
                if may_add(name, sibling) and _make_a_model({half: files[half], name: sibling}):
                    return {name: sibling}
        return {}


def _homes(folder: Path) -> list[Path]:
    """Where a link may lead. A Hugging Face cache keeps a snapshot's files in other folders."""
    for snapshots in folder.parents:
        if snapshots.name == "snapshots" and "--" in snapshots.parent.name:
            return [folder, snapshots.parent / "blobs", snapshots.parent.parent / "blobs"]
    return [folder]


def _is_in_plain_sight(path: Path, homes: set[Path]) -> bool:
    inside = (path.relative_to(home).parts for home in homes.intersection((path, *path.parents)))
    return any(not any(map(is_skipped, parts)) for parts in inside)


def _make_a_model(halves: Files) -> bool:
    with suppress(InvalidModel, OSError, ImportError):
        from modelyard.formats import File, inspect, registry

        one, other = (File.open(path, name) for name, path in halves.items())
        reader = registry.recognise(one)
        return bool(reader and reader is registry.recognise(other) and inspect([one, other]))
    return False
