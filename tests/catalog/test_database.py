import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic import SecretStr

from modelyard.catalog import namespaces, tables
from modelyard.catalog.database import Database
from modelyard.catalog.migrate import migrate
from modelyard.catalog.turns import Turns
from modelyard.errors import DamagedData, InvalidSetup, Unavailable
from modelyard.runtime.context import Context
from tests.conftest import installed
from tests.support.corpus import model_bytes
from tests.support.programs import PgBouncer, Server, free_port, wait_until
from tests.support.registry import M, problem, running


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
        assert db.exec_driver_sql("PRAGMA fullfsync").scalar() == 1


def complaints(server):
    lines = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
    assert "info" in {line["level"] for line in lines}
    return [line for line in lines if line["level"] != "info"]


def test_replicas_can_start_at_the_same_moment(environment):
    servers = [Server(environment) for _ in range(3)]
    try:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(Server.start, servers))
        assert [complaint for server in servers for complaint in complaints(server)] == []
    finally:
        for server in servers:
            server.__exit__()


def test_an_unreachable_database_is_an_outage():
    database = Database(f"postgres://user:secret@127.0.0.1:{free_port()}/none")
    with pytest.raises(Unavailable, match="database"), database.read():
        pass


def on(settings, url):
    return settings.model_copy(update={"database_url": SecretStr(url)})


def read_users(database):
    with database.read() as db:
        return db.execute(sa.select(tables.users)).all()


@pytest.mark.parametrize(("table", "cause"), [(None, "not a database"), ("users", "malformed")])
def test_a_damaged_sqlite_file_is_named_with_the_way_out(tmp_path, table, cause):
    file = tmp_path / "catalog.db"
    with closing(Database(f"sqlite:///{file}")) as database:
        migrate(database)
        with database.read() as db:
            pages = dict(db.exec_driver_sql("SELECT name, rootpage FROM sqlite_master").all())
    with file.open("r+b") as damaged:
        damaged.seek((pages.get(table, 1) - 1) * 4096)
        damaged.write(bytes(4096))
    with pytest.raises(DamagedData, match=f"{cause}.*modelyard admin rebuild"):
        read_users(database)


@pytest.mark.parametrize("value", ["""'{"sub": "x'""", "CAST(x'7bff' AS TEXT)"])
def test_a_value_that_does_not_parse_is_damage(local, value):
    local.publish(model_bytes("mlp"))
    with local.ctx.db.write() as tx:
        tx.exec_driver_sql(f"UPDATE layers SET attributes = {value}")
    assert "admin rebuild" in problem(local.get(f"{M}/versions/1/layers"), 500, "damaged_data")


@pytest.mark.parametrize("state", ["data_corrupted", "index_corrupted"])
def test_damage_that_postgres_reports_is_named(postgres, state):
    report = f"DO $$ BEGIN RAISE {state} USING MESSAGE = 'invalid page'; END $$"
    with (
        closing(Database(postgres.new_database())) as database,
        pytest.raises(DamagedData, match=r"invalid page.*modelyard admin rebuild"),
        database.read() as db,
    ):
        db.exec_driver_sql(report)


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(InvalidSetup, match=r"needs 3\.35"):
        Database(f"sqlite:///{tmp_path}/catalog.db")


def test_postgres_behind_pgbouncer_in_transaction_mode(postgres, local_settings):
    with installed(lambda: PgBouncer(postgres)) as pooler:
        url = postgres.new_database().replace(postgres.url, pooler.url)
        with running(on(local_settings, url)) as registry, ThreadPoolExecutor(6) as pool:
            registry.publish(model_bytes("mlp"), alias="prod")
            answers = pool.map(registry.get, [f"{M}/versions/prod", M, "/versions"] * 30)
            assert {answer.status_code for answer in answers} == {200}


def test_postgres_itself_still_gets_prepared_statements(postgres):
    with closing(Database(postgres.new_database())) as database, database.read() as db:
        counts = [
            db.scalar(sa.text("SELECT count(*) FROM pg_prepared_statements")) for _ in range(9)
        ]
    assert counts[-1] == 1


def test_a_read_only_postgres_is_not_ready_until_it_takes_changes_again(postgres, local_settings):
    url = postgres.new_database()
    alter = f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = "
    with running(on(local_settings, url)) as registry:
        postgres.execute(alter + "on")
        registry.ctx.db.close()
        assert "read-only" in problem(registry.put("/users/new"), 503)
        with pytest.raises(Unavailable, match="read-only"):
            registry.ctx.db.check_ready()
        assert registry.items("/models") == []
        postgres.execute(alter + "off")
        wait_until(lambda: registry.put("/users/new").status_code == 200, 10)
        registry.ctx.db.check_ready()


def encoded(postgres, encoding):
    return postgres.new_database(f"TEMPLATE template0 LOCALE_PROVIDER libc ENCODING '{encoding}'")


def test_postgres_with_sql_ascii_keeps_all_text(postgres, local_settings):
    with running(on(local_settings, encoded(postgres, "SQL_ASCII"))) as registry:
        registry.publish(model_bytes("mlp"), description="Größe 模型", tag="city=東京")
        [found] = registry.items("/versions", q="模型")
        assert (found["description"], found["tags"]) == ("Größe 模型", {"city": "東京"})


def test_postgres_with_a_narrow_encoding_is_refused(postgres):
    with (
        closing(Database(encoded(postgres, "LATIN1"))) as database,
        pytest.raises(InvalidSetup, match=r"LATIN1.*UTF8"),
    ):
        migrate(database)


def test_missing_rights_in_postgres_are_named(postgres):
    postgres.execute("CREATE ROLE guest LOGIN")
    with (
        closing(Database(postgres.new_database().replace("modelyard@", "guest@"))) as database,
        pytest.raises(InvalidSetup, match=r"permission denied for schema public.*GRANT"),
    ):
        migrate(database)


def test_urgent_work_gets_a_postgres_connection_when_no_other_does(postgres):
    with closing(Database(postgres.new_database(), 1, 4)) as database, ExitStack() as held:
        for begin in (database.write, database.write, database.read):
            held.enter_context(begin())
        for begin in (database.write, database.read):
            with pytest.raises(Unavailable, match="busy"), begin():
                pass
        database.check_ready()
        with database.write(urgent=True) as tx:
            others = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            assert tx.scalar(sa.text(others)) == 4


def test_an_urgent_writer_passes_those_who_wait():
    turns, order = Turns(1, 0, 30), []

    def write(urgent):
        with turns.take(urgent=urgent):
            order.append(urgent)

    threads = [threading.Thread(target=write, args=(n == 5,)) for n in range(6)]
    with turns.take(urgent=False):
        for thread in threads:
            thread.start()
        wait_until(lambda: turns._urgent_waiting)
    for thread in threads:
        thread.join(30)
    assert order == [True] + [False] * 5
