import random
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import safetensors.numpy
from blake3 import blake3

from modelyard import errors
from modelyard.catalog import garbage
from modelyard.client import Client, layouts
from modelyard.domain.gates import Rules
from modelyard.domain.names import ModelName
from modelyard.errors import InvalidModel, NotFound
from modelyard.formats import inspect, layout_process
from modelyard.services.access import tokens
from modelyard.services.push import publish, sessions
from modelyard.services.upkeep import gc
from modelyard.services.upkeep.gc import collect
from tests.conftest import installed
from tests.support.building import Builder, as_bytes
from tests.support.corpus import broken, contents, model_bytes, write
from tests.support.programs import TOKEN, Nginx, Server
from tests.support.registry import M, problem, running

MB = 1_000_000


def twins():
    """Two saves of a model, with other ids and another last layer."""
    base, tuned = (Builder(seed).perceptron(1500, 1500, 1000, 100) for seed in (1, 2))
    for old, new in zip(base.children[:-2], tuned.children, strict=False):
        new.parameters = old.parameters
    return as_bytes(base), as_bytes(tuned)


def large(megabytes):
    """Noise, which packing cannot shrink."""
    data = Builder().random.integers(0, 256, megabytes * MB, "uint8")
    return {"model.safetensors": safetensors.numpy.save({"weight": data})}


def test_a_fine_tune_moves_only_its_new_tensors(client, relay, tmp_path, monkeypatch):
    def at(machine):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / machine))

    base, tuned = twins()
    allowed = 100 * 1001 * 4 + len(tuned) // 100
    client.push("team/net", write(tmp_path / "a", {"base.bigdl": base}))
    client.pull("team/net", tmp_path / "out")
    at("trainer")
    relay.reset()
    client.push("team/net", write(tmp_path / "b", {"tuned.bigdl": tuned}))
    assert relay.moved["up"] < allowed
    at("one without a record")
    relay.reset()
    client.pull("team/net@2", tmp_path / "out")
    assert relay.moved["down"] < allowed
    assert contents(tmp_path / "out")["tuned.bigdl"] == tuned


