"""Groups files of weights into models: single files, and sets of shards with their index."""

import posixpath
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

from modelyard.domain.extensions import names_weights
from modelyard.errors import InvalidModel, sample
from modelyard.formats.base import MAX_STRUCTURE_BYTES, File, blaming
from modelyard.formats.documents import parse_json

Contents = Mapping[str, Container[str]]
"""The names of the tensors in each file."""

_INDEX = re.compile(rb'\s*\{.*"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*"([^"]*)"', re.DOTALL)
_SHARD = re.compile(r"(.*-)([0-9]{1,6})(-of-([0-9]{1,6})\b.*)")
_MAX_SHARDS = 10_000


def is_index(file: File, *extensions: str) -> bool:
    """Whether it is an index of shards with one of these extensions."""
    match = _INDEX.match(file.head(1 << 14))
    return bool(match and match[1].decode(errors="replace").endswith(extensions))


def group(
    contents: Contents, indexes: Iterable[File] = (), files: Iterable[str] = ()
) -> list[list[str]]:
    """The files of each model, its index first. A missing shard is refused.

    An index that has none of its shards is left out if other weights lie beside it: it belongs to
    an earlier save, or to a copy that was not downloaded. `files` are all of the version.
    """
    weights = (*contents, *filter(names_weights, files))
    groups, folders = [], set(map(posixpath.dirname, weights))
    for index in indexes:
        with blaming(index.path):
            shards = _indexed(index, contents)
            stale = shards and contents.keys().isdisjoint(shards)
            if not (stale and posixpath.dirname(index.path) in folders):
                _require(shards, contents)
                groups.append([index.path, *shards])
    grouped = {path for each in groups for path in each}
    for path in contents:
        if path not in grouped:
            with blaming(path):
                groups.append(_numbered(path, contents))
            grouped.update(groups[-1])
    return groups


def _indexed(index: File, contents: Contents) -> list[str]:
    if len(index.data) > MAX_STRUCTURE_BYTES:
        raise InvalidModel(f"the index is over {MAX_STRUCTURE_BYTES >> 20} MiB")
    folder, paths, misplaced = posixpath.dirname(index.path), dict[str, str](), list[str]()

    def take(name: Any, shard: Any) -> None:
        if not (isinstance(name, str) and isinstance(shard, str)):
            raise InvalidModel("its weight_map must map names to files")
        if shard not in paths:
            if len(paths) == _MAX_SHARDS:
                raise InvalidModel(f"it names over {_MAX_SHARDS:,} shards")
            paths[shard] = posixpath.normpath(posixpath.join(folder, shard))
        path = paths[shard]
        if path in contents and name not in contents[path] and not misplaced:
            misplaced.append(f"it places {name[:200]!r} in {path}, which has no such tensor")

    with blaming("this is not a valid index of shards"):
        parse_json(index.data, {("weight_map",): take})
    if misplaced:
        raise InvalidModel(misplaced[0])
    return sorted(set(paths.values()))


def _numbered(path: str, contents: Contents) -> list[str]:
    """The set that a name such as model-00001-of-00003.safetensors speaks of."""
    match = _SHARD.fullmatch(path)
    if match is None or "/" in match[3] or int(match[2]) > int(match[4]):
        return [path]
    count = int(match[4])

    def named(number: int) -> str:
        return f"{match[1]}{number:0{len(match[2])}}{match[3]}"

    # Most writers count from 1. A few count from 0, up to the total or to one less.
    first = 0 if named(0) in contents else 1
    last = count if first or named(count) in contents else count - 1
    shards = [named(number) for number in range(first, last + 1)]
    _require(shards, contents)
    return shards if path in shards else [path]


def _require(shards: list[str], contents: Contents) -> None:
    if missing := [path[:200] for path in shards if path not in contents]:
        raise InvalidModel(f"the shard {sample(missing)} is missing", missing_files=missing[:1000])
    if not shards:
        raise InvalidModel("the index names no shard")
