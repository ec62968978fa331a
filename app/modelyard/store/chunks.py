"""Chunk objects. Only this module knows what one holds, and it gives out only verified bytes."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from blake3 import blake3

from modelyard.domain.chunks import ChunkName
from modelyard.errors import DamagedData
from modelyard.store import keys
from modelyard.store.blobs import TEMPORARY, BlobStore
from modelyard.store.blobs.base import Parts

Fault = Literal["missing", "damaged"]


class Stored(NamedTuple):
    namespace: str
    name: str
    size: int


def put(store: BlobStore, namespace: str, name: str, parts: Parts, *, cache: bool = True) -> None:
    """The caller has verified that the parts have the digest in the name."""
    store.put(keys.chunk_key(namespace, name), parts, cache=cache)


def get(store: BlobStore, namespace: str, name: str) -> bytes:
    data = store.get(keys.chunk_key(namespace, name))
    if data is None or not _matches(name, data):
        fault: Fault = "missing" if data is None else "damaged"
        raise DamagedData(
            f"a stored chunk is {fault}; pushing the same files again repairs it", fault=fault
        )
    return data


def _matches(name: str, data: bytes) -> bool:
    return blake3(data).hexdigest() == ChunkName.parse(name).digest


def verify(store: BlobStore, namespace: str, name: str) -> Fault | None:
    """Read every byte of a chunk, and say what is wrong with it."""
    try:
        get(store, namespace, name)
    except DamagedData as damage:
        fault: Fault = damage.facts["fault"]
        return fault
    return None


def verify_size(store: BlobStore, namespace: str, name: str, size: int) -> Fault | None:
    found = store.size(keys.chunk_key(namespace, name))
    return "missing" if found is None else None if found == size else "damaged"


def list_all(store: BlobStore, written_before: datetime | None = None) -> Iterator[Stored]:
    for entry in store.list(keys.CHUNKS):
        parsed = keys.parse_chunk_key(entry.key)
        if parsed and (written_before is None or entry.modified < written_before):
            yield Stored(*parsed, entry.size)


def delete(store: BlobStore, chunk: Stored) -> None:
    store.delete(keys.chunk_key(chunk.namespace, chunk.name))


def delete_unfinished(store: BlobStore, before: datetime, *, dry_run: bool) -> list[int]:
    """Remove what writes that crashed have left, and give the sizes."""
    found = [entry for entry in store.list(TEMPORARY) if entry.modified < before]
    for entry in () if dry_run else found:
        store.delete(entry.key)
    return [entry.size for entry in found]


def describe(namespace: str, name: str) -> str:
    """Where an operator finds a chunk."""
    return keys.chunk_key(namespace, name)
