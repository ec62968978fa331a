"""The keys and JSON objects in the store. Every later release must be able to read them."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from modelyard.domain.chunks import Extent
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions
from modelyard.domain.versions import Verdict
from modelyard.errors import DamagedData, InvalidSetup

FORMAT = 1
MARKER_KEY = "modelyard.json"

VOID = to_json({"format": FORMAT, "void": True})
"""Takes a manifest's place where a push died, so that the manifest can never arrive late."""


def chunk_key(namespace: str, name: str) -> str:
    return f"chunks/{namespace}/{name[:2]}/{name}"


def manifest_key(model: ModelName, number: int) -> str:
    return f"versions/{model}/{number:010}.json"


def marker(store_id: str) -> bytes:
    return to_json({"format": FORMAT, "store": store_id})


def manifest(
    model: ModelName,
    verdict: Verdict,
    options: PushOptions,
    extents: Mapping[str, list[Extent]],
    *,
    number: int,
    public_id: str,
    created_at: datetime,
    created_by: str,
) -> bytes:
    return to_json(
        {
            "format": FORMAT,
            "id": public_id,
            "model": str(model),
            "number": number,
            "created_at": created_at,
            "created_by": created_by,
            "options": options,
            "files": [
                {"path": f.path, "size": f.size, "sha256": f.sha256, "extents": extents[f.path]}
                for f in verdict.files
            ],
        }
    )


def parse(key: str, data: bytes) -> dict[str, Any]:
    try:
        parsed = dict(json.loads(data))
        newer = parsed["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise DamagedData(f"{key} in the store is damaged") from None
    if newer:
        raise InvalidSetup(f"{key} was written by a newer Modelyard; upgrade this server")
    return parsed
