"""Checksums of the rows that decide which bytes are served.

A database notices a torn page, but SQLite never notices a flipped bit, and PostgreSQL only where
its checksums are on. What a seal covers is part of the schema: a change here needs a migration.
"""

import zlib
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from modelyard.errors import DamagedData

_MOVE = ("model_id", "alias", "previous", "version", "undo_to")
_FILE = ("folded_path", "path", "size", "sha256", "role", "extents")
_TENSOR = ("name", "dtype", "shape", "digest", "placement")


def of_alias(model: str, number: int, alias: str) -> int:
    return _seal(model, number, alias)


def of_move(row: Mapping[Any, Any]) -> int:
    return _seal(*map(row.__getitem__, _MOVE))


def of_file(model: str, number: int, row: Mapping[Any, Any]) -> int:
    return _seal(model, number, *map(row.__getitem__, _FILE))


def of_tensor(model: str, number: int, row: Mapping[Any, Any]) -> int:
    return _seal(model, number, *map(row.__getitem__, _TENSOR))


def _seal(*values: object) -> int:
    return zlib.crc32(to_json(values))


def broken(what: str) -> DamagedData:
    return DamagedData(
        f"the catalog's record of {what} is damaged; `modelyard admin check --repair` mends it "
        "from the store",
        fault="catalog",
    )
