"""What the errors of SQLite and PostgreSQL mean for whoever runs the registry."""

import sqlite3
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from modelyard.errors import (
    DamagedData,
    InvalidRequest,
    InvalidSetup,
    ModelyardError,
    StorageFull,
    Unavailable,
)

READ_ONLY_STATE = "25006"

# SQLite's result codes, and PostgreSQL's SQLSTATEs.
_FULL = (sqlite3.SQLITE_FULL, "53100")
_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, "XX001", "XX002")
_READ_ONLY = (sqlite3.SQLITE_READONLY, READ_ONLY_STATE)
_NO_RIGHT = ("42501", "3F000")
_UNTRANSLATABLE = "22P05"


def explain(error: sa.exc.DBAPIError) -> ModelyardError | None:
    """None for an error that only a bug can cause."""
    cause: Any = error.orig
    said = str(cause).partition("\n")[0]
    extended = getattr(cause, "sqlite_errorcode", None)
    code = extended & 0xFF if extended else getattr(cause, "sqlstate", None)
    if code in _FULL:
        return StorageFull("the disk of the database is full")
    if code in _CORRUPT:
        return damaged(said)
    if said.startswith("Could not decode to UTF-8"):  # Python's sqlite3 gives this no code.
        return damaged("a value is not text")
    if code in _READ_ONLY:
        return read_only()
    if code in _NO_RIGHT:
        return InvalidSetup(
            f"the database refused: {said}; its user must own Modelyard's tables, and needs "
            "GRANT USAGE, CREATE ON SCHEMA public"
        )
    if code == _UNTRANSLATABLE:
        return InvalidRequest(f"the database cannot keep this text: {said}")
    if isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError):
        return Unavailable("the database is not answering")
    return None


def damaged(cause: str) -> DamagedData:
    return DamagedData(
        f"the catalog is damaged ({cause}); set it aside, and run `modelyard admin rebuild` "
        "to make a new one from the store"
    )


def read_only() -> Unavailable:
    return Unavailable("the database is read-only, as a standby is; connect to the primary")


def parse_json(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise damaged(f"a value is not JSON: {error}") from None
