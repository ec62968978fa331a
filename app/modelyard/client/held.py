"""The chunks that this machine holds, in the files of earlier pushes and pulls.

They need not be fetched, and a chunk that resembles one can move as the difference from it. Only
where they are is recorded: no copy is kept, and each is verified when it is read.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

from modelyard.client import credentials, layouts
from modelyard.client.files import Files
from modelyard.disk import write_privately
from modelyard.domain.chunks import Extent
from modelyard.domain.sessions import Layout
from modelyard.domain.versions import Version
from modelyard.packing.blocks import Block, Counterparts

WORTHWHILE_BYTES = 1 << 20
"""A smaller version moves sooner than this record is read and the codec is loaded."""

_KEPT, _READ, _BASES = 64, 12, 2


class Stamp(NamedTuple):
    """While this stays the same, so do a file's bytes."""

    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(eq=False)
class _Source:
    """The files of one version."""

    model: str
    files: Files
    layout: Layout
    blocks: dict[str, Block]

    @cached_property
    def places(self) -> dict[str, list[layouts.Place]]:
        return layouts.locate(self.layout, self.files)

    @cached_property
    def counterparts(self) -> Counterparts:
        return Counterparts({d: block for d, block in self.blocks.items() if d in self.places})


class Held:
    def __init__(self, url: str, model: str) -> None:
        """Of one namespace on one server, since a difference's base must be in it."""
        self._model = model
        self._prefix = f"held-{_key(url, model.partition('/')[0])}-"
        self._sources: list[_Source] = []
        self.sha256s: dict[Path, str] = {}
        """Of the recorded files that have not changed, by their real paths."""

    def load(self, relatives: Sequence[str] = ()) -> "Held":
        """Prefers the same model, then the `relatives` by their names, then the most recent."""
        for record in _newest_first(self._prefix)[:_READ]:
            with suppress(OSError, ValueError, TypeError, KeyError):  # It is only a shortcut.
                if not self._read(json.loads(record.read_bytes())):
                    record.unlink()
        names = [_bare_name(each) for each in (self._model, *relatives)]
        ranks = {name: rank for rank, name in reversed(list(enumerate(names)))}
        self._sources.sort(key=lambda source: ranks.get(_bare_name(source.model), len(names)))
        return self

    def _read(self, record: dict[str, Any]) -> bool:
        files = {}
        for name, (path, stamp, sha256) in record["files"].items():
            if Path(path).is_file() and Stamp.of(Path(path)) == tuple(stamp):
                files[name], self.sha256s[Path(path)] = Path(path), sha256
        if files:
            runs = {name: [Extent(*run) for run in record["extents"][name]] for name in files}
            blocks = layouts.parse_blocks(record["blocks"])
            self._sources.append(_Source(record["model"], files, Layout({}, runs), blocks))
        return bool(files)

    def add(self, files: Files) -> None:
        """Files of unknown origin, which are read now."""
        if unknown := {n: path for n, path in files.items() if path.resolve() not in self.sha256s}:
            found = layouts.lay_out(unknown)
            self._sources.insert(0, _Source(self._model, unknown, found.layout, found.blocks))

    def save(
        self,
        version: Version,
        files: Files,
        layout: Layout,
        blocks: dict[str, Block],
        stamps: Mapping[Path, Stamp],
    ) -> None:
        """`stamps` are from when the files held this version."""
        sha256s = {file.path: file.sha256 for file in version.files}
        paths = {name: path.resolve() for name, path in files.items() if name in sha256s}
        record = {
            "model": version.model,
            "files": {n: (str(path), stamps[files[n]], sha256s[n]) for n, path in paths.items()},
            "extents": layout.files,
            "blocks": blocks,
        }
        name = f"{self._prefix}{_key(*sorted(map(str, paths.values())))}.json"
        with suppress(OSError, ValueError):  # A container may have no home folder.
            write_privately(credentials.state_folder() / name, to_json(record).decode())
            for old in _newest_first("held-")[_KEPT:]:
                old.unlink(missing_ok=True)

    def __contains__(self, digest: object) -> bool:
        return any(digest in source.places for source in self._sources)

    def read(self, digest: str) -> bytes | None:
        for source in self._sources:
            with suppress(OSError):
                places = source.places.get(digest)
                if places and layouts.digest_of(data := layouts.read(places)) == digest:
                    return data
        return None

    def counterparts(self, digest: str, block: Block | None) -> list[str]:
        """Other chunks that hold the same part of the same tensor, the likeliest first."""
        found = (source.counterparts.find(block) for source in self._sources if block)
        return [each for each in dict.fromkeys(found) if each and each != digest][:_BASES]

    def forget(self, digest: str) -> None:
        """The server lacks this chunk, and so probably the rest of its version."""
        self._sources = [source for source in self._sources if digest not in source.places]


def _key(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:16]


def _bare_name(model: str) -> str:
    return model.partition("@")[0].rpartition("/")[2].lower()


def _newest_first(prefix: str) -> list[Path]:
    with suppress(OSError):  # Another command may be removing one.
        records = credentials.state_folder().glob(f"{prefix}*.json")
        return sorted(records, key=lambda path: -path.stat().st_mtime_ns)
    return []
