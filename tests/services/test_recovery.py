"""Damage, lost catalogs and moves, through the admin commands."""

import shutil
from contextlib import suppress

import httpx
import pytest

from modelyard.errors import CatalogMismatch
from modelyard.services.upkeep.gc import collect
from modelyard.settings import Settings
from tests.support import exports
from tests.support.admin import admin
from tests.support.corpus import case, model_bytes
from tests.support.messages import linear_stack, matrices
from tests.support.programs import TOKEN, Server
from tests.support.registry import M, problem, running

MLP, LENET = model_bytes("mlp"), model_bytes("lenet")


def fill(registry):
    registry.publish(
        case("lenet_two_file").files, label="one", tag="a=b", input_shape="2x784", commit="abc"
    )
    registry.post(f"{M}/versions/1/quantize")
    registry.publish(exports.sharded(exports.tensors()) | {"č/README": b"text"}, parent="1")
    registry.publish(b"opaque", "/models/other/blob", format="opaque")
    for data in (MLP, LENET):
        registry.call(
            "DELETE", f"{M}/versions/{registry.publish(data, label=f'v{len(data)}')['number']}"
        )
    registry.call("POST", f"{M}/versions/5/purge")


def state(registry):
    versions = registry.items("/versions")
    paths = [f"/models/{v['model']}/versions/{v['number']}" for v in versions]
    parts = [
        [
            registry.get(f"{p}/{part}").content
            for part in ("archive.tar", "layers", "tensors", "parents")
        ]
        for p in paths
    ]
    return versions, parts, registry.items("/trash")


def test_no_route_gives_a_flipped_byte_as_a_success(registry):
    registry.publish(linear_stack(matrices(7, (1500, 1500), (3, 3))))
    V = f"{M}/versions/1"
    routes = [
        "content",
        "files/model.bigdl",
        "archive.tar",
        "tensors/fc1.weight",
        "tensors/fc2.weight",
    ]
    routes += ["tensors.safetensors", "statistics/fc1.weight", "converted/weights.bin"]
    requests = [(route, headers) for route in routes for headers in ({}, {"Range": "bytes=500-"})]
    intact = [registry.get(f"{V}/{route}", headers=headers).content for route, headers in requests]
    for key in registry.keys("chunks/"):
        registry.flip_byte(key, -10)
        failures = 0
        for (route, headers), expected in zip(requests, intact, strict=True):
            failures += 1
            with suppress(httpx.RemoteProtocolError):
                response = registry.get(f"{V}/{route}", headers=headers)
                assert response.content == expected or response.json()["code"] == "damaged_data"
                failures -= response.is_success
        assert failures >= 6
        registry.flip_byte(key, -10)


def test_check_names_the_versions_and_a_push_heals_them(registry):
    registry.publish(MLP)
    (key,) = registry.keys("chunks/")
    registry.publish(MLP, "/models/team/twin")
    registry.publish(LENET, "/models/team/fine")
    registry.flip_byte(key)
    assert admin("check")["problems"] == []
    assert admin("check", "--deep", status=1)["affected_versions"] == ["team/net@1", "team/twin@1"]
    assert registry.push(MLP).status_code == 200

    registry.ctx.store.delete("versions/team/fine/0000000001.json")
    assert admin("check", "--deep", status=1)["problems"] == [
        "the manifest of team/fine@1 is missing"
    ]
    admin("check", "--repair")
    assert admin("check", "--deep")["versions"] == 3


def test_rebuild_brings_back_everything_from_the_store(lose_catalog):
    with running(Settings()) as registry:
        fill(registry)
        before = state(registry)
    lose_catalog()
    with running(Settings()) as registry:
        problem(registry.push(MLP), 503, "catalog_mismatch")
        problem(registry.get(f"{M}/versions/1"), 503, "catalog_mismatch")
        with pytest.raises(CatalogMismatch):
            collect(registry.ctx)
        assert admin("rebuild")["versions"] == 5
        assert admin("rebuild")["versions"] == 0
        assert state(registry) == before
        problem(registry.push(MLP, label=f"v{len(LENET)}"), 409)
        assert registry.publish(LENET)["number"] == 6
        registry.call("POST", f"{M}/versions/4/restore")
        assert registry.get(f"{M}/versions/4/content").content == MLP
        admin("gc")
        assert admin("check", "--deep")["versions"] == 6


