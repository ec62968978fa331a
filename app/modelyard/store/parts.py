"""Parts of a file that is on its way. They are temporary, so collection takes what is left."""

from modelyard.store.blobs import TEMPORARY, BlobStore
from modelyard.store.blobs.base import Parts


def _key(upload: str, number: int) -> str:
    return f"{TEMPORARY}{upload}-{number}"


def put(store: BlobStore, upload: str, number: int, pieces: Parts) -> None:
    store.put(_key(upload, number), pieces, cache=False)


def get(store: BlobStore, upload: str, number: int) -> bytes | None:
    """Not verified: only the digest of the whole file is known."""
    return store.get(_key(upload, number))


def delete(store: BlobStore, upload: str, number: int) -> None:
    store.delete(_key(upload, number))
