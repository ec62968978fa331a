"""Brings the schema up to date. Replicas that start together take turns."""

import fcntl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from modelyard.catalog.database import Connection, Database, lock
from modelyard.errors import InvalidSetup

_PATIENCE_SECONDS = 6 * 3600


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    scripts = Path(__file__).parent / "migrations"
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


def migrate(database: Database) -> None:
    # On a large catalog, one statement can take far longer than a request may wait.
    url = database.url.render_as_string(hide_password=False)
    with closing(Database(url, _PATIENCE_SECONDS)) as patient, _exclusive(patient) as transaction:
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


def _require_unicode(transaction: Connection) -> None:
    """Of a new catalog. SQL_ASCII keeps the bytes that it is given, so it serves too."""
    encoding = transaction.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding in ("UTF8", "SQL_ASCII"):
        return
    if not MigrationContext.configure(transaction).get_current_revision():
        raise InvalidSetup(
            f"the database has the encoding {encoding}, which cannot keep all text; "
            "create it with ENCODING 'UTF8'"
        )


@contextmanager
def _exclusive(database: Database) -> Iterator[Connection]:
    if not database.is_sqlite:
        with database.write() as transaction:
            lock(transaction, b"modelyar")
            _require_unicode(transaction)
            yield transaction
        return
    # The switch to WAL cannot be in a transaction, and does not wait for a busy database.
    with Path(f"{database.url.database}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with database.read() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with database.write() as transaction:
            yield transaction
