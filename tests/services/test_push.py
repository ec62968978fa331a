"""The order of a push, with a failure forced at each step."""

import hashlib
import json
import shutil
from datetime import timedelta

import pytest

from modelyard.catalog import reservations, tables
from modelyard.domain.clock import now
from modelyard.errors import Unavailable
from modelyard.services.push import reservations as pending
from tests.support.corpus import case, model_bytes
from tests.support.registry import M, problem, running

MLP, LENET = model_bytes("mlp"), model_bytes("lenet")


def push_failing_at(registry, target, name):
    def fail(*_, **options):
        raise Unavailable("an outage")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(target, name, fail)
        problem(registry.push(MLP, label="one", alias="prod"), 503, "unavailable")
    problem(registry.get(M), 404)
    assert registry.items("/models") == []


def test_a_push_that_fails_on_a_chunk_takes_no_number(registry):
    push_failing_at(registry, registry.ctx.store, "put")
    assert registry.count(tables.leases) == 0
    assert registry.publish(MLP)["number"] == 1
    assert registry.get(f"{M}/versions/1/content").content == MLP


def test_a_reservation_with_a_manifest_is_completed(registry):
    push_failing_at(registry, reservations, "end")
    pending.settle_abandoned(registry.ctx, timedelta(0))
    assert registry.get(f"{M}/versions/prod/content").content == MLP


def test_a_reservation_without_a_manifest_is_dropped_for_good(registry):
    push_failing_at(registry, registry.ctx.store, "create")
    with registry.ctx.db.read() as db:
        (stalled,) = reservations.made_before(db, now())
    pending.settle_abandoned(registry.ctx, timedelta(0))
    assert registry.publish(MLP, label="one")["number"] == 2

    with pytest.raises(Unavailable, match="given up"):  # The push was only slow, and goes on.
        pending.complete(registry.ctx, stalled)
    assert [version["number"] for version in registry.items(f"{M}/versions")] == [2]


def test_a_retry_finishes_a_push_that_died(registry):
    push_failing_at(registry, registry.ctx.store, "create")
    response = registry.push(MLP, label="one", alias="prod")
    assert (response.status_code, response.json()["number"]) == (200, 1)
    assert registry.get(f"{M}/versions/prod/content").content == MLP


def test_the_store_alone_gives_the_files_back(registry):
    files = case("lenet_two_file").files
    registry.publish(files)
    store = registry.ctx.store
    manifest = json.loads(store.get("versions/team/net/0000000001.json"))
    for file in manifest["files"]:
        data = b"".join(
            store.get(f"chunks/team/{name[:2]}/{name}")[offset : offset + length]
            for name, offset, length in file["extents"]
        )
        assert data == files.pop(file["path"])
        assert hashlib.sha256(data).hexdigest() == file["sha256"]
    assert files == {}


def test_a_new_catalog_does_not_write_to_a_used_store(local_settings):
    with running(local_settings) as registry:
        registry.publish(MLP)
        before = registry.keys("chunks/")
    (local_settings.data_dir / "catalog.db").unlink()
    with running(local_settings) as registry:
        assert "another catalog" in problem(registry.push(LENET), 503, "catalog_mismatch")
        assert registry.keys("chunks/") == before


def test_a_used_catalog_does_not_write_to_an_empty_store(local_settings):
    with running(local_settings) as registry:
        registry.publish(MLP)
    shutil.rmtree(local_settings.data_dir / "store")
    with running(local_settings) as registry:
        assert "check MODELYARD_STORAGE_URL" in problem(registry.push(MLP), 503, "catalog_mismatch")


def test_an_old_catalog_does_not_reuse_a_number(local_settings, tmp_path):
    catalog, key = local_settings.data_dir / "catalog.db", "versions/team/net/0000000001.json"
    with running(local_settings):
        pass
    shutil.copy(catalog, tmp_path / "backup")
    with running(local_settings) as registry:
        registry.publish(MLP)
        manifest = registry.ctx.store.get(key)
    shutil.copy(tmp_path / "backup", catalog)
    with running(local_settings) as registry:
        assert registry.publish(LENET)["number"] == 2
        assert registry.ctx.store.get(key) == manifest
