"""A push that wants a chunk, against the collector that is removing it, in each order."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from modelyard.catalog import chunks, garbage, tables
from modelyard.services.push import chunking
from modelyard.services.upkeep.check import check
from modelyard.services.upkeep.gc import collect
from tests.support.corpus import model_bytes
from tests.support.programs import wait_until
from tests.support.registry import M, problem, running

MLP = model_bytes("mlp")


@pytest.fixture
def orphan(registry):
    """The key of a chunk that nothing needs any more, and that a push of MLP will want."""
    registry.publish(MLP)
    registry.call("DELETE", M)
    registry.call("POST", f"{M}/versions/1/purge")
    (key,) = registry.keys("chunks/")
    return key


@contextmanager
def held(target, name, work, *, after):
    """Start the work, and hold it just before or after its call of `target.name`."""
    original, reached, released = getattr(target, name), threading.Event(), threading.Event()

    def pausing(*arguments):
        setattr(target, name, original)
        result = original(*arguments) if after else None
        reached.set()
        assert released.wait(30)
        return result if after else original(*arguments)

    setattr(target, name, pausing)
    with ThreadPoolExecutor(2) as pool:
        future = pool.submit(work)
        try:
            assert reached.wait(30)
            yield future, pool
        finally:
            released.set()


def assert_whole(registry):
    assert registry.get(f"{M}/versions/2/content").content == MLP
    assert check(registry.ctx, deep=True).problems == []


@pytest.mark.parametrize("after", [False, True])
def test_the_push_has_its_lease_first(registry, orphan, after):
    with held(chunking, "write", lambda: registry.publish(MLP), after=after) as (push, _):
        assert collect(registry.ctx).objects == 0
    push.result()
    assert registry.keys("chunks/") == [orphan]
    assert_whole(registry)


def test_the_collector_comes_while_the_lease_is_not_yet_committed(registry, orphan):
    with held(chunks, "lease", lambda: registry.publish(MLP), after=True) as (push, pool):
        collecting = pool.submit(collect, registry.ctx)
        if not registry.ctx.db.is_sqlite:  # There, it waits for the one writer.
            collecting.result()
    push.result()
    assert collecting.result().objects == 0
    assert_whole(registry)


def test_the_push_comes_while_the_retirement_is_not_yet_committed(registry, orphan):
    with held(garbage, "retire", lambda: collect(registry.ctx), after=True) as (collecting, pool):
        push = pool.submit(registry.publish, MLP)
        if not registry.ctx.db.is_sqlite:
            with registry.ctx.db.read() as db:
                wait_until(
                    lambda: db.exec_driver_sql("SELECT 1 FROM pg_locks WHERE NOT granted").first()
                )
    push.result()
    assert collecting.result().objects == 1
    assert orphan not in registry.keys("chunks/")
    assert_whole(registry)


def test_a_delete_that_arrives_after_the_chunk_was_written_again(registry, orphan):
    with held(registry.ctx.store, "delete", lambda: collect(registry.ctx), after=False) as (
        collecting,
        _,
    ):
        registry.publish(MLP)
        assert len(registry.keys("chunks/")) == 2
    assert collecting.result().objects == 1
    assert_whole(registry)


def test_a_push_that_outlasts_its_lease_fails_cleanly(registry, orphan):
    registry.ctx.settings.upload_hours = 1e-12
    with held(chunking, "write", lambda: registry.push(MLP), after=True) as (push, _):
        assert collect(registry.ctx).dead_uploads == 1
    assert "expired" in problem(push.result(), 503)
    registry.ctx.settings.upload_hours = 1
    registry.publish(MLP)
    assert_whole(registry)


def test_what_dead_processes_left_goes_and_foreign_files_stay(registry, monkeypatch):
    monkeypatch.setattr(garbage, "BATCH", 2)
    registry.publish(MLP)
    store, kept = registry.ctx.store, registry.keys("chunks/")
    for key in (
        *(f"chunks/team/00/{'0' * 64}.{n}" for n in range(5)),
        "tmp/left",
        "chunks/team/.DS_Store",
    ):
        store.put(key, [b"x"])
    assert collect(registry.ctx).objects == 0
    registry.ctx.settings.upload_hours = 1e-12
    assert collect(registry.ctx).objects == 6
    assert registry.keys("chunks/") == ["chunks/team/.DS_Store", *kept]


def test_collection_runs_by_itself(local_settings):
    local_settings.gc_minutes, local_settings.trash_days = 0.001, 0
    with running(local_settings) as registry:
        registry.publish(MLP)
        registry.call("DELETE", M)
        wait_until(lambda: registry.keys("chunks/") == [])
        assert registry.count(tables.chunks) == 0
