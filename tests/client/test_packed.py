"""Chunks that cross the network packed, alone or as differences."""

import hashlib
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

from modelyard import errors
from modelyard.client import Client, chunks, credentials, folders, held, layouts, pace
from modelyard.services.upkeep import gc
from tests.support.corpus import contents, write
from tests.support.programs import TOKEN
from tests.support.registry import M
from tests.support.wire import Relay

SIZE = 4 * 4 * 200_000


def model(step, prefix=""):
    """Each step moves every weight a little, as training does."""
    tensors = {}
    for index in range(4):
        start = np.random.default_rng(index).normal(0, 0.05, 200_000).astype("float32")
        moves = np.random.default_rng([index, step]).integers(0, 200, start.size, "uint32")
        tensors[f"{prefix}layer.{index}.weight"] = (start.view("uint32") + moves).view("float32")
    return {"model.safetensors": safetensors.numpy.save(tensors)}


@pytest.fixture
def relay(shell):
    with Relay(shell.url) as running:
        yield running


@pytest.fixture
def client(relay, monkeypatch):
    monkeypatch.setattr(pace.Pace, "should_pack", lambda _: True)
    with Client(relay.url, TOKEN, attempts=1) as connected:
        yield connected


@pytest.fixture
def other_machine(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / os.urandom(4).hex()))


def test_a_fine_tune_moves_as_a_difference_each_way(shell, client, relay, other_machine):
    base, tuned = model(0), model(1, "bert.")
    assert 0.7 * SIZE < client.push("team/base", write(Path("a"), base)).sent < 0.9 * SIZE
    relay.reset()
    sent = client.push("team/net", write(Path("b"), tuned)).sent
    assert sent < relay.moved["up"] < 0.35 * SIZE
    assert shell.get(f"{M}/versions/1/content").content == tuned["model.safetensors"]
    other_machine()
    assert client.pull("team/base", "c").fetched < 0.9 * SIZE
    relay.reset()
    assert 0 < client.pull("team/net", "d").fetched < relay.moved["down"] < 0.35 * SIZE
    assert (contents("c"), contents("d")) == (base, tuned)
    assert client.pull("team/net", "e").fetched == 0


def test_files_of_unknown_origin_serve_as_a_base(shell, client):
    for step in (0, 1):
        shell.publish(model(step))
    assert client.pull("team/net", write(Path("out"), model(0))).fetched < 0.35 * SIZE
    assert contents("out") == model(1)


def test_a_pull_over_an_earlier_one_does_not_read_it_through(shell, client, monkeypatch):
    def only_names(name):  # To hash a file, it is called without an argument.
        return hashlib.sha256(name)

    for step in (0, 1):
        shell.publish(model(step))
    client.pull("team/net@1", "out")
    with monkeypatch.context() as patch:
        patch.setattr(layouts, "lay_out", None)
        patch.setattr(folders, "hashlib", SimpleNamespace(sha256=only_names))
        client.pull("team/net@2", "out")
    assert contents("out") == model(1)
    with Path("out/model.safetensors").open("r+b") as file:
        file.write(b"mine")
    with pytest.raises(errors.Conflict):
        client.pull("team/net@1", "out")


def test_a_base_that_rots_unnoticed_does_no_harm(shell, client, monkeypatch):
    monkeypatch.setattr(held.Stamp, "of", lambda path: held.Stamp(path.stat().st_size, 0, 0))
    client.push("team/net", folder := write(Path("a"), model(0)))
    shell.publish(model(1))
    write(folder, model(5))
    for number in (1, 2):
        assert client.pull(f"team/net@{number}", f"out{number}").fetched
        assert contents(f"out{number}") == model(number - 1)


def test_a_base_that_the_server_has_lost_is_given_up(shell, client):
    client.push("team/base", write(Path("a"), model(0)))
    client.delete("team/base@1")
    client.purge("team/base@1")
    gc.collect(shell.ctx)
    assert shell.keys("chunks/") == []
    client.push("team/net", write(Path("b"), model(1)))
    assert shell.get(f"{M}/versions/1/content").content == model(1)["model.safetensors"]


@pytest.mark.parametrize("lacking", ["client", "server"])
def test_either_end_may_lack_packing(shell, client, monkeypatch, other_machine, lacking):
    def old_server(method, path, *arguments, send=client.http.send, **options):
        return send(method, path.replace("/pack", "/no-such-route"), *arguments, **options)

    if lacking == "client":
        monkeypatch.setattr(chunks, "can_pack", lambda: False)
    else:
        monkeypatch.setattr(client.http, "send", old_server)
    assert client.push("team/net", write(Path("a"), model(0))).sent > SIZE
    other_machine()
    assert client.pull("team/net", "out").fetched > SIZE
    assert contents("out") == model(0)


def test_the_record_is_bounded_and_forgets_what_is_gone(client, monkeypatch):
    def records():
        return len(list(credentials.state_folder().glob("held-*")))

    monkeypatch.setattr(held, "_KEPT", 2)
    for name in "abc":
        client.push("team/net", write(Path(name), model(0)))
    assert records() == 2
    for name in "bc":
        Path(name, "model.safetensors").unlink()
    client.push("team/net", "a")
    assert records() == 1


@pytest.mark.parametrize(
    ("link", "server_ms", "pays"), [(125e6, 0, True), (2e9, 0, False), (2e9, 900, False)]
)
def test_packing_stops_where_the_link_is_faster(monkeypatch, link, server_ms, pays):
    clock, size = SimpleNamespace(now=0.0), 16 << 20
    fake = SimpleNamespace(monotonic=lambda: clock.now)
    monkeypatch.setattr(pace, "time", fake)
    monkeypatch.setattr(pace, "_CORES", 2)
    measured = pace.Pace()
    assert measured.should_pack()
    with measured.coding(size):
        clock.now += size / 500e6
    start = clock.now
    clock.now += 6 * size / link + server_ms / 1000
    for _ in range(6):  # At once, so each has a sixth of the link.
        answer = SimpleNamespace(headers={"Server-Timing": f"store;dur={server_ms}"})
        measured.note(start, answer, size)
    assert sum(measured.should_pack() for _ in range(16)) == (16 if pays else 1)
