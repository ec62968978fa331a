"""What every store must do."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from modelyard.store.blobs import open_store


@pytest.fixture(params=["folder", "minio", "seaweedfs"])
def store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return open_store(str(tmp_path / "store"))
    server = request.getfixturevalue(request.param)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    return open_store(server.new_store())


@pytest.mark.parametrize("size", [0, 1, 8 << 20])
def test_what_is_put_comes_back(store, size):
    data = os.urandom(size)
    store.put("a/b/c", [data[:5], memoryview(data)[5:]])
    assert (store.get("a/b/c"), store.size("a/b/c"), store.size("a/b/d")) == (data, size, None)


def test_put_replaces(store):
    store.put("a/key", [b"old"])
    store.put("a/key", [b"new"])
    assert store.get("a/key") == b"new"


def test_delete_can_be_repeated(store):
    store.put("a/key", [b"x"])
    store.delete("a/key")
    store.delete("a/key")
    assert store.get("a/key") is None


def test_create_never_replaces(store):
    assert store.create("a/key", b"first")
    assert not store.create("a/key", b"second")
    assert store.get("a/key") == b"first"
    assert list(store.list("tmp/")) == []


def test_one_of_racing_creators_wins(store):
    barrier = threading.Barrier(8)

    def create(index):
        barrier.wait(30)
        return store.create("a/key", b"%d" % index)

    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(create, range(8)))
    assert sum(won) == 1
    assert store.get("a/key") == b"%d" % won.index(True)


def test_list_goes_past_one_page_and_keeps_to_its_prefix(store):
    keys = [f"a/{index % 3}/{index}" for index in range(1010)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: store.put(key, [b"xy"]), [*keys, "ab/0", "b/0"]))
    entries = list(store.list("a/"))
    assert sorted(entry.key for entry in entries) == sorted(keys)
    assert {entry.size for entry in entries} == {2}
    assert abs(datetime.now(UTC) - entries[0].modified) < timedelta(minutes=10)
    assert list(store.list("nothing/")) == []
