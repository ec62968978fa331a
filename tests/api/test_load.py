"""What one user's requests can cost the others. benchmarks/load.py has the full sizes."""

import json
import os
import shutil
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import safetensors.numpy
from blake3 import blake3
from pydantic import TypeAdapter

from modelyard.catalog import staging, tables
from modelyard.domain.access import Actor
from modelyard.domain.diff import Diff
from modelyard.domain.names import ModelName
from modelyard.runtime import costs
from modelyard.services.push import reservations
from modelyard.services.versions import diffs
from tests.support.corpus import model_bytes
from tests.support.programs import wait_until
from tests.support.registry import M, problem, push_head, raw_request, running

V = f"{M}/versions/1"
MLP = model_bytes("mlp")


def tensors(count, size=1):
    values = {f"t{n:03}": np.full(size, n, np.float32) for n in range(count)}
    return safetensors.numpy.save(values)


def begin(api, *chunks):
    sizes = {blake3(chunk).hexdigest(): len(chunk) for chunk in chunks}
    layout = {"chunks": sizes, "files": {"f": [[name, 0, size] for name, size in sizes.items()]}}
    return api.post(f"{M}/uploads", json={"layout": layout, "options": {"format": "opaque"}})


def put(api, upload, chunk):
    return api.put(f"{M}/uploads/{upload}/chunks/{blake3(chunk).hexdigest()}", content=chunk)


@contextmanager
def all_work_taken(registry):
    work, done = registry.ctx.memory.work, threading.Event()

    def hold(user):
        with work.claim(user, work.total // 2):
            done.wait(60)

    with ThreadPoolExecutor(2) as pool:
        try:
            pool.map(hold, ("someone", "another"))
            wait_until(lambda: work.held == work.total)
            yield
        finally:
            done.set()


def test_trickling_bodies_take_only_their_users_share(local):
    nobody = local.user("nobody")
    with ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(
                raw_request(local.url, push_head(1 << 24, "/validate"), nobody.token)
            )
        wait_until(lambda: local.ctx.memory.clients.waiting >= 40)
        local.publish(os.urandom(9 << 20), format="opaque")


def test_a_body_that_trickles_is_ended(local_settings):
    local_settings.client_timeout = 1
    with running(local_settings) as registry, raw_request(registry.url, push_head(10**6)) as upload:
        assert b"100 Continue" in upload.recv(100)
        for _ in range(15):
            if registry.ctx.memory.clients.held:
                upload.send(b"x")
                time.sleep(0.2)
        assert registry.ctx.memory.clients.held == 0
        assert b"408" in upload.recv(100)


def test_stalled_downloads_give_way_and_go_on_with_the_right_bytes(local_settings):
    local_settings.memory_budget = 64 << 20  # Room for one download of a user at a time.
    data, head = os.urandom(20 << 20), f"GET /api/v1{V}/content HTTP/1.0\r\nAUTH\r\n\r\n"
    with running(local_settings) as registry, ExitStack() as stack:
        registry.publish(data, format="opaque")
        stalled = [stack.enter_context(raw_request(registry.url, head)) for _ in range(3)]
        assert [each.recv(12) for each in stalled] == [b"HTTP/1.1 200"] * 3
        assert registry.ctx.memory.sending.held <= 8 << 20
        assert registry.get(f"{V}/content").content == data
        for each in stalled:
            with each.makefile("rb") as answer:
                assert answer.read().partition(b"\r\n\r\n")[2] == data


def test_heavy_requests_wait_without_holding_up_light_ones(local):
    local.publish(tensors(2), alias="prod")
    local.publish(tensors(3), alias="prod")
    paths = [f"{V}/statistics/t000", f"{M}/diff?from=1", f"{V}/tensors.safetensors"] * 20
    with ThreadPoolExecutor(len(paths) + 2) as pool:
        with all_work_taken(local):
            answers = [pool.submit(local.get, path) for path in paths]
            answers += [
                pool.submit(local.send_files, to, MLP) for to in ("/validate", f"{M}/versions")
            ]
            wait_until(lambda: local.ctx.memory.work.waiting == len(answers), 20)
            assert local.read("/models")["items"]
            assert local.get(f"{V}/content").content == tensors(2)
        assert all(answer.result().is_success for answer in answers)
    assert local.ctx.memory.work.held == 0


def test_a_request_whose_turn_does_not_come_is_told_to_try_again(local):
    local.publish(tensors(1))
    local.ctx.memory.work.patience = 0.05
    with all_work_taken(local):
        refused = local.get(f"{V}/statistics/t000")
    problem(refused, 429, "too_many_requests")
    assert "retry-after" in refused.headers


def test_urgent_requests_pass_those_that_wait_for_a_locked_catalog(local):
    local.publish(MLP, alias="prod")
    with ThreadPoolExecutor(60) as pool:
        with local.ctx.db.write():
            edits = [pool.submit(local.patch, M, json={"description": "x"}) for _ in range(60)]
            time.sleep(0.5)
            for url in (f"{local.url}/readyz", f"{M}/versions/prod", f"{M}/aliases/prod"):
                assert local.get(url, timeout=5).status_code == 200
        assert all(edit.result().is_success for edit in edits)


def test_a_rollback_passes_requests_that_wait_for_a_hung_store(local, monkeypatch):
    for count in (1, 2):
        local.publish(tensors(count), alias="prod")
    thawed, get = threading.Event(), local.ctx.store.get
    monkeypatch.setattr(local.ctx.store, "get", lambda key: thawed.wait(30) and get(key))
    with ThreadPoolExecutor(90) as pool:
        try:
            paths = [f"{V}/content", f"{V}/statistics/t000", f"{local.url}/readyz"] * 30
            answers = [pool.submit(local.get, path) for path in paths]
            wait_until(lambda: local.ctx.memory.work.waiting)
            assert local.post(f"{M}/aliases/prod/rollback", timeout=5).status_code == 200
            assert local.get(f"{M}/versions/prod", timeout=5).json()["number"] == 1
        finally:
            thawed.set()
        assert all(answer.result().is_success for answer in answers)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", f"{M}/uploads", b'{"layout":{"chunks":{},"files":{"a":[%s0]}}}' % (b"0," * 10**5)),
        ("POST", f"{M}/uploads", b'{"layout":{"chunks":{},"files":{"a":[%s0]}}}' % (b"0," * 10**6)),
        ("POST", f"{M}/uploads", b"{%s}" % b",".join(b'"%d":0' % n for n in range(90_000))),
        ("PATCH", V, b'{"tags":{%s}}' % b",".join(b'"%d":0' % n for n in range(90_000))),
    ],
    ids=["extents", "many extents", "unknown fields", "tags"],
)
def test_many_wrong_values_cost_little(local, method, path, body):
    local.publish(MLP)
    tracemalloc.start()
    try:
        headers = {"Content-Type": "application/json"}
        status = local.request(method, path, content=body, headers=headers).status_code
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert status in (400, 413)
    assert peak < 30 << 20


