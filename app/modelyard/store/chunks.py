"""Chunk objects. Only this module knows what one holds, and it gives out only verified bytes."""

from typing import Literal

from blake3 import blake3

from modelyard.domain.chunks import ChunkName
from modelyard.errors import DamagedData
from modelyard.store import keys
from modelyard.store.blobs import BlobStore
from modelyard.store.blobs.base import Parts

Fault = Literal["missing", "damaged"]


def put(store: BlobStore, namespace: str, name: str, parts: Parts, *, cache: bool = True) -> None:
    """The caller has verified that the parts have the digest in the name."""
    store.put(keys.chunk_key(namespace, name), parts, cache=cache)


def get(store: BlobStore, namespace: str, name: str) -> bytes:
    data = store.get(keys.chunk_key(namespace, name))
    if data is None or not matches(name, data):
        fault: Fault = "missing" if data is None else "damaged"
        raise DamagedData(
            f"a stored chunk is {fault}; pushing the same files again repairs it", fault=fault
        )
    return data


def matches(name: str, data: bytes) -> bool:
    return blake3(data).hexdigest() == ChunkName.parse(name).digest


def verify(store: BlobStore, namespace: str, name: str) -> Fault | None:
    """Read every byte of a chunk, and say what is wrong with it."""
    try:
        get(store, namespace, name)
    except DamagedData as damage:
        fault: Fault = damage.facts["fault"]
        return fault
    return None
