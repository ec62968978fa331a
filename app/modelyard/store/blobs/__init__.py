"""Where bytes are kept: a folder or an S3 bucket, behind one interface."""

from pathlib import Path

from modelyard.errors import InvalidSetup
from modelyard.store.blobs.base import TEMPORARY, BlobStore, Entry
from modelyard.store.blobs.local import LocalStore

__all__ = ["TEMPORARY", "BlobStore", "Entry", "open_store"]


def open_store(url: str, timeout: float = 10) -> BlobStore:
    scheme, found, rest = url.partition("://")
    if scheme.lower() == "s3":
        from modelyard.store.blobs.s3 import S3Store  # boto3 takes long to import.

        return S3Store(rest, timeout)
    if found and scheme.lower() != "file":
        raise InvalidSetup(
            f"the storage URL must be s3://bucket/prefix or a folder, not {scheme}://"
        )
    return LocalStore(Path(rest if found else url).expanduser())
