"""A wrong row reaches no download, and has nothing in the store deleted or rewritten."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import timedelta

import pytest
import safetensors.numpy
import sqlalchemy as sa
from pydantic import SecretStr

from modelyard.catalog import tables
from modelyard.domain.clock import now
from modelyard.errors import CatalogMismatch
from modelyard.services.upkeep import outbox
from modelyard.services.upkeep.check import check
from modelyard.services.upkeep.gc import collect
from tests.support.admin import admin, flip_digit, sql
from tests.support.messages import distinct_model, matrices
from tests.support.programs import free_port
from tests.support.registry import M, problem, running

MODEL = safetensors.numpy.save(
    dict(zip("abc", matrices(1, (3, 3), (200, 200), (4, 4)), strict=True))
)
FILES = {"model.safetensors": MODEL, "README.md": b"About it", "empty.txt": b""}
ROUTES = ("content", "files/README.md", "archive.tar", "tensors/c", "tensors.safetensors", "layout")


def answers(registry):
    return [registry.get(f"{M}/versions/prod/{route}") for route in ROUTES]


def store_contents(registry):
    return {
        key: registry.ctx.store.get(key)
        for p in ("chunks/", "versions/")
        for key in registry.keys(p)
    }


def changing(table, column, change, **where):
    def damage(tx):
        chosen = tables.metadata.tables[table]
        row = tx.execute(sa.select(chosen).filter_by(**where).order_by(*chosen.primary_key)).first()
        key = {each.name: getattr(row, each.name) for each in chosen.primary_key}
        tx.execute(chosen.update().filter_by(**key).values({column: change(getattr(row, column))}))

    return damage


def shift_last_extent(extents):
    name, offset, length = extents[-1]
    return [*extents[:-1], [name, offset ^ 1, length]]


DAMAGE = {
    "generation": changing("chunks", "generation", flip_digit),
    "digest": changing("chunks", "digest", flip_digit),
    "chunk size": changing("chunks", "size", lambda size: size ^ 8),
    "reference": changing("version_chunks", "version_id", lambda _: 2),
    "offset": changing("files", "extents", shift_last_extent, path="model.safetensors"),
    "file's owner": changing("files", "version_id", lambda _: 2, path="empty.txt"),
    "role": changing("files", "role", lambda _: "model", path="README.md"),
    "placement": changing("tensors", "placement", lambda at: [at[0], at[1] ^ 4, *at[2:]], name="c"),
    "alias": changing("aliases", "version_id", lambda _: 2),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_wrong_row_harms_nothing_and_is_repaired(registry, damage):
    registry.publish(FILES, alias="prod")
    registry.publish(distinct_model(0))
    outbox.flush(registry.ctx)
    intact, stored = [each.content for each in answers(registry)], store_contents(registry)
    with registry.ctx.db.write() as tx:
        DAMAGE[damage](tx)
    for response, expected in zip(answers(registry), intact, strict=True):
        assert response.content == expected or response.json()["code"] == "damaged_data"
    assert check(registry.ctx).problems != []
    registry.ctx.settings.upload_hours = 1e-12
    collect(registry.ctx)
    assert check(registry.ctx, repair=True).repaired != []
    assert check(registry.ctx, deep=True).problems == []
    assert store_contents(registry) == stored
    assert [each.content for each in answers(registry)] == intact


def test_a_manifest_is_not_rewritten_from_rows_that_are_wrong(registry):
    registry.publish(FILES)
    registry.ctx.store.delete(key := "versions/team/net/0000000001.json")
    with registry.ctx.db.write() as tx:
        DAMAGE["offset"](tx)
    assert check(registry.ctx, repair=True).problems == ["the manifest of team/net@1 is missing"]
    assert registry.ctx.store.get(key) is None


def test_a_damaged_manifest_holds_its_chunks_until_it_is_repaired(registry):
    registry.publish(FILES)
    registry.publish(distinct_model(0))
    registry.call("DELETE", f"{M}/versions/2")
    registry.call("POST", f"{M}/versions/2/purge")
    key, before = "versions/team/net/0000000001.json", registry.keys("chunks/")
    registry.flip_byte(key, registry.ctx.store.get(key).index(b"README"))
    assert "no chunk of team was deleted" in collect(registry.ctx).problems[0]
    assert registry.keys("chunks/") == before
    assert check(registry.ctx, repair=True).repaired == ["the manifest of team/net@1"]
    registry.ctx.settings.upload_hours = 1e-12
    assert collect(registry.ctx).objects == 1


def test_a_wrong_date_does_not_purge_early(registry):
    registry.publish(FILES)
    registry.call("DELETE", M)
    outbox.flush(registry.ctx)
    with registry.ctx.db.write() as tx:
        changing("versions", "trashed_at", lambda _: now() - timedelta(days=365))(tx)
    assert collect(registry.ctx).purged_versions == []


def test_a_wrong_number_does_not_purge_another_version(local):
    local.publish(FILES)
    local.publish(distinct_model(0))
    sql(local.ctx.db, "UPDATE versions SET number = number + 10")
    sql(local.ctx.db, "UPDATE versions SET number = 13 - number")
    stored = store_contents(local)
    sql(local.ctx.db, "UPDATE versions SET state = 'purged', mark = 2 WHERE number = 1")
    sql(local.ctx.db, "INSERT INTO unmarked VALUES (2, 2)")
    with pytest.raises(CatalogMismatch):
        outbox.flush(local.ctx)
    assert store_contents(local) == stored


def test_a_wrong_rule_does_not_trash_versions(registry):
    for seed in range(3):
        registry.publish(distinct_model(seed))
    registry.call("PUT", f"{M}/retention", keep_last=3)
    outbox.flush(registry.ctx)
    sql(registry.ctx.db, "UPDATE retention SET keep_last = 1")
    report = collect(registry.ctx)
    assert (report.expired_versions, len(report.problems)) == ([], 1)
    registry.flip_byte(segment := registry.keys("journal/")[0], 30)
    assert collect(registry.ctx).expired_versions == []
    registry.flip_byte(segment, 30)
    check(registry.ctx, repair=True)
    assert registry.read(f"{M}/retention")["keep_last"] == 3


def test_a_zeroed_page_is_found_and_spoils_no_backup(local_settings, monkeypatch, tmp_path):
    monkeypatch.setenv("MODELYARD_DATA_DIR", str(local_settings.data_dir))
    with running(local_settings) as registry:
        registry.publish(FILES, alias="prod")
    admin("backup", backup := tmp_path / "backup")
    good, file = backup.read_bytes(), local_settings.data_dir / "catalog.db"
    with closing(sqlite3.connect(file)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'aliases'").fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
    with file.open("r+b") as stream:
        stream.seek((page - 1) * size)
        stream.write(bytes(size))
    assert "the catalog is damaged" in admin("check", "--deep", status=1)["problems"][0]
    for command in (("backup", backup), ("rebuild",)):
        assert admin(*command, status=1)["code"] == "damaged_data"
    assert backup.read_bytes() == good
    file.write_bytes(b"garbage" * 1000)
    serve = [sys.executable, "-m", "modelyard", "serve", "--port", str(free_port())]
    said = subprocess.run(serve, capture_output=True, text=True, timeout=60).stderr
    assert "the catalog is damaged" in said
    assert "Traceback" not in said
    file.unlink()
    admin("rebuild")
    with running(local_settings) as registry:
        assert registry.get(f"{M}/versions/prod/content").content == MODEL


def test_replicas_with_a_store_each_do_not_both_take_pushes(settings, tmp_path):
    first, second = (
        settings.model_copy(
            update={
                "database_url": SecretStr(settings.database),
                "storage_url": str(tmp_path / name),
            }
        )
        for name in "ab"
    )
    with running(first) as one, running(second) as other:
        assert "MODELYARD_STORAGE_URL" in problem(other.push(MODEL), 503, "catalog_mismatch")
        assert [each.get(f"{each.url}/readyz").status_code for each in (one, other)] == [200, 503]
        one.publish(MODEL)


def test_a_wrong_history_does_not_roll_back_to_another_version(registry):
    for seed in range(3):
        registry.publish(distinct_model(seed), alias="prod")
    sql(registry.ctx.db, "UPDATE moves SET undo_to = 1 WHERE version = 3")
    problem(registry.post(f"{M}/aliases/prod/rollback"), 500, "damaged_data")
    check(registry.ctx, repair=True)
    assert registry.call("POST", f"{M}/aliases/prod/rollback")["version"] == 2


@pytest.mark.parametrize("damaged", ["live", "purged", "mark"])
def test_a_state_is_checked_against_its_mark(registry, damaged):
    registry.publish(FILES)
    registry.call("DELETE", M)
    outbox.flush(registry.ctx)
    if damaged != "mark":
        sql(registry.ctx.db, "UPDATE versions SET state = :state", state=damaged)
    else:
        registry.flip_byte("versions/team/net/0000000001.1.json", 30)
    assert check(registry.ctx).affected_versions == ["team/net@1"]
    check(registry.ctx, repair=True)
    assert check(registry.ctx).problems == []
    assert len(registry.items("/trash")) == 1


def test_a_garbled_time_is_damage(local):
    local.user("member")
    sql(local.ctx.db, "UPDATE users SET created_at = '2027-01=04' WHERE name = 'member'")
    assert "not a time" in check(local.ctx).problems[0]