@pytest.fixture
def small_disk(local, monkeypatch):
    """`room` bytes above the reserve, less what the store holds."""
    usage = shutil.disk_usage(".")

    def disk_usage(_):
        return usage._replace(
            free=local.ctx.settings.disk_reserve + local.room - local.stored_bytes()
        )

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    return local


def test_a_push_that_cannot_fit_is_refused_before_it_is_sent(small_disk):
    small_disk.room = 10 << 20
    with raw_request(small_disk.url, push_head(11 << 20)) as upload:
        assert upload.recv(12) == b"HTTP/1.1 507"
    refused = begin(small_disk, os.urandom(6 << 20), os.urandom(6 << 20))
    assert "reserve" in problem(refused, 507, "storage_full")
    wait_until(lambda: small_disk.count(tables.chunks) == 0, 10)


def test_a_session_that_runs_out_of_disk_frees_what_it_wrote(small_disk):
    small_disk.room = 1 << 20
    for count in (1, 2):
        small_disk.publish(tensors(count), alias="prod")
    before, chunks = small_disk.keys("chunks/"), [os.urandom(1000) for _ in range(2)]
    upload = begin(small_disk, *chunks).json()["id"]
    assert put(small_disk, upload, chunks[0]).status_code == 204
    small_disk.room = 0
    problem(put(small_disk, upload, chunks[1]), 507, "storage_full")
    wait_until(lambda: small_disk.keys("chunks/") == before, 10)
    assert small_disk.post(f"{M}/aliases/prod/rollback").status_code == 200


