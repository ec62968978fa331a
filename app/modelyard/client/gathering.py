"""Which files a push takes from the paths that it is given."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import TypeVar

from modelyard.domain.paths import LITTER, PathSet, parse_path
from modelyard.errors import InvalidModel, InvalidRequest, sample

T = TypeVar("T")

Location = str | os.PathLike[str]
Files = dict[str, Path]
"""Where each file is on this machine, by its path in the version."""


def gather(paths: Iterable[Location], notify: Callable[[str], object]) -> Files:
    """A file goes by its name, and the contents of a folder by their paths in it."""
    files, names, skipped = {}, PathSet(), list[str]()
    for path in map(Path, paths):
        for file in _walk(path, skipped, set()) if path.is_dir() else [path]:
            if not file.is_file():
                raise InvalidRequest(
                    f"{file} is not a file" if file.exists() else f"{file} does not exist"
                )
            files[names.add(file.name if file == path else file.relative_to(path).as_posix())] = (
                file
            )
    if skipped:
        notify(f"Skipped {sample(skipped, 10)}")
    if not files:
        raise InvalidRequest("there are no files to push")
    return files


def _walk(folder: Path, skipped: list[str], above: set[Path]) -> Iterator[Path]:
    """Follows links, which is how a Hugging Face cache holds its files."""
    if (real := folder.resolve()) in above:
        raise InvalidRequest(f"{folder} is a link to a folder that it is in")
    for entry in sorted(folder.iterdir()):
        if _is_litter(entry.name):
            skipped.append(str(entry))
        elif entry.is_dir():
            yield from _walk(entry, skipped, above | {real})
        else:
            yield entry


def _is_litter(name: str) -> bool:
    return any(fnmatch(name.lower(), pattern) for pattern in LITTER)


def _is_in_plain_sight(path: Path, folders: set[Path]) -> bool:
    """A model from elsewhere could name a secret as its data, or bring a link to one."""
    inside = (path.relative_to(each).parts for each in folders.intersection(path.parents))
    return any(not any(p.startswith(".") or _is_litter(p) for p in parts) for parts in inside)


def completing(files: Files, attempt: Callable[[Files], T], notify: Callable[[str], object]) -> T:
    """Try the files; where a part of their model is missing, look for it beside them."""
    while True:
        try:
            return attempt(files)
        except InvalidModel as error:
            found = _missing_part(files, error)
            if not found:
                raise
        notify(f"Added {sample(list(map(str, found.values())), 10)}, which the model needs")
        files = files | found


def _missing_part(files: Files, error: InvalidModel) -> Files:
    roots = {location.parents[name.count("/")]: None for name, location in files.items()}
    # Where a link may lead: a Hugging Face cache keeps the files themselves in one other folder.
    homes = {root.resolve() for root in roots} | {each.resolve().parent for each in files.values()}
    found = {}
    for wanted in map(parse_path, error.facts.get("missing_files", ())):
        candidate = next((root / wanted for root in roots if (root / wanted).is_file()), None)
        if candidate and wanted not in files and _is_in_plain_sight(candidate.resolve(), homes):
            found[wanted] = candidate
    if found:
        return found
    if (half := error.facts.get("half")) in files:
        from modelyard.formats import File, inspect, registry

        own, folder = File.open(files[half], half), half.rpartition("/")
        for sibling in sorted(files[half].parent.iterdir()):
            name = folder[0] + folder[1] + sibling.name
            with suppress(InvalidModel, OSError):
                if name not in files and sibling.is_file():
                    other = File.open(sibling, name)
                    if registry.recognise(other) is registry.recognise(own) and inspect(
                        [own, other]
                    ):
                        return {name: sibling}
    return {}
