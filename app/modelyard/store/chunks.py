"""Chunk objects. Only this module knows what one holds, and it gives out only verified bytes.

An object holds its chunk plain, or packed: alone, or as the difference from another chunk, its
base. One form can replace another at any time, since the plain bytes stay the same.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Literal, NamedTuple

from blake3 import blake3

from modelyard.domain.chunks import CHUNK_SIZE, ChunkName
from modelyard.errors import DamagedData
from modelyard.packing import codec, header
from modelyard.packing.header import Header
from modelyard.store import keys
from modelyard.store.blobs import TEMPORARY, BlobStore
from modelyard.store.blobs.base import Parts

Fault = Literal["missing", "damaged"]
Plain = bytes | memoryview

MAX_DEPTH = 3
"""How many bases a chunk that is written now may have below it."""
_LONGEST_CHAIN = 32  # Far above what is written, so that a reader ends even on a damaged store.


class Stored(NamedTuple):
    namespace: str
    name: str
    size: int
    """The object's."""


class Object(NamedTuple):
    """A chunk as it is stored."""

    name: str
    data: bytes
    packed: tuple[Header, memoryview] | None
    """None if it is plain, or damaged."""

    @property
    def base(self) -> str | None:
        return self.packed[0].base if self.packed else None

    @property
    def packed_size(self) -> int | None:
        return len(self.data) if self.packed else None


class Chunk(NamedTuple):
    plain: Plain
    stored: Object
    chain: list[str]
    """Its base, the base of that, and so on."""


def put(store: BlobStore, namespace: str, name: str, parts: Parts, *, cache: bool = True) -> None:
    """The caller has verified that the parts have the digest in the name."""
    store.put(keys.chunk_key(namespace, name), parts, cache=cache)


def put_packed(
    store: BlobStore, namespace: str, name: str, packed: bytes, base: Chunk | None
) -> Chunk:
    """Store a packed chunk, if it unpacks to what the name says. Raises ValueError if not."""
    digest = ChunkName.parse(name).digest
    if (found := header.split(packed, digest)) is None or found[0].size > CHUNK_SIZE:
        raise ValueError("it is not that chunk, or not whole")
    (said, payload), chain = found, [base.stored.name, *base.chain] if base else []
    plain = codec.unpack(said, payload, base.plain if base else None)
    if name in chain or blake3(plain).hexdigest() != digest:
        raise ValueError("it does not unpack to its digest")
    if base:
        said = said._replace(base=base.stored.name)  # A client knows only the digest.
        packed = header.join(said, [payload])
        store.put(keys.link_key(namespace, base.stored.name, name), [])
    store.put(keys.chunk_key(namespace, name), [packed])
    return Chunk(plain, Object(name, packed, (said, payload)), chain)


def forget_earlier_forms(store: BlobStore, namespace: str, name: str) -> None:
    store.delete_replaced(keys.chunk_key(namespace, name))


def get(store: BlobStore, namespace: str, name: str) -> Plain:
    return read(store, namespace, name).plain


def read(store: BlobStore, namespace: str, name: str) -> Chunk:
    stored = peek(store, namespace, name)
    try:
        return _unpack(store, namespace, stored)
    except DamagedData:
        if not stored.base:
            raise
    # It may have been packed anew meanwhile, and its old base deleted.
    return _unpack(store, namespace, peek(store, namespace, name))


def peek(store: BlobStore, namespace: str, name: str) -> Object:
    """One object, without unpacking it. If it is packed, its checksum has been verified."""
    data = store.get(keys.chunk_key(namespace, name))
    if data is None:
        raise _damage("missing")
    return Object(name, data, header.split(data, ChunkName.parse(name).digest))


def _unpack(store: BlobStore, namespace: str, stored: Object) -> Chunk:
    objects = [stored]
    while base := objects[-1].base:
        if len(objects) > _LONGEST_CHAIN or not keys.CHUNK_NAME.fullmatch(base):
            raise _damage("damaged")
        objects.append(peek(store, namespace, base))
    chain, plain = [each.name for each in objects[1:]], memoryview(b"")
    try:
        while objects:
            _, data, packed = objects.pop()
            plain = (
                codec.unpack(*packed, plain if packed[0].base else None)
                if packed
                else memoryview(data)
            )
    except ValueError:
        raise _damage("damaged") from None
    if blake3(plain).hexdigest() != ChunkName.parse(stored.name).digest:
        raise _damage("damaged")
    return Chunk(plain if stored.packed else stored.data, stored, chain)


def _damage(fault: Fault) -> DamagedData:
    return DamagedData(
        f"a stored chunk is {fault}; pushing the same files again repairs it, "
        "also if that is to a spare model of this namespace",
        fault=fault,
    )


def verify(store: BlobStore, namespace: str, name: str) -> Fault | None:
    """Read every byte of a chunk and of its bases, and say what is wrong with it."""
    try:
        read(store, namespace, name)
    except DamagedData as damage:
        fault: Fault = damage.facts["fault"]
        return fault
    return None


def verify_size(store: BlobStore, namespace: str, name: str, size: int) -> Fault | None:
    """It reads the chunk only if its object has another size, as after packing."""
    if store.size(keys.chunk_key(namespace, name)) == size:
        return None
    return verify(store, namespace, name)


def list_all(store: BlobStore, written_before: datetime | None = None) -> Iterator[Stored]:
    for entry in store.list(keys.CHUNKS):
        parsed = keys.parse_chunk_key(entry.key)
        if parsed and (written_before is None or entry.modified < written_before):
            yield Stored(*parsed, entry.size)


class Link(NamedTuple):
    """An empty object that is written before a difference, so that a listing finds all bases."""

    base: str
    dependent: str


def list_links(store: BlobStore, namespace: str) -> list[Link]:
    found = (keys.parse_link_key(entry.key) for entry in store.list(f"{keys.BASES}{namespace}/"))
    return [Link(*pair) for pair in found if pair]


def depends(store: BlobStore, namespace: str, link: Link) -> bool:
    """Whether the link still holds. A damaged object may yet be replaced by a sound copy of it."""
    with suppress(DamagedData):
        stored = peek(store, namespace, link.dependent)
        return (
            stored.base == link.base
            if stored.packed
            else bool(verify(store, namespace, stored.name))
        )
    return False


def delete_link(store: BlobStore, namespace: str, link: Link) -> None:
    store.delete(keys.link_key(namespace, *link))


def exists(store: BlobStore, chunk: Stored) -> bool:
    return store.size(keys.chunk_key(chunk.namespace, chunk.name)) is not None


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
