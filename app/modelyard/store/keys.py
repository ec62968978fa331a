"""The names of the objects in a store. Every later release must be able to read them."""

import re
from typing import NamedTuple

from modelyard.domain.names import ModelName

MARKER_KEY = "modelyard.json"


CHUNKS, VERSIONS = "chunks/", "versions/"


_CHUNK_KEY = re.compile(r"chunks/([a-z0-9._-]+)/[0-9a-f]{2}/([0-9a-f]{64}\.[0-9a-f]+)")


_VERSION_KEY = re.compile(
    r"versions/([a-z0-9._-]+)/([a-z0-9._-]+)/([0-9]{10})(?:\.([0-9]+))?\.json"
)


class Record(NamedTuple):
    """What a key under `versions/` is for."""

    model: ModelName
    number: int
    mark: int = 0
    """0 for the manifest; from 1 for each change of state."""

    @property
    def key(self) -> str:
        return (
            f"{VERSIONS}{self.model}/{self.number:010}{f'.{self.mark}' if self.mark else ''}.json"
        )


def chunk_key(namespace: str, name: str) -> str:
    return f"{CHUNKS}{namespace}/{name[:2]}/{name}"


def parse_chunk_key(key: str) -> tuple[str, str] | None:
    """The namespace and the name. None for a stray file, which is never touched."""
    match = _CHUNK_KEY.fullmatch(key)
    return (match[1], match[2]) if match else None


def parse_record_key(key: str) -> Record | None:
    match = _VERSION_KEY.fullmatch(key)
    return (
        Record(ModelName(match[1], match[2]), int(match[3]), int(match[4] or 0)) if match else None
    )
