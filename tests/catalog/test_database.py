from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from modelyard.catalog import namespaces, tables
from modelyard.catalog.database import Database
from modelyard.catalog.migrate import migrate
from modelyard.errors import InvalidSetup, Unavailable
from modelyard.runtime.context import Context
from tests.support.programs import Server, free_port


@pytest.fixture
def database(settings):
    with closing(Context(settings)) as ctx:
        migrate(ctx.db)
        yield ctx.db


def test_migrations_give_the_schema_of_the_code(database):
    with database.read() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_a_failed_transaction_leaves_nothing(database):
    def fail():
        with database.write() as tx:
            namespaces.create(tx, "lost")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    with database.write() as tx:
        assert tx.execute(sa.select(tables.namespaces)).all() == []


def test_a_schema_from_a_newer_release_is_refused(database):
    with database.write() as tx:
        tx.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InvalidSetup, match="newer Modelyard"):
        migrate(database)


def test_sqlite_commits_are_durable(local):
    with local.ctx.db.read() as db:
        assert db.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert db.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL


def test_replicas_can_start_at_the_same_moment(environment):
    servers = [Server(environment) for _ in range(3)]
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(Server.start, servers))
        assert not any("ERROR" in server.log() for server in servers)
    finally:
        for server in servers:
            server.__exit__()


def test_an_unreachable_database_is_an_outage():
    database = Database(f"postgres://user:secret@127.0.0.1:{free_port()}/none")
    with pytest.raises(Unavailable, match="database"), database.read():
        pass