def test_an_old_backup_is_brought_up_to_the_store(lose_catalog, tmp_path):
    with running(Settings()) as registry:
        registry.publish(MLP, alias="old")
        registry.publish(LENET)
        registry.call("DELETE", f"{M}/versions/2")
        admin("backup", tmp_path / "backup")
        registry.call("POST", f"{M}/versions/2/restore")
        registry.call("DELETE", f"{M}/aliases/old")
        registry.call("DELETE", f"{M}/versions/1")
        registry.call("POST", f"{M}/versions/1/purge")
        admin("gc")
        registry.publish(MLP, "/models/team/again")  # The same chunk, under a new key.
        before = state(registry)
    lose_catalog()
    assert admin("restore", tmp_path / "backup")["state_changes"] == 2
    with running(Settings()) as registry:
        assert state(registry) == before
        admin("gc")
        admin("check", "--deep")


def test_a_catalog_that_missed_a_restore_does_not_purge(local_settings, tmp_path):
    catalog = local_settings.data_dir / "catalog.db"
    with running(local_settings) as registry:
        registry.publish(MLP)
        registry.call("DELETE", M)
    shutil.copy(catalog, tmp_path / "old")
    with running(local_settings) as registry:
        registry.call("POST", f"{M}/restore")
    shutil.copy(tmp_path / "old", catalog)
    local_settings.trash_days = 0
    shutil.rmtree(local_settings.data_dir / "store/journal")  # Only the marks can tell.
    with running(local_settings) as registry:
        assert "older than" in problem(registry.push(LENET, "/models/team/new"), 503)
        problem(registry.post(f"{M}/versions/1/purge"), 503, "catalog_mismatch")
        with pytest.raises(CatalogMismatch):
            collect(registry.ctx)
        assert registry.stored_bytes() == len(MLP)


def test_moving_to_postgres_and_s3_keeps_aliases_tokens_and_history(
    postgres, minio, tmp_path, monkeypatch
):
    monkeypatch.setenv("MODELYARD_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("MODELYARD_ADMIN_TOKEN", TOKEN)
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.url)
    with running(Settings()) as registry:
        fill(registry)
        registry.user("lead", "maintainer").move(1, reason="first")
        registry.call("PUT", f"{M}/gates/prod", finite=True)
        token = registry.call("POST", "/tokens", user="lead")["token"]
        before = (
            state(registry),
            registry.items(f"{M}/history"),
            registry.items("/events", namespace="team"),
        )
    store = minio.new_store()
    assert admin("copy-store", store)["objects"] > admin("copy-store", store)["objects"] == 0
    admin("backup", tmp_path / "backup")
    shutil.rmtree(tmp_path / "data")
    monkeypatch.setenv("MODELYARD_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("MODELYARD_STORAGE_URL", store)
    admin("restore", tmp_path / "backup")
    with running(Settings()) as registry:
        assert (
            state(registry),
            registry.items(f"{M}/history"),
            registry.items("/events", namespace="team"),
        ) == before
        assert registry.with_token(token).publish(MLP, alias="prod")["number"] == 6
    admin("check", "--deep")


def test_a_server_older_than_its_store_refuses_to_start(environment):
    with running(Settings()) as registry:
        registry.ctx.store.put("modelyard.json", [b'{"format": 3}'])
    with pytest.raises(RuntimeError, match="newer Modelyard"), Server(environment):
        pass


def test_a_rebuild_that_is_run_again_still_finds_the_parents(lose_catalog):
    with running(Settings()) as registry:
        registry.publish(MLP)
        registry.publish(LENET, parent="1")
        registry.publish(MLP)
    lose_catalog()
    with running(Settings()) as registry:
        registry.flip_byte(key := "versions/team/net/0000000003.json")
        admin("rebuild", status=1)
        registry.flip_byte(key)
        assert admin("rebuild")["versions"] == 1
        assert registry.items(f"{M}/versions/2/parents") == [{"model": "team/net", "number": 1}]
