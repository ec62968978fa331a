"""Files on this machine as chunks: where they are cut, and reading and writing one chunk."""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from modelyard.client.files import Files
from modelyard.disk import holding_off_writers
from modelyard.domain.chunks import Extent, cut
from modelyard.domain.sessions import Layout
from modelyard.errors import InvalidModel
from modelyard.packing.blocks import Block
from modelyard.packing.header import Data

IN_MEMORY_BYTES = 64 << 20
"""Up to here, reading the files whole is quicker than starting a process."""
LEASED_BYTES = 1 << 30
"""Up to here, the readers are done long before Linux lets a waiting writer in."""
_MOST_LEASES = 16

# With this process's search path, and so without the working folder, which may be a model's.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from modelyard.formats.layout_process import main; main()"
)


class Place(NamedTuple):
    """Where a run of a chunk lies in a file."""

    offset: int
    length: int
    file: Path
    position: int


class Survey(NamedTuple):
    """What the installed readers found in some files."""

    layout: Layout
    blocks: dict[str, Block]
    base_models: list[str]
    objection: InvalidModel | None


def lay_out(files: Files, format: str | None = None, primary: str | None = None) -> Survey:
    sizes = {name: path.stat().st_size for name, path in files.items()}
    try:
        found = _run_readers(files, sizes, format, primary)
    except Exception as error:  # Any cut is right, if less thrifty.
        cause = str(error) if isinstance(error, ImportError) else "its readers have failed"
        return Survey(_lay_out_unread(files, sizes), {}, [], InvalidModel(cause))
    extents = {name: [Extent(*run) for run in runs] for name, runs in found["files"].items()}
    return Survey(
        Layout(found["chunks"], extents),
        parse_blocks(found["blocks"]),
        found["base_models"],
        found["objection"] and InvalidModel(**found["objection"]),
    )


def _run_readers(
    files: Files, sizes: Mapping[str, int], format: str | None, primary: str | None
) -> dict[str, Any]:
    """In this process if no file can be cut short under them, and otherwise in another."""
    paths, unguarded = {name: str(path) for name, path in files.items()}, sum(sizes.values())
    largest = sorted(files, key=sizes.__getitem__, reverse=True)[:_MOST_LEASES]
    with ExitStack() as leases:
        mapped = set()
        for name in largest if unguarded <= LEASED_BYTES else ():
            if leases.enter_context(holding_off_writers(files[name])):
                mapped.add(name)
                unguarded -= sizes[name]
        if unguarded <= IN_MEMORY_BYTES:
            from modelyard.formats import layout_process

            return layout_process.lay_out(paths, format, primary, mapped)
    command = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
    request = json.dumps([paths, format, primary]).encode()
    done = subprocess.run(command, input=request, capture_output=True, check=True)
    return dict(json.loads(done.stdout))


def parse_blocks(found: Mapping[str, dict[str, Any]]) -> dict[str, Block]:
    return {key: replace(Block(**each), shape=tuple(each["shape"])) for key, each in found.items()}


def _lay_out_unread(files: Files, sizes: Mapping[str, int]) -> Layout:
    pieces, digests, chunks = cut(sizes, []), [], {}
    for spans in pieces.chunks:
        data = b"".join(_read_run(files[span.file], span.start, span.size) for span in spans)
        digests.append(digest_of(data))
        chunks[digests[-1]] = len(data)
    extents = {
        name: [Extent(digests[index], offset, length) for index, offset, length in runs]
        for name, runs in pieces.layouts.items()
    }
    return Layout(chunks, extents)


def digest_of(data: bytes) -> str:
    return blake3(data).hexdigest()


def locate(layout: Layout, files: Files) -> dict[str, list[Place]]:
    """The places of each chunk in these files of the layout."""
    places = defaultdict(list)
    for name, path in files.items():
        position = 0
        for digest, offset, length in layout.files[name]:
            places[digest].append(Place(offset, length, path, position))
            position += length
    return dict(places)


def read(places: list[Place]) -> bytes:
    once = {place.offset: place for place in sorted(places)}.values()
    return b"".join([_read_run(place.file, place.position, place.length) for place in once])


def _read_run(path: Path, position: int, length: int) -> bytes:
    with path.open("rb") as stream:
        stream.seek(position)
        return stream.read(length)


def write(data: Data, places: list[Place]) -> None:
    for path, own in groupby(places, lambda place: place.file):
        with path.open("r+b") as stream:
            for place in own:
                stream.seek(place.position)
                stream.write(memoryview(data)[place.offset : place.offset + place.length])
