"""Asks the database whether its own files are sound."""

from modelyard.catalog import failures
from modelyard.catalog.database import Connection
from modelyard.errors import sample


def verify(db: Connection) -> None:
    """PostgreSQL has no such check built in. It reports a damaged page when that is read."""
    if db.dialect.name != "sqlite":
        return
    found = db.exec_driver_sql("PRAGMA integrity_check(5)").scalars().all()
    if found != ["ok"]:
        raise failures.damaged(sample([" ".join(each.split()) for each in found], 2))
