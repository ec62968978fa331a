import random
import subprocess
import sys
from dataclasses import replace

import onnx
import pytest
import safetensors.numpy
from blake3 import blake3

from modelyard import errors
from modelyard.catalog import garbage
from modelyard.client import Client, pulling, pushing
from modelyard.domain.names import ModelName
from modelyard.errors import InvalidModel, NotFound
from modelyard.services.access import tokens
from modelyard.services.push import sessions
from modelyard.services.upkeep import gc
from modelyard.services.upkeep.gc import collect
from tests.conftest import installed
from tests.support import exports
from tests.support.building import Builder, as_bytes
from tests.support.corpus import broken, case, contents, model_bytes, write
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
    data = Builder().random.random(megabytes * MB // 4, "float32")
    return {"model.safetensors": safetensors.numpy.save({"weight": data})}


def test_a_fine_tune_moves_only_its_new_tensors(client, relay, tmp_path):
    base, tuned = twins()
    allowed = 100 * 1001 * 4 + len(tuned) // 100
    client.push("team/net", write(tmp_path / "a", {"base.bigdl": base}))
    client.pull("team/net", tmp_path / "out")
    relay.reset()
    client.push("team/net", write(tmp_path / "b", {"tuned.bigdl": tuned}))
    assert relay.moved["up"] < allowed
    relay.reset()
    client.pull("team/net@2", tmp_path / "out")
    assert relay.moved["down"] < allowed
    assert contents(tmp_path / "out") == {"tuned.bigdl": tuned}


def test_transfers_that_were_cut_off_move_only_the_rest(
    client, relay, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(pushing, "PARALLEL", 1)
    monkeypatch.setattr(pulling, "PARALLEL", 1)
    files = large(60)
    folder = write(tmp_path / "in", files)
    relay.reset(limit=35 * MB)
    with pytest.raises(errors.Unavailable):
        client.push("team/net", folder)
    with running(settings) as replica, Client(replica.url, TOKEN) as other:
        assert replica.items("/versions") == []
        gc.collect(replica.ctx)
        assert 20 * MB < other.push("team/net", folder).sent < 30 * MB

    relay.reset(limit=35 * MB)
    with pytest.raises(errors.Unavailable):
        client.pull("team/net", tmp_path / "out")
    assert not (tmp_path / "out/model.safetensors").exists()
    relay.reset()
    client.pull("team/net", tmp_path / "out")
    assert 20 * MB < relay.moved["down"] < 30 * MB
    assert contents(tmp_path / "out") == files


def test_a_long_commit_is_polled(client, tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "POLL_SECONDS", 0.001)
    pushed = client.push("team/net", write(tmp_path / "in", large(20)), alias="prod")
    assert (pushed.created, pushed.version.aliases) == (True, ["prod"])
    again = client.push("team/net", tmp_path / "in", alias="prod")
    assert (again.created, again.sent, again.version.number) == (False, 0, 1)


def test_a_push_mends_a_damaged_chunk(client, registry, tmp_path):
    files = large(10)
    client.push("team/net", write(tmp_path / "in", files))
    registry.flip_byte(registry.keys("chunks/")[0])
    assert client.push("team/net", tmp_path / "in", label="again").sent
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


def test_a_pull_stays_in_its_folder_and_checks_what_it_gets(shell, tmp_path):
    shell.publish({"model.bigdl": model_bytes("mlp"), "notes/a.txt": b"a"})
    out, outside = tmp_path / "out", write(tmp_path / "outside", {"kept": b""})
    with Client() as client:
        version = client.resolve("team/net")
        for changed, error in (({"path": "../up"}, "leave"), ({"sha256": "0" * 64}, "SHA-256")):
            lying = replace(version, files=[replace(version.files[0], **changed)])
            with pytest.raises(errors.ModelyardError, match=error):
                pulling.pull(client.http, f"{M}/versions/1", lying, out, lambda *_: None)
        assert not (out / "model.bigdl").exists()
        (out / "notes").symlink_to(outside)
        with pytest.raises(errors.InvalidRequest, match="outside"):
            client.pull("team/net", out)
    assert contents(outside) == {"kept": b""}


def test_half_a_model_finds_or_names_the_other_half(shell, tmp_path):
    pair = case("batchnorm_two_file").files
    external = exports.with_external_data(exports.classifier(), write(tmp_path / "o", {"x": b""}))
    with Client() as client:
        for number, files in enumerate((pair, external)):
            folder = write(tmp_path / str(number), files)
            for name in files if files is pair else ["model.onnx"]:
                pushed = client.push("team/net", folder / name)
                assert {file.path for file in pushed.version.files} == set(files)
        (tmp_path / "1/model.onnx_data").unlink()
        with pytest.raises(errors.InvalidModel, match=r"model\.onnx_data"):
            client.push("team/net", tmp_path / "1/model.onnx")


def test_errors_carry_the_servers_code_and_cause(shell, tmp_path):
    with Client() as client, pytest.raises(errors.InvalidModel, match="empty file") as raised:
        client.push("team/net", write(tmp_path / "in", broken("empty")))
    assert raised.value.code == "invalid_model"


def test_importing_the_client_loads_no_server_code():
    code = "import sys, modelyard.client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "urllib3" in loaded
    assert not loaded & {"fastapi", "sqlalchemy", "boto3", "numpy", "modelyard.services"}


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


def test_all_data_files_are_found_at_once(client, tmp_path):
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(exports.classifier(), tmp_path / "model.onnx", **options)
    notes = []
    version = client.push("team/net", tmp_path / "model.onnx", notify=notes.append).version
    assert [file.path for file in version.files] == ["model.onnx", "w1", "w2"]
    assert len(notes) == 1


@pytest.mark.parametrize("secret", [".env", ".ssh/id_rsa", "link"])
def test_a_model_cannot_have_a_hidden_file_pushed(client, registry, tmp_path, secret):
    (tmp_path / ".ssh").mkdir()
    options = {"save_as_external_data": True, "location": secret, "size_threshold": 0}
    onnx.save(exports.classifier(), tmp_path / "model.onnx", **options)
    if secret == "link":
        (tmp_path / "link").rename(tmp_path / ".env")
        (tmp_path / "link").symlink_to(".env")
    with pytest.raises(InvalidModel, match="is missing"):
        client.push("team/net", tmp_path / "model.onnx")
    assert registry.keys("chunks/") == []


def test_data_is_found_in_a_cache_of_links(client, tmp_path):
    blobs, snapshot = tmp_path / ".cache/blobs", tmp_path / ".cache/snapshot"
    for folder in (blobs, snapshot):
        folder.mkdir(parents=True)
    for name in exports.with_external_data(exports.classifier(), blobs):
        (snapshot / name).symlink_to(blobs / name)
    assert len(client.push("team/net", snapshot / "model.onnx").version.files) == 2


def test_a_chunk_that_outlasts_its_upload_touches_no_other(registry):
    digest, actor = blake3(b"late").hexdigest(), tokens.verify(registry.ctx, TOKEN, "").actor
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
