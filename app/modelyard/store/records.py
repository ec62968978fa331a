"""The JSON objects in a store. Every later release must be able to read them."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from pydantic_core import to_json

from modelyard.domain.chunks import Extent
from modelyard.domain.derivation import Derivation
from modelyard.domain.options import PushOptions, Source
from modelyard.domain.versions import Version
from modelyard.errors import DamagedData, InvalidSetup

FORMAT = 1

VOID = to_json({"format": FORMAT, "void": True})
"""Keeps a manifest's key taken where a push died or a version was purged."""


class ManifestFile(NamedTuple):
    path: str
    size: int
    sha256: str
    extents: list[Extent]


class Manifest(NamedTuple):
    id: str
    created_at: datetime
    created_by: str
    options: PushOptions
    parents: list[str]
    files: list[ManifestFile]


def marker(store_id: str) -> bytes:
    return to_json({"format": FORMAT, "store": store_id})


def manifest(
    version: Version, options: PushOptions, parents: list[str], extents: Mapping[str, list[Extent]]
) -> bytes:
    identity = ("id", "model", "number", "created_at", "created_by")
    return to_json(
        {
            "format": FORMAT,
            **{name: getattr(version, name) for name in identity},
            "options": options,
            "parents": parents,
            "files": [
                ManifestFile(f.path, f.size, f.sha256, extents[f.path])._asdict()
                for f in version.files
            ],
        }
    )


def mark(status: Any) -> bytes:
    fields = ("state", "trashed_at", "label", "created_at")
    return to_json(
        {"format": FORMAT, "id": status.public_id, **{n: getattr(status, n) for n in fields}}
    )


def parse_manifest(key: str, data: bytes) -> Manifest | None:
    """None where it is void."""
    found = parse(key, data)
    if found.get("void"):
        return None
    try:
        given = found["options"]
        options = PushOptions(
            **given
            | {
                "input_shapes": [tuple(shape) for shape in given["input_shapes"]],
                "source": given["source"] and Source(**given["source"]),
                "derivation": given["derivation"] and Derivation(**given["derivation"]),
            }
        )
        files = [
            ManifestFile(**f | {"extents": [Extent(*e) for e in f["extents"]]})
            for f in found["files"]
        ]
        created_at = datetime.fromisoformat(found["created_at"])
        return Manifest(
            found["id"], created_at, found["created_by"], options, found["parents"], files
        )
    except (ValueError, TypeError, KeyError):
        raise DamagedData(f"{key} in the store is damaged") from None


def parse(key: str, data: bytes) -> dict[str, Any]:
    try:
        parsed = dict(json.loads(data))
        newer = parsed["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise DamagedData(f"{key} in the store is damaged") from None
    if newer:
        raise InvalidSetup(f"{key} was written by a newer Modelyard; upgrade this server")
    return parsed
