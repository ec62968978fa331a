"""Whether the database's own files are sound."""

from modelyard.catalog import dump, failures
from modelyard.catalog.database import Connection
from modelyard.errors import sample

_IN_THE_STORE = {"versions", "files", "layers", "tensors", "terms", "chunks", "version_chunks"}
"""Damage to a row of these tables is found, and mended, by its version's manifest."""


def verify(db: Connection) -> None:
    """SQLite checks its pages. PostgreSQL reports a damaged one as it is read."""
    if db.dialect.name == "sqlite":
        found = db.exec_driver_sql("PRAGMA integrity_check(5)").scalars().all()
        if found != ["ok"]:
            raise failures.damaged(sample([" ".join(each.split()) for each in found], 2))
    for _ in dump.batches(db, without=_IN_THE_STORE):
        pass