def test_a_push_that_runs_out_of_disk_frees_what_it_wrote(small_disk, monkeypatch):
    small_disk.room = 10 << 20
    small_disk.publish(tensors(2, 20_000))
    before, write = small_disk.keys("chunks/"), small_disk.ctx.store.put

    def put_while_others_fill_the_disk(*args, **options):
        write(*args, **options)
        small_disk.room = 0

    monkeypatch.setattr(small_disk.ctx.store, "put", put_while_others_fill_the_disk)
    problem(small_disk.push(tensors(30, 20_000)), 507, "storage_full")
    wait_until(lambda: small_disk.keys("chunks/") == before, 10)
    assert small_disk.get(f"{V}/content").content == tensors(2, 20_000)


def test_a_cancelled_session_frees_only_what_nothing_else_needs(registry):
    stored, shared, own = (os.urandom(1000) for _ in range(3))
    registry.publish(stored, format="opaque")
    other, upload = (begin(registry, *c).json()["id"] for c in ([shared], [stored, shared, own]))
    for chunk in (shared, own):
        assert put(registry, upload, chunk).status_code == 204
    problem(registry.user("sam", "writer").delete(f"{M}/uploads/{upload}"), 404)
    registry.call("DELETE", f"{M}/uploads/{upload}")
    wait_until(lambda: len(registry.keys("chunks/")) == 2, 10)
    problem(registry.post(f"{M}/uploads/{upload}/commit"), 404)
    assert registry.call("POST", f"{M}/uploads/{other}/commit")["created"]
    registry.call("DELETE", f"{M}/uploads/{other}")
    assert [registry.get(f"{M}/versions/{n}/content").content for n in (1, 2)] == [stored, shared]


def test_a_commit_under_way_cannot_be_cancelled(local):
    upload = begin(local, b"data").json()["id"]
    put(local, upload, b"data")
    with ThreadPoolExecutor(1) as pool:
        with all_work_taken(local):
            commit = pool.submit(local.call, "POST", f"{M}/uploads/{upload}/commit")
            wait_until(lambda: local.ctx.memory.work.waiting)
            problem(local.delete(f"{M}/uploads/{upload}"), 409, "conflict")
        assert commit.result()["created"]


@contextmanager
def between_batches(monkeypatch, act):
    """Acts once, when the first batch of a push is in."""
    batches = staging.batches

    def interrupted(*args):
        for number, batch in enumerate(batches(*args)):
            if number == 1:
                act()
            yield batch

    monkeypatch.setattr(staging, "BATCH", 4)
    with monkeypatch.context() as patch:
        patch.setattr(staging, "batches", interrupted)
        yield


def test_a_large_push_lets_others_write_and_is_never_seen_in_part(registry, monkeypatch):
    registry.publish(tensors(4, 2000))
    seen, registry.ctx.settings.backend_timeout = [], 0.1

    def meanwhile():
        seen.append(registry.move(1).status_code)
        seen.append(registry.push(tensors(10, 2000)).status_code)  # Its twin.
        seen.append(registry.get(f"{M}/versions/2").status_code)

    with between_batches(monkeypatch, meanwhile):
        registry.publish(tensors(10, 2000))
    assert seen == [200, 503, 404]
    listed = registry.items(f"{M}/versions/2/tensors")
    assert [each["name"] for each in listed] == [f"t{n:03}" for n in range(10)]
    assert [each["number"] for each in registry.items(f"{V}/sharing")] == [2]
    assert registry.push(tensors(10, 2000)).status_code == 200


def test_a_large_push_that_is_given_up_leaves_no_rows(registry, monkeypatch):
    def give_up():
        reservations.settle_abandoned(registry.ctx, -reservations.PATIENCE)

    with between_batches(monkeypatch, give_up):
        problem(registry.push(tensors(10)), 503, "unavailable")
    assert registry.count(tables.tensors) == registry.count(tables.layers) == 0
    assert registry.publish(tensors(10))["number"] == 2


def test_a_long_diff_is_answered_in_pieces(local):
    for size in (1, 2):
        local.publish(tensors(2500, size))
    admin = Actor(1, "admin", "person", admin=True)
    sides = ((ModelName("team", "net"), number) for number in (1, 2))
    whole = TypeAdapter(Diff).dump_json(diffs.diff(local.ctx, admin, *sides, False))
    assert local.get(f"{M}/diff?from=1").content == whole
    assert len(json.loads(whole)["tensors"]) == 2500


def test_ordinary_work_runs_beside_the_largest(local):
    files = {"model.safetensors": tensors(4, 10**6), "tokenizer.json": b"{%s}" % (b" " * 10**6)}
    with local.ctx.memory.work.claim("someone", costs.LARGEST_MODEL):
        local.publish(files)
        assert local.read(f"{V}/statistics/t001")["mean"] == 1
