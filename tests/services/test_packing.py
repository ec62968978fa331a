"""Packing changes what the store holds, and never what a download gets."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from blake3 import blake3

from modelyard.catalog import garbage, tables
from modelyard.domain.clock import now
from modelyard.packing import choice, codec, header
from modelyard.packing.blocks import Block
from modelyard.runtime.context import Context
from modelyard.services.packing import packer
from modelyard.services.upkeep import outbox
from modelyard.services.upkeep.backup import copy_store
from modelyard.services.upkeep.check import check
from modelyard.services.upkeep.gc import collect
from modelyard.settings import Settings
from modelyard.store import chunks
from tests.support.admin import admin, sql
from tests.support.programs import wait_until
from tests.support.registry import M, problem, running

SIZE = 2 * 300 * 300


def tensor(step, seed=0):
    """Weights after so many steps of training."""
    random = np.random.default_rng(seed)
    values = random.normal(0, 0.05, (300, 300))
    for _ in range(step):
        values += random.normal(0, 0.0002, values.shape)
    return values.astype(ml_dtypes.bfloat16)


def model(step, prefix=""):
    return safetensors.numpy.save({f"{prefix}layer.weight": tensor(step)})


def digest(step):
    return blake3(tensor(step).tobytes()).hexdigest()


def stored(registry, step, namespace="team"):
    (key,) = (key for key in registry.keys(f"chunks/{namespace}/") if digest(step) in key)
    return chunks.read(registry.ctx.store, namespace, key.rpartition("/")[2])


def bases(registry, step):
    return [name.partition(".")[0] for name in stored(registry, step).chain]


def train(registry, steps):
    for step in range(steps):
        registry.publish(model(step))
    packer.finish(registry.ctx)


def purge(registry, number):
    registry.call("DELETE", f"{M}/versions/{number}")
    registry.call("POST", f"{M}/versions/{number}/purge")


def assert_whole(registry, *steps):
    for step in steps:
        assert registry.get(f"{M}/versions/{step + 1}/content").content == model(step)
    assert check(registry.ctx, deep=True).problems == []


def test_packing_shrinks_the_store_and_changes_no_answer(registry):
    for step in range(2):
        registry.publish(model(step))
    routes = [f"{M}/versions/2/{each}" for each in ("content", "layout", "tensors/layer.weight")]

    def answers():
        found = [registry.get(route, headers={"Range": "bytes=999-"}) for route in routes]
        return [(each.content, each.headers.get("etag")) for each in found]

    before, plain = answers(), registry.read("/namespaces/team/usage")
    admin("gc")
    assert answers() == before
    assert len(stored(registry, 0).stored.data) < 0.7 * SIZE
    assert len(stored(registry, 1).stored.data) < 0.3 * SIZE
    assert registry.read("/namespaces/team/usage") == plain | {
        "stored_bytes": registry.stored_bytes()
    }
    assert check(registry.ctx).problems == []


def test_a_server_packs_by_itself_unless_told_not_to(local_settings):
    local_settings.pack_after_seconds, local_settings.packing = 0, False
    with running(local_settings) as registry:
        registry.publish(model(0))
        packer.finish(registry.ctx)
        assert registry.stored_bytes() > SIZE
        registry.ctx.settings.packing = True
        wait_until(lambda: registry.stored_bytes() < 0.7 * SIZE)


@pytest.mark.parametrize("named_by", ["parent", "card"])
def test_the_base_is_found_in_another_model_under_other_names(local, named_by):
    local.publish(model(0), "/models/team/base")
    files = {"model.safetensors": model(1, "bert.")}
    if named_by == "card":
        local.publish(files | {"README.md": b"---\nbase_model: Vendor/Base\n---\n"})
    else:
        local.publish(files, parent="team/base@1")
    packer.finish(local.ctx)
    assert bases(local, 1) == [digest(0)]


def test_a_base_is_never_in_another_namespace(local):
    local.publish(model(0), "/models/other/base")
    local.publish(model(1), parent="other/base@1")
    packer.finish(local.ctx)
    assert bases(local, 1) == []


def test_chains_are_short_and_never_loop(registry):
    train(registry, 6)
    registry.publish(model(0))  # Its chunk is the root of the chain before it.
    packer.finish(registry.ctx)
    assert [len(bases(registry, step)) for step in range(6)] == [0, 1, 2, 3, 1, 2]
    assert_whole(registry, *range(6))


def test_a_purged_base_is_freed_and_its_dependents_stay_whole(registry):
    train(registry, 3)
    purge(registry, 1)
    collect(registry.ctx)
    assert not any(digest(0) in key for key in registry.keys("chunks/") + registry.keys("bases/"))
    assert [bases(registry, step) for step in (1, 2)] == [[], [digest(1)]]
    assert_whole(registry, 1, 2)
    for number in (2, 3):
        purge(registry, number)
    collect(registry.ctx)
    assert registry.keys("chunks/") == registry.keys("bases/") == []


def test_a_base_that_the_catalog_forgot_is_not_deleted(registry):
    train(registry, 3)
    sql(registry.ctx.db, "UPDATE chunks SET base_id = NULL")
    for number in (1, 2):
        purge(registry, number)
    registry.ctx.settings.upload_hours = 1e-12
    collect(registry.ctx)
    assert_whole(registry, 2)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("work", [packer.finish, collect])
def test_the_packer_can_be_killed_at_every_step(local_settings, tmp_path, work):
    with running(local_settings) as registry:
        for step in range(2):
            registry.publish(model(step))
        if work is collect:
            packer.finish(registry.ctx)
            purge(registry, 1)
    for last in range(100):
        folder = shutil.copytree(local_settings.data_dir, tmp_path / str(last))
        with closing(Context(local_settings.model_copy(update={"data_dir": folder}))) as ctx:
            steps = itertools.count()

            def dying(original, steps=steps, last=last):
                def call(*arguments, **options):
                    if next(steps) >= last:
                        raise Killed
                    return original(*arguments, **options)

                return call

            with pytest.MonkeyPatch.context() as patch, suppress(Killed):
                for target, name in ((ctx.db, "write"), (ctx.store, "put"), (ctx.store, "delete")):
                    patch.setattr(target, name, dying(getattr(target, name)))
                work(ctx)
            assert check(ctx, deep=True).problems == []
            with ctx.db.write() as tx:
                garbage.end_all_uploads(tx)  # As if their time had passed.
            ctx.settings.upload_hours = 1e-4
            collect(ctx, pack=True)
            assert check(ctx, deep=True).problems == []
            sizes = {each.name.partition(".")[0]: each.size for each in chunks.list_all(ctx.store)}
            assert sizes[digest(1)] < (0.7 if work is collect else 0.3) * SIZE
            if next(steps) <= last:
                break
    assert 5 < last < 99


def test_damage_to_a_base_names_every_version_that_needs_it_and_a_push_heals_it(registry):
    train(registry, 2)
    registry.flip_byte(chunks.describe("team", stored(registry, 0).stored.name), 200)
    problem(registry.get(f"{M}/versions/2/content"), 500, "damaged_data")
    assert check(registry.ctx, deep=True).affected_versions == ["team/net@1", "team/net@2"]
    registry.publish(model(0), "/models/team/again")
    assert_whole(registry, 0, 1)


def test_a_quick_check_finds_a_missing_base(local):
    train(local, 2)
    purge(local, 1)
    outbox.flush(local.ctx)
    local.ctx.store.delete(chunks.describe("team", stored(local, 0).stored.name))
    assert check(local.ctx).affected_versions == ["team/net@2"]


def test_a_copy_alone_rebuilds_differences_and_frees_their_purged_base(
    registry, tmp_path, monkeypatch
):
    train(registry, 3)
    purge(registry, 1)
    outbox.flush(registry.ctx)
    assert (
        copy_store(registry.ctx, str(tmp_path / "copy/store"), quick=False, purge=True).problems
        == []
    )
    for name in ("DATABASE_URL", "STORAGE_URL"):
        monkeypatch.delenv(f"MODELYARD_{name}", raising=False)
    monkeypatch.setenv("MODELYARD_DATA_DIR", str(tmp_path / "copy"))
    admin("rebuild")
    with running(Settings()) as rebuilt:
        assert bases(rebuilt, 2) == [digest(1), digest(0)]
        collect(rebuilt.ctx, pack=True)
        assert bases(rebuilt, 2) == [digest(1)]
        assert rebuilt.read("/namespaces/team/usage")["stored_bytes"] == rebuilt.stored_bytes()
        assert_whole(rebuilt, 1, 2)


def test_a_download_is_packed_on_a_base_only_if_the_caller_holds_it_and_may(registry):
    def fetch(step, **query):
        response = registry.get(f"{M}/versions/{step + 1}/packed/{digest(step)}", params=query)
        found = header.split(response.content, digest(step))
        assert (response.headers["content-type"] == header.MEDIA_TYPE) == bool(found)
        if not found:
            assert response.content == tensor(step).tobytes()
            return "plain"
        base = next((s for s in range(3) if (found[0].base or "").startswith(digest(s))), None)
        held = None if base is None else tensor(base).tobytes()
        assert codec.unpack(*found, held) == tensor(step).tobytes()
        return base

    train(registry, 3)
    assert registry.read(f"{M}/versions/3/packing")["bases"] == {digest(2): digest(1)}
    assert (fetch(0), fetch(2), fetch(2, repack=True)) == (None, "plain", None)
    assert (fetch(2, base=digest(1)), fetch(2, base=digest(0), repack=True)) == (1, 0)
    registry.call("DELETE", f"{M}/versions/2")
    assert fetch(2, base=digest(1), repack=True) is None
    problem(registry.get(f"{M}/versions/1/packed/{digest(2)}"), 404)


def test_the_server_takes_no_packed_chunk_on_trust(registry):
    registry.publish(model(0))
    data = tensor(1).tobytes()
    layout = {"chunks": {digest(1): SIZE}, "files": {"weights": [[digest(1), 0, SIZE]]}}
    begun = registry.call("POST", f"{M}/uploads", layout=layout, options={"format": "opaque"})
    upload = f"{M}/uploads/{begun['id']}"

    def put(content, base_step, named=None):
        base = codec.Base(named or digest(base_step), tensor(base_step).tobytes())
        packed = choice.pack(digest(1), content, Block("w", "bfloat16", (), 0, SIZE), [base])
        return registry.put(f"{upload}/packed/{digest(1)}", content=packed)

    problem(put(tensor(2).tobytes(), 0), 400, "digest_mismatch")
    problem(put(data, 2, named=digest(0)), 400, "digest_mismatch")
    problem(put(data + data, 0), 400, "digest_mismatch")
    assert put(data, 2).json()["missing"] == put(data, 2, "../x\0").json()["missing"] == "base"
    assert put(data, 0).status_code == 204
    registry.call("POST", f"{upload}/commit")
    assert bases(registry, 1) == [digest(0)]
    assert registry.get(f"{M}/versions/2/content").content == data


def test_packers_that_race_cannot_make_two_chunks_each_others_base(registry, monkeypatch):
    for step, name in ((0, M), (1, M), (0, M), (1, "/models/team/copy")):
        registry.publish(model(step), name)
    put = chunks.put_packed

    def slow(*arguments):
        if arguments[-1]:  # While a difference is on its way, other servers pack what is left.
            monkeypatch.undo()
            with ThreadPoolExecutor(1) as pool:
                pool.submit(packer._pack_due, registry.ctx, now(), lambda: None).result()
        return put(*arguments)

    with registry.ctx.db.write() as tx:  # The copy is taken before the version that reverts.
        tx.execute(tables.versions.update().filter_by(number=3).values(pack_at=now()))
    monkeypatch.setattr(chunks, "put_packed", slow)
    packer.finish(registry.ctx)
    assert (bases(registry, 0), bases(registry, 1)) == ([], [digest(0)])
    assert_whole(registry, 0, 1)


def test_a_bucket_with_versioning_does_not_keep_the_plain_form(local_settings, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.url)
    local_settings.storage_url = minio.new_store()
    s3, bucket = minio.client(), local_settings.storage_url.split("/")[2]
    s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    with running(local_settings) as registry:
        train(registry, 1)
        kept = s3.list_object_versions(Bucket=bucket, Prefix="registry/chunks/")["Versions"]
        assert sum(each["Size"] for each in kept) == registry.stored_bytes() < 0.7 * SIZE
