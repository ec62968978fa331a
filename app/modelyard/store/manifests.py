"""A version in the store: its manifest, and a mark for each change of its state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from itertools import groupby
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field, TypeAdapter

from modelyard.domain.chunks import Extent, reach
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions
from modelyard.domain.versions import Version
from modelyard.errors import DamagedData
from modelyard.store import keys
from modelyard.store.blobs import BlobStore
from modelyard.store.records import Record

VOID = b'{"format":1,"void":true}'
"""Keeps a manifest's key taken where a push died or a version was purged."""


class Options(BaseModel):
    """What the push said."""

    label: str | None = None
    alias: str | None = None
    description: str = ""
    tags: dict[str, str] = {}
    metrics: dict[str, float] = {}
    input_shapes: list[list[int | None]] = []
    format: str | None = None
    primary: str | None = None
    source: dict[str, str | None] | None = None
    parents: list[str] = []
    derivation: dict[str, Any] | None = None


class File(BaseModel):
    path: str
    size: int
    sha256: str
    extents: list[Extent]


class Choice(BaseModel):
    """Which models among the files the catalog describes, so that later readers choose alike."""

    format: str
    models: list[str]
    """The main file of each."""


class Manifest(Record):
    id: str
    model: str
    number: int
    created_at: datetime
    created_by: str
    options: Options
    parents: list[str]
    files: list[File]
    chosen: Choice | None = None
    origin: str | None = None
    empty_folders: list[str] = Field([])
    executables: list[str] = Field([])

    @classmethod
    def of(
        cls,
        version: Version,
        options: PushOptions,
        chosen: list[str],
        parents: list[str],
        extents: Mapping[str, list[Extent]],
    ) -> Self:
        copied = ("id", "model", "number", "created_at", "created_by", *_BESIDE_OPTIONS)
        return cls(
            **{name: getattr(version, name) for name in copied},
            options=Options.model_validate(asdict(options)),
            parents=parents,
            files=[
                File(path=f.path, size=f.size, sha256=f.sha256, extents=extents[f.path])
                for f in version.files
            ],
            chosen=Choice(format=version.format, models=chosen),
        )

    @property
    def push_options(self) -> PushOptions:
        said = self.options.model_dump() | self.model_dump(include=_BESIDE_OPTIONS)
        return _PUSH_OPTIONS.validate_python(said)

    @property
    def chunks(self) -> dict[str, int]:
        """The size of each chunk, by its name."""
        return reach(extent for file in self.files for extent in file.extents)


_BESIDE_OPTIONS = {"origin", "empty_folders", "executables"}
_PUSH_OPTIONS = TypeAdapter(PushOptions)


class _Void(Record):
    void: Literal[True]


class Mark(Record):
    id: str
    state: Literal["live", "trashed", "purged"]
    trashed_at: datetime | None
    label: str | None
    created_at: datetime
    trashed_by: str | None = None


class Listed(NamedTuple):
    model: ModelName
    number: int
    mark: int
    """The number of its last mark; 0 if it has none."""
    void: bool
    """Whether the manifest has the size of a void one."""


def list_all(store: BlobStore, namespace: str | None = None) -> Iterator[Listed]:
    """Every version that has a manifest or a mark, a model at a time, in the order of numbers."""
    entries = store.list(keys.VERSIONS + (f"{namespace}/" if namespace else ""))
    parsed = ((at, entry) for entry in entries if (at := keys.parse_version_key(entry.key)))
    for model, own in groupby(parsed, lambda each: each[0].model):
        marks, void = defaultdict[int, int](int), set[int]()
        for at, entry in own:
            marks[at.number] = max(marks[at.number], at.mark)
            if not at.mark and entry.size == len(VOID):
                void.add(at.number)
        yield from (Listed(model, n, marks[n], n in void) for n in sorted(marks))


def any_exist(store: BlobStore) -> bool:
    return any(keys.parse_version_key(entry.key) for entry in store.list(keys.VERSIONS))


def parse(model: ModelName, number: int, data: bytes | None) -> Manifest | None:
    """None where it is void."""
    key = keys.version_key(model, number)
    try:
        manifest = Manifest.parse(key, data)
    except DamagedData:
        _Void.parse(key, data)
        return None
    if (manifest.model, manifest.number) != (str(model), number):
        raise DamagedData(f"{key} in the store is damaged", fault="damaged")
    return manifest


def read(store: BlobStore, model: ModelName, number: int) -> Manifest | None:
    return parse(model, number, store.get(keys.version_key(model, number)))


def create(store: BlobStore, model: ModelName, number: int, data: bytes) -> bool:
    """Write a dumped manifest, or VOID, if the key is free."""
    return store.create(keys.version_key(model, number), data)


def replace(store: BlobStore, manifest: Manifest) -> None:
    """Only for one that is lost or damaged."""
    key = keys.version_key(ModelName.parse(manifest.model), manifest.number)
    store.put(key, [manifest.dump()])


def read_mark(store: BlobStore, model: ModelName, number: int, mark: int) -> Mark:
    key = keys.version_key(model, number, mark)
    return Mark.parse(key, store.get(key))


def add_mark(store: BlobStore, model: ModelName, number: int, count: int, mark: Mark) -> bool:
    """False if the store has another mark in its place, or another version under its number."""
    if mark.state == "purged":
        with suppress(DamagedData):  # A version can be purged because it is damaged.
            if (manifest := read(store, model, number)) and manifest.id != mark.id:
                return False
    if not store.create(keys.version_key(model, number, count), mark.dump()):
        found = read_mark(store, model, number, count)
        if (found.id, found.state) != (mark.id, mark.state):
            return False
    if mark.state == "purged":
        store.put(keys.version_key(model, number), [VOID])
    return True
