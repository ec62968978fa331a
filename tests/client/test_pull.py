import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.numpy

from modelyard import errors
from modelyard.client import Client, credentials
from modelyard.client.chunks import Fetcher
from modelyard.client.pull import pull
from tests.client.test_sessions import twins
from tests.support import exports
from tests.support.corpus import contents, model_bytes, write
from tests.support.registry import M

OUT = Path("out")


@pytest.fixture
def client(shell):
    with Client(attempts=1) as connected:
        yield connected


def publish(server, *versions):
    for files in versions:
        server.publish(files, format="opaque")


def test_a_pull_replaces_no_file_of_the_users(shell, client):
    new = {"README.md": b"theirs", "weights": b"new", "docs/a": b"a", "link": b"l"}
    mine = {"README.md": b"mine", "weights": b"old", "docs": b"a file", "other": b"o"}
    publish(shell, new)
    (write(OUT, mine) / "link").symlink_to("absent")
    with pytest.raises(errors.Conflict) as raised:
        client.pull("team/net", OUT)
    assert sorted(raised.value.facts["own_files"]) == ["README.md", "docs", "link", "weights"]
    assert contents(OUT) == mine
    client.pull("team/net", OUT, force=True)
    assert contents(OUT) == new | {"other": b"o"}


def test_a_pull_replaces_what_a_version_holds_or_a_pull_wrote(shell, client):
    publish(shell, {"old name": b"1"}, {"a": b"2"}, {"a": b"3"})
    client.pull("team/net@2", write(OUT, {"a": b"1"}))
    shell.call("DELETE", f"{M}/versions/2")
    client.pull("team/net@3", OUT)
    assert contents(OUT) == {"a": b"3"}
    publish(shell, {"a": b"4"})
    with pytest.raises(errors.Conflict):
        client.pull("team/net", write(OUT, {"a": b"edited"}))


def test_a_file_that_is_saved_during_a_pull_is_kept(shell, client):
    publish(shell, {"a": b"theirs"})
    with pytest.raises(errors.Conflict, match="changed during"):
        client.pull("team/net", OUT, lambda *_: write(OUT, {"a": b"mine"}))
    assert (OUT / "a").read_bytes() == b"mine"


@pytest.mark.parametrize("then", [1, 3])
def test_any_later_pull_clears_what_an_interrupted_one_left(shell, client, monkeypatch, then):
    def interrupt(*_):
        raise KeyboardInterrupt

    publish(shell, {"a": b"1"}, {"deep/b": b"2"}, {"c": b"3"})
    client.pull("team/net@1", OUT)
    with monkeypatch.context() as patch:
        patch.setattr(Fetcher, "fetch", interrupt)
        with pytest.raises(KeyboardInterrupt):
            client.pull("team/net@2", OUT)
    assert len(contents(OUT)) == 2
    client.pull(f"team/net@{then}", OUT)
    assert [path.name for path in OUT.iterdir()] == ["a" if then == 1 else "c"]


def test_a_name_can_change_between_a_file_and_a_folder(shell, client):
    versions = [{"a": b"1"}, {"a/b/c": b"2"}, {"a": b"3"}]
    for files in versions:
        publish(shell, files)
        client.pull("team/net", OUT)
        assert contents(OUT) == files


def test_empty_folders_and_executable_bits_survive(client):
    def state(folder):
        return {
            path.relative_to(folder).as_posix(): path.is_dir() or path.stat().st_mode & 0o777
            for path in folder.rglob("*")
        }

    source = write(Path("in"), {"net/1/model.bigdl": model_bytes("mlp"), "run.sh": b"#!/bin/sh"})
    (source / "ensemble/1").mkdir(parents=True)
    for mode in (0o755, 0o644, 0o755):
        (source / "run.sh").chmod(mode)
        client.push("team/net", source)
        client.pull("team/net", OUT)
        assert state(OUT) == state(source)
        (empty,) = (source / "ensemble").iterdir()
        empty.rename(source / "ensemble" / f"{empty.name}0")


def test_only_some_files_are_pulled(shell, client):
    publish(shell, {"MLmodel": b"m", "data/a": b"a", "data2": b"b"})
    client.pull("team/net", OUT, only=["MLmodel"])
    client.pull("team/net", OUT, only=["data"])
    assert contents(OUT) == {"MLmodel": b"m", "data/a": b"a"}
    with pytest.raises(errors.NotFound):
        client.pull("team/net", OUT, only=["dat"])


