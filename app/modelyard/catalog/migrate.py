"""Brings the schema up to date. Replicas that start together take turns."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from modelyard.catalog.database import Connection, Database
from modelyard.errors import InvalidSetup

_POSTGRES_LOCK = int.from_bytes(b"modelyar")


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    scripts = Path(__file__).parent / "migrations"
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    with _exclusive(database) as transaction:
        _upgrade(
            transaction, MigrationContext.configure(transaction).get_current_revision(), "head"
        )


@contextmanager
def restoring(database: Database, revision: str) -> Iterator[Connection]:
    """A transaction on a new database, with the empty tables of a schema."""
    with _exclusive(database) as transaction:
        if MigrationContext.configure(transaction).get_current_revision():
            raise InvalidSetup("the database is in use; restore into a new one")
        _upgrade(transaction, revision, revision)
        yield transaction


def _upgrade(transaction: Connection, found: str | None, target: str) -> None:
    config = alembic_config(transaction)
    known = {each.revision for each in ScriptDirectory.from_config(config).walk_revisions()}
    if found and found not in known:
        raise InvalidSetup(
            f"the data has schema {found}, from a newer Modelyard; upgrade this server"
        )
    command.upgrade(config, target)


@contextmanager
def _exclusive(database: Database) -> Iterator[Connection]:
    if not database.is_sqlite:
        with database.write() as transaction:
            transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
            yield transaction
        return
    # The switch to WAL cannot be in a transaction, and does not wait for a busy database.
    with Path(f"{database.url.database}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.write() as transaction:
            yield transaction
