"""The names of the objects in a store. Every later release must be able to read them."""

import re
from typing import NamedTuple

from modelyard.domain.names import ModelName

MARKER = "modelyard.json"
CHUNKS, BASES, VERSIONS, JOURNAL = "chunks/", "bases/", "versions/", "journal/"

CHUNK_NAME = re.compile(r"[0-9a-f]{64}\.[0-9a-f]+")
_CHUNK = re.compile(rf"chunks/([a-z0-9._-]+)/[0-9a-f]{{2}}/({CHUNK_NAME.pattern})")
_LINK = re.compile(rf"bases/[^/]+/[0-9a-f]{{2}}/({CHUNK_NAME.pattern})-({CHUNK_NAME.pattern})")
_VERSION = re.compile(r"versions/([a-z0-9._-]+)/([a-z0-9._-]+)/([0-9]{10})(?:\.([0-9]+))?\.json")
_SEGMENT = re.compile(r"journal/[0-9]{8}/([0-9]{12})\.json")


class VersionKey(NamedTuple):
    model: ModelName
    number: int
    mark: int = 0
    """0 for the manifest; from 1 for each change of state."""


def version_key(model: ModelName, number: int, mark: int = 0) -> str:
    return f"{VERSIONS}{model}/{number:010}{f'.{mark}' if mark else ''}.json"


def chunk_key(namespace: str, name: str) -> str:
    return f"{CHUNKS}{namespace}/{name[:2]}/{name}"


def link_key(namespace: str, base: str, dependent: str) -> str:
    return f"{BASES}{namespace}/{base[:2]}/{base}-{dependent}"


def segment_key(number: int) -> str:
    return f"{JOURNAL}{number // 10_000:08}/{number:012}.json"


# Each of these gives None for a stray file, which is never touched.


def parse_version_key(key: str) -> VersionKey | None:
    if not (match := _VERSION.fullmatch(key)):
        return None
    namespace, name, number, mark = match.groups(default="0")
    return VersionKey(ModelName(namespace, name), int(number), int(mark))


def parse_chunk_key(key: str) -> tuple[str, str] | None:
    """The namespace and the name."""
    match = _CHUNK.fullmatch(key)
    return (match[1], match[2]) if match else None


def parse_link_key(key: str) -> tuple[str, str] | None:
    """The base, and the chunk that may depend on it."""
    match = _LINK.fullmatch(key)
    return (match[1], match[2]) if match else None


def parse_segment_key(key: str) -> int | None:
    match = _SEGMENT.fullmatch(key)
    return int(match[1]) if match else None
