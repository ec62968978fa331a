import secrets
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

Parts = Sequence[bytes | memoryview]

TEMPORARY = "tmp/"  # What a crash leaves here is collected.


def temporary_key() -> str:
    return TEMPORARY + secrets.token_hex(16)


class Entry(NamedTuple):
    key: str
    size: int
    modified: datetime


class BlobStore(Protocol):
    """Objects appear whole or not at all, and are durable once a call returns.

    A failure is Unavailable or StorageFull; it never looks like a missing object.
    """

    def put(self, key: str, parts: Parts, *, cache: bool = True) -> None:
        """Write the joined parts, replacing what is there. `cache` hints at an early read."""

    def create(self, key: str, data: bytes) -> bool:
        """Write only if the key is free. Of racing callers, at most one is told True."""

    def get(self, key: str) -> bytes | None: ...

    def size(self, key: str) -> int | None: ...

    def delete(self, key: str) -> None:
        """Remove the object if it is there."""

    def delete_replaced(self, key: str) -> None:
        """Free what the key held before, where the store keeps versions of its objects."""

    def list(self, prefix: str) -> Iterator[Entry]:
        """All objects under a prefix that ends in a slash, with those of one folder together."""