def test_a_folder_that_is_gone_leaves_no_record(shell, client):
    publish(shell, {"a": b"1"})
    client.pull("team/net", "first").folder.rename("moved")
    client.pull("team/net", "second")
    assert len(list(credentials.state_folder().glob("pulled-*"))) == 1


def test_a_watched_folder_switches_in_one_step(shell, client, monkeypatch):
    def looking(*arguments):
        seen.append(contents(OUT))
        if not notes:
            raise errors.Unavailable("down")
        return fetch(*arguments)

    (base, tuned), notes, seen, fetch = twins(), [], [], Fetcher.fetch
    first, second = {"base.bigdl": base}, {"tuned.bigdl": tuned}
    shell.publish(first, alias="prod")
    switches = client.watch("team/net@prod", OUT, 0.01, notify=notes.append)
    assert (next(switches).version.number, contents(OUT)) == (1, first)
    shell.publish(second, alias="prod")
    with monkeypatch.context() as patch:
        patch.setattr(Fetcher, "fetch", looking)
        assert 0 < next(switches).fetched < len(tuned) / 10
    assert (contents(OUT), len(notes)) == (second, 1)
    assert seen
    assert all(each == first for each in seen)
    client.rollback("team/net", "prod")
    assert (next(switches).fetched, contents(OUT)) == (0, first)
    shell.publish(model_bytes("mlp"), alias="prod")
    next(switches)
    assert sorted(path.name[0] for path in Path(".out.versions").iterdir()) == ["1", "3"]


def test_a_watch_refuses_a_folder_in_use_and_a_misspelt_alias(shell, client):
    shell.publish(model_bytes("mlp"), alias="prod")
    with pytest.raises(errors.Conflict):
        next(client.watch("team/net@prod", write(OUT, {"mine": b""})))
    with pytest.raises(errors.NotFound):
        next(client.watch("team/net@prd", "new"))


def test_the_command_watches(shell):
    shell.publish(model_bytes("mlp"), alias="prod")
    command = [sys.executable, "-m", "modelyard", "pull", "team/net@prod", "--watch"]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
    with subprocess.Popen(
        ["timeout", "60", *command, "--interval=0.1"], stdout=subprocess.PIPE, env=environment
    ) as watcher:
        try:
            assert b"team/net@1" in watcher.stdout.readline()
            shell.publish(model_bytes("lenet"), alias="prod")
            assert b"team/net@2" in watcher.stdout.readline()
        finally:
            watcher.terminate()
    assert list(contents("net").values()) == [model_bytes("lenet")]


def test_a_pull_stays_in_its_folder_and_checks_what_it_gets(shell, tmp_path):
    shell.publish({"model.bigdl": model_bytes("mlp"), "notes/a.txt": b"a"})
    out, outside = tmp_path / "out", write(tmp_path / "outside", {"kept": b""})
    with Client() as client:
        version = client.resolve("team/net")
        for changed, error in (({"path": "../up"}, "leave"), ({"sha256": "0" * 64}, "SHA-256")):
            lying = replace(version, files=[replace(version.files[0], **changed)])
            with pytest.raises(errors.ModelyardError, match=error):
                pull(client.http, lying, out, lambda *_: None)
        assert not list(out.iterdir())
        (out / "notes").symlink_to(outside)
        with pytest.raises(errors.InvalidRequest, match="outside"):
            client.pull("team/net", out)
    assert contents(outside) == {"kept": b""}


def test_a_pull_removes_only_what_a_pull_wrote_and_nobody_changed(shell, tmp_path):
    old = {"model.safetensors": safetensors.numpy.save(exports.tensors()), "a.txt": b"a"}
    new, mine = exports.sharded(exports.tensors(1)), {"a.txt": b"b", "mine.onnx": b""}
    shell.publish(old | {"shared.txt": b"s"})
    shell.publish({"shared.txt": b"s"}, "/models/team/other", format="opaque")
    shell.publish(new)
    with Client() as client:
        client.pull("team/net@1", tmp_path / "out")
        client.pull("team/other", tmp_path / "out")
        removed, warning = client.pull("team/net@2", write(tmp_path / "out", mine)).notes
    assert contents(tmp_path / "out") == new | mine | {"shared.txt": b"s"}
    assert ("model.safetensors" in removed, "mine.onnx" in warning) == (True, True)
