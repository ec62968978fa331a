"""Groups safetensors files into models: single files, and sharded sets with their index."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import partial

from modelyard.errors import InvalidModel, sample
from modelyard.formats import foreign
from modelyard.formats.base import MAX_STRUCTURE_BYTES, File, Format, Found, blaming
from modelyard.formats.safetensors import layout
from modelyard.formats.safetensors.describe import describe
from modelyard.formats.safetensors.layout import Header

_INDEX = re.compile(
    rb'\s*\{.*"weight_map"\s*:\s*\{\s*"[^"]*"\s*:\s*"[^"]*\.safetensors"', re.DOTALL
)
_SHARD = re.compile(r"(.*-)([0-9]{1,6})(-of-([0-9]{1,6})\b.*)")


class Safetensors(Format):
    name = "safetensors"
    title = "safetensors"
    has_graph = False

    def recognises(self, file: File) -> bool:
        return layout.has_header(file) or bool(_INDEX.match(file.head(1 << 14)))

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        headers: dict[str, Header] = {}
        for file in filter(layout.has_header, own):
            with foreign.reading(file):
                headers[file.path] = layout.read_header(file)
        groups = []
        for file in own:
            if file.path not in headers:
                with blaming(file.path):
                    groups.append([file.path, *_indexed_shards(file, headers)])
        grouped = {path for group in groups for path in group}
        for path in headers:
            if path not in grouped:
                with blaming(path):
                    groups.append(_numbered_shards(path, headers))
                grouped.update(groups[-1])
        return [
            Found(
                self.name,
                group,
                partial(describe, group, {p: headers[p] for p in group if p in headers}),
            )
            for group in groups
        ]


def _indexed_shards(index: File, headers: Mapping[str, Header]) -> list[str]:
    if len(index.data) > MAX_STRUCTURE_BYTES:
        raise InvalidModel(f"the index is over {MAX_STRUCTURE_BYTES >> 20} MiB")
    try:
        placed = dict(json.loads(bytes(index.data))["weight_map"])
        folder = posixpath.dirname(index.path)
        paths = {
            name: posixpath.normpath(posixpath.join(folder, at)) for name, at in placed.items()
        }
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InvalidModel(f"this is not a valid index of shards: {error}") from None
    shards = sorted(set(paths.values()))
    _require(shards, headers)
    for name, path in paths.items():
        if name not in headers[path].entries:
            raise InvalidModel(f"it places {name[:200]!r} in {path}, which has no such tensor")
    return shards


def _numbered_shards(path: str, headers: Mapping[str, Header]) -> list[str]:
    """The set that a name such as model-00001-of-00003.safetensors speaks of."""
    match = _SHARD.fullmatch(path)
    if match is None or "/" in match[3] or int(match[2]) > int(match[4]):
        return [path]
    count = int(match[4])

    def named(number: int) -> str:
        return f"{match[1]}{number:0{len(match[2])}}{match[3]}"

    # Most writers count from 1. A few count from 0, up to the total or to one less.
    first = 0 if named(0) in headers else 1
    last = count if first or named(count) in headers else count - 1
    shards = [named(number) for number in range(first, last + 1)]
    _require(shards, headers)
    return shards if path in shards else [path]


def _require(shards: list[str], headers: Mapping[str, Header]) -> None:
    if missing := [path[:200] for path in shards if path not in headers]:
        raise InvalidModel(f"the shard {sample(missing)} is missing", missing_files=missing[:1000])
    if not shards:
        raise InvalidModel("the index names no shard")