def test_a_push_and_a_pull_that_were_cut_off_move_only_the_rest(
    client, relay, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr("modelyard.client.sessions.PARALLEL", 1)
    monkeypatch.setattr("modelyard.client.pull.PARALLEL", 1)
    files = large(60)
    folder = write(tmp_path / "in", files)
    relay.reset(limit=35 * MB)
    with pytest.raises(errors.Unavailable):
        client.push("team/net", folder)
    with running(settings) as replica, Client(replica.url, TOKEN) as other:
        assert replica.items("/versions") == []
        gc.collect(replica.ctx)
        assert 20 * MB < other.push("team/net", folder).sent < 30 * MB

    shutil.rmtree(folder)
    relay.reset(limit=35 * MB)
    with pytest.raises(errors.Unavailable):
        client.pull("team/net", tmp_path / "out")
    assert not (tmp_path / "out/model.safetensors").exists()
    relay.reset()
    client.pull("team/net", tmp_path / "out")
    assert 20 * MB < relay.moved["down"] < 30 * MB
    assert contents(tmp_path / "out") == files


def test_a_long_commit_is_polled(client, tmp_path, monkeypatch):
    statuses, polled = [], threading.Event()
    send, finish = client.http.send, publish.publish

    def counting(method, path, *arguments, **options):
        response = send(method, path, *arguments, **options)
        if path.endswith("/commit"):
            statuses.append(response.status)
            if statuses.count(202) == 2:
                polled.set()
        return response

    def slow(*arguments, **options):
        polled.wait(20)
        return finish(*arguments, **options)

    monkeypatch.setattr(sessions, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(publish, "publish", slow)
    monkeypatch.setattr(client.http, "send", counting)
    pushed = client.push("team/net", write(tmp_path / "in", large(2)), alias="prod")
    assert (statuses[:2], statuses[-1]) == ([202, 202], 200)
    assert (pushed.created, pushed.version.aliases) == (True, ["prod"])
    again = client.push("team/net", tmp_path / "in", alias="prod")
    assert (again.created, again.sent, again.version.number) == (False, 0, 1)


def rewrite(path):
    with path.open("r+b") as file:
        file.seek(-100, 2)
        file.write(bytes(100))


def truncate(path):
    path.write_bytes(b"")


@pytest.mark.parametrize("change", [rewrite, truncate])
@pytest.mark.parametrize("moment", ["cutting", "sending", "sent"])
def test_a_file_that_changes_during_a_push_makes_no_version(
    shell, tmp_path, monkeypatch, change, moment
):
    path, lay_out = write(tmp_path / "in", large(10)) / "model.safetensors", layouts.lay_out

    def cutting(*arguments):
        if moment == "cutting":
            change(path)
        return lay_out(*arguments)

    def progress(done, total):
        if moment == {0: "sending", total: "sent"}.get(done):
            change(path)

    monkeypatch.setattr(layouts, "lay_out", cutting)
    with Client() as client, pytest.raises(errors.Conflict, match="changed during the push"):
        client.push("team/net", path, progress=progress)
    gc.collect(shell.ctx)  # The session was cancelled, so it holds no chunk back.
    assert (shell.items("/versions"), shell.keys("chunks/")) == ([], [])


def test_a_mapped_file_that_is_cut_short_kills_only_the_reader(shell, tmp_path, monkeypatch):
    path = write(tmp_path / "in", large(2)) / "model.safetensors"
    saboteur = (
        "import os; from modelyard.formats import layout_process as p; read = p.inspect; "
        f"p.inspect = lambda *a, **k: os.truncate({str(path)!r}, 0) or read(*a, **k); p.main()"
    )
    monkeypatch.setattr(layouts, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(layouts, "LEASED_BYTES", 0)
    monkeypatch.setattr(layouts, "_PROGRAM", saboteur)
    with Client() as client, pytest.raises(errors.Conflict, match="changed during the push"):
        client.push("team/net", path)


def test_a_writer_waits_while_a_file_is_mapped_in_this_process(shell, tmp_path, monkeypatch):
    path, sizes = write(tmp_path / "in", large(2)) / "model.safetensors", []
    writer = threading.Thread(target=truncate, args=(path,))

    def racing(*arguments, **options):
        writer.start()
        writer.join(0.3)
        sizes.append(path.stat().st_size)
        assert sizes[0], "touching the file now would kill the tests"
        return inspect(*arguments, **options)

    def lay_out(*arguments, original=layouts.lay_out):
        found = original(*arguments)
        writer.join()
        return found

    monkeypatch.setattr(layout_process, "inspect", racing)
    monkeypatch.setattr(layouts, "lay_out", lay_out)
    with Client() as client, pytest.raises(errors.Conflict, match="changed during the push"):
        client.push("team/net", path)
    assert sizes[0] > 2 * MB


def test_a_process_cuts_large_files_as_the_server_does(shell, tmp_path, monkeypatch):
    base, _ = twins()
    shell.publish({"net.bigdl": base})
    write(Path(), {"net.bigdl": base, "json.py": b"raise SystemExit"})
    monkeypatch.setattr(layouts, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(layouts, "LEASED_BYTES", 0)
    with Client() as client:
        assert client.push("team/other", "net.bigdl").sent == 0


@pytest.mark.parametrize("fault", [InvalidModel("too new"), KeyError("a bug"), ImportError("h5py")])
def test_the_servers_verdict_counts(shell, tmp_path, monkeypatch, fault):
    def refuse(files, format=None, primary=None):
        if format != "opaque":
            raise fault
        return inspect(files, format=format)

    monkeypatch.setattr(layout_process, "inspect", refuse)
    sound = large(2)["model.safetensors"]
    folder = write(tmp_path, {"sound.safetensors": sound, "short.safetensors": sound[:-1]})
    with Client() as client:
        assert client.push("team/net", folder / "sound.safetensors").version.parameter_count
        with pytest.raises(InvalidModel, match=r"short\.safetensors"):
            client.push("team/net", folder / "short.safetensors")


def test_a_client_without_readers_pushes_and_pulls(shell, tmp_path, monkeypatch):
    monkeypatch.setattr(layout_process, "lay_out", lambda *_, **__: __import__("no_numpy"))
    files = large(10) | {"a.txt": b"a", "empty": b""}
    with Client() as client:
        version = client.push("team/net", write(tmp_path / "in", files)).version
        shutil.rmtree(tmp_path / "in")
        client.pull("team/net", tmp_path / "out")
    assert (version.format, contents(tmp_path / "out")) == ("safetensors", files)


def test_a_push_mends_a_damaged_chunk(client, registry, tmp_path):
    files = large(10)
    client.push("team/net", write(tmp_path / "in", files))
    registry.flip_byte(registry.keys("chunks/")[0])
    assert client.push("team/net", tmp_path / "in", label="again").sent
    shutil.rmtree(tmp_path / "in")
    client.pull("team/net@1", tmp_path / "out")
    assert contents(tmp_path / "out") == files


def test_a_large_push_passes_a_proxy_that_limits_bodies(tmp_path):
    files = large(40)
    with (
        Server({"MODELYARD_ROOT_PATH": "/registry"}) as server,
        installed(lambda: Nginx(server.url)) as proxy,
        Client(proxy.url, TOKEN) as client,
    ):
        with pytest.raises((errors.TooLarge, errors.Unavailable)):
            client.http.send("POST", f"{M}/versions", body=files["model.safetensors"])
        client.push("team/net", write(tmp_path / "in", files))
        shutil.rmtree(tmp_path / "in")
        client.pull("team/net", tmp_path / "out")
    assert contents(tmp_path / "out") == files


def announce(api, data, model=M):
    digest = blake3(data).hexdigest()
    layout = {"chunks": {digest: len(data)}, "files": {"m.bigdl": [[digest, 0, len(data)]]}}
    return f"{model}/uploads/{api.call('POST', f'{model}/uploads', layout=layout)['id']}", digest


def test_the_server_takes_no_clients_word(registry):
    data = model_bytes("mlp")[:-9]
    upload, digest = announce(registry, data[1:])
    assert "not sent" in problem(registry.post(f"{upload}/commit"), 409)
    upload, digest = announce(registry, data)
    problem(registry.put(f"{upload}/chunks/{digest}", content=data[::-1]), 400, "digest_mismatch")
    assert registry.put(f"{upload}/chunks/{digest}", content=data).status_code == 204
    problem(registry.user("colleague", "writer").post(f"{upload}/commit"), 404)
    problem(registry.post(f"{upload}/commit"), 422, "invalid_model")
    assert registry.items("/versions") == []
    gc.collect(registry.ctx)
    assert registry.keys("chunks/") == []


def test_knowing_digests_tells_nothing_of_another_namespace(registry):
    registry.publish(twins()[0])
    layout = registry.read(f"{M}/versions/1/layout")
    outsider, own = registry.user("outsider", "maintainer", "other"), "/models/other/net"
    outsider.publish(model_bytes("mlp"), own)
    upload = outsider.call("POST", f"{own}/uploads", layout=layout)
    assert sorted(upload["missing"]) == sorted(layout["chunks"])
    problem(outsider.post(f"{own}/uploads/{upload['id']}/commit"), 409)
    unknown = random.Random(0).randbytes(32).hex()
    for digest in layout["chunks"]:
        for model in (M, own):
            stored, absent = (
                problem(outsider.get(f"{model}/versions/1/chunks/{each}"), 404)
                for each in (digest, unknown)
            )
            assert stored.replace(digest, unknown) == absent


def test_errors_carry_the_servers_code_and_cause(shell, tmp_path):
    with Client() as client, pytest.raises(errors.InvalidModel, match="empty file") as raised:
        client.push("team/net", write(tmp_path / "in", broken("empty")))
    assert raised.value.code == "invalid_model"


def test_a_newer_servers_fields_are_overlooked():
    assert Client().http.parse(Rules, b'{"approvals": 2, "of_a_later_release": 1}').approvals == 2


def test_importing_the_client_loads_no_server_code():
    code = "import sys, modelyard.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "urllib3" in loaded
    assert not loaded & {"fastapi", "sqlalchemy", "boto3", "numpy", "modelyard.services"}


def test_a_chunk_that_outlasts_its_upload_touches_no_other(registry):
    digest, actor = blake3(b"late").hexdigest(), tokens.verify(registry.ctx, TOKEN, "")
    layout = {"chunks": {digest: 4}, "files": {"a": [[digest, 0, 4]]}}
    upload = registry.call("POST", f"{M}/uploads", layout=layout)["id"]
    slot = sessions.admit_chunk(registry.ctx, actor, ModelName("team", "net"), upload, digest)
    with registry.ctx.db.write() as tx:
        garbage.end_all_uploads(tx)
    collect(registry.ctx)
    registry.publish(b"another's bytes", "/models/other/net", format="opaque")
    with pytest.raises(NotFound, match="ended"):
        sessions.put_chunk(registry.ctx, slot, [b"late"])
    assert list(registry.read("/models/other/net/versions/1/layout")["chunks"].values()) == [15]


def test_files_that_were_cut_at_even_steps_count_once_against_the_quota(registry):
    """That is how a browser cuts them."""
    data = large(3)["model.safetensors"]
    registry.call("PUT", "/namespaces/team", quota=4 * MB)

    def upload(data):
        digest = blake3(data).hexdigest()
        files = {"model.safetensors": [[digest, 0, len(data)]]}
        layout = {"chunks": {digest: len(data)}, "files": files}
        begun = registry.post(f"{M}/uploads", json={"layout": layout, "options": {}})
        if not begun.is_success:
            return begun
        path = f"{M}/uploads/{begun.json()['id']}"
        registry.put(f"{path}/chunks/{digest}", content=data).raise_for_status()
        return registry.post(f"{path}/commit")

    assert upload(data).json()["version"]["number"] == 1
    for _ in range(200):
        if (used := registry.read("/namespaces/team/usage")["quota_bytes"]) == len(data):
            break
        time.sleep(0.05)
    assert used == len(data)
    assert registry.get(f"{M}/versions/1/content").content == data
    problem(upload(large(2)["model.safetensors"]), 507, "quota_exceeded")
