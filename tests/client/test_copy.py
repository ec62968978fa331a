"""Copies between models, registries and archives."""

import io
import subprocess
import tarfile

import numpy as np
import pytest
import safetensors.numpy

from modelyard.client import Client, credentials
from modelyard.errors import (
    Conflict,
    DamagedData,
    GateFailed,
    InvalidRequest,
    Unauthenticated,
    Unavailable,
)
from modelyard.settings import Settings
from tests.support import exports
from tests.support.corpus import contents, model_bytes
from tests.support.programs import TOKEN
from tests.support.registry import M, running
from tests.support.wire import Relay

FAR_TOKEN = TOKEN[::-1]
SAID = {
    "label": "1.0",
    "description": "Trained on **more**.",
    "tag": ["data=2027", "owner=猫"],
    "metric": "accuracy=0.9",
    "commit": "abc",
    "executable": "sub dir/run.sh",
    "empty_folder": "assets",
}
KEPT = ("label", "description", "tags", "metrics", "source", "files", "fingerprint", "executables")


def files(head=0):
    def values(seed):
        return np.random.default_rng(seed).random(1 << 18, np.float32)

    weights = {"body": values(100), "tied": values(100), "neck": values(101), "head": values(head)}
    side = {"sub dir/run.sh": b"#!/bin/sh\n", "猫" * 60 + ".txt": b"cat", "empty": b""}
    return {"model.safetensors": safetensors.numpy.save(weights), **side}


def kept(version):
    return {name: version[name] for name in (*KEPT, "empty_folders")}


@pytest.fixture
def near(local):
    with Client(local.url, TOKEN, attempts=1) as connected:
        yield connected


@pytest.fixture
def far(tmp_path):
    with running(Settings(data_dir=tmp_path / "far", admin_token=FAR_TOKEN)) as other:
        other.headers["Authorization"] = f"Bearer {FAR_TOKEN}"
        other.call("PUT", "/namespaces/team")
        yield other


def test_a_copy_to_another_model_sends_no_chunk(registry, client):
    original = registry.publish(files(), alias="prod", **SAID)
    version, created, sent = client.copy("team/net@prod", "team/renamed")
    copied = registry.read("/models/team/renamed/versions/1")
    assert (created, sent, copied["aliases"]) == (True, 0, [])
    assert kept(copied) == kept(original)
    assert version.origin == f"{client.http.url}{M}/versions/1"
    assert [(each.model, each.number) for each in client.parents("team/renamed@1")] == [
        ("team/net", 1)
    ]


def test_another_registry_gets_only_the_chunks_that_it_lacks(local, near, far, tmp_path):
    original = local.publish(files(), **SAID)
    local.publish(files(head=1))
    with Relay(far.url) as relay:
        near.copy("team/net@1", f"{relay.url}/team/net", target_token=FAR_TOKEN, alias="prod")
        assert kept(far.read(f"{M}/versions/prod")) == kept(original)
        relay.reset()
        near.copy("team/net", f"{relay.url}{M}", target_token=FAR_TOKEN)
        assert relay.moved["up"] < 1.1 * (1 << 20)
    near.copy(f"{far.url}{M}/versions/2", "team/back", source_token=FAR_TOKEN)
    near.pull("team/back", tmp_path / "back")
    assert contents(tmp_path / "back").items() >= files(head=1).items()


def test_a_token_goes_only_to_its_own_server(local, near, far, monkeypatch):
    local.publish(files())
    monkeypatch.setenv("MODELYARD_URL", local.url)
    monkeypatch.setenv("MODELYARD_TOKEN", TOKEN)
    with Relay(far.url) as relay:
        for ends in (("team/net", f"{relay.url}/team/net"), (f"{relay.url}/team/net", "team/net")):
            with pytest.raises(Unauthenticated, match="there is no token for"):
                near.copy(*ends)
        with pytest.raises(InvalidRequest, match="no token in it") as refusal:
            near.copy("team/net", relay.url.replace("//", "//me:hunter2@") + "/team/net")
        assert "hunter2" not in str(refusal.value)
        assert relay.moved["up"] == 0
    credentials.save_login(far.url, FAR_TOKEN)
    assert near.copy("team/net", f"{far.url}/team/net").created
    monkeypatch.setenv("MODELYARD_SOURCE_TOKEN", "for another server")
    assert near.copy("team/net", "team/beside").created
    with pytest.raises(Unauthenticated):
        near.copy(f"{far.url}/team/net", "team/back")


def test_a_copy_that_runs_again_makes_no_second_version(local, near):
    local.publish(files())
    near.copy("team/net@1", "team/live", alias="prod")
    local.publish(files(head=1), "/models/team/live", alias="prod")
    again = near.copy("team/net@1", "team/live", alias="prod")
    assert (again.version.number, again.created, again.version.aliases) == (1, False, [])
    local.call("DELETE", "/models/team/live/versions/1?force=true")
    assert near.copy("team/net@1", "team/live", alias="prod").version.number == 3


def test_a_copy_that_was_cut_off_goes_on(local, near, far):
    weights = {str(n): np.random.default_rng(n).random(1 << 18, np.float32) for n in range(24)}
    local.publish({"model.safetensors": safetensors.numpy.save(weights)})
    with Relay(far.url) as relay, Client(relay.url, FAR_TOKEN, attempts=1) as client:
        relay.reset(limit=16 << 20)
        with pytest.raises(Unavailable):
            client.copy(f"{local.url}/team/net", "team/net", source_token=TOKEN)
        relay.reset()
        assert client.copy(f"{local.url}/team/net", "team/net", source_token=TOKEN).sent < 17 << 20


def test_the_target_judges_a_copy_as_it_does_a_push(local, near):
    local.publish(files(), label="1.0", metric="accuracy=0.5")
    local.publish(files(head=1), "/models/team/live", label="1.0")
    local.call("PUT", "/models/team/live/gates/prod", approvals=1)
    with pytest.raises(Conflict, match="is taken"):
        near.copy("team/net", "team/live")
    with pytest.raises(GateFailed):
        near.copy("team/net", "team/live", label="", alias="prod")
    with pytest.raises(InvalidRequest, match="with no ref"):
        near.copy("team/net", "team/live@prod")
    assert near.copy("team/net", "team/live", label="").version.label is None


@pytest.mark.parametrize(
    ("pushed", "options"),
    [
        ({"notes.txt": b"no model"}, {"format": "opaque"}),
        ({"a.bigdl": model_bytes("mlp"), "b.bigdl": model_bytes("lenet")}, {"primary": "a.bigdl"}),
        ({"m.bigdl": model_bytes("lenet")}, {"input_shape": "2x28x28"}),
        (exports.sharded(exports.tensors()), {}),
    ],
    ids=["opaque", "primary", "shapes", "shards"],
)
def test_a_copy_is_described_as_its_source_was(local, near, pushed, options):
    original = local.publish(pushed, **options)
    near.copy("team/net", "team/other")
    copied = local.read("/models/team/other/versions/1")
    for name in ("format", "files", "inputs", "outputs", "fingerprint"):
        assert copied[name] == original[name]


def test_an_archive_is_a_plain_tar_and_comes_back_whole(local, near, far, tmp_path):
    original = local.publish(files(), **SAID)
    archive, unpacked = tmp_path / "net.tar", tmp_path / "unpacked"
    near.copy("team/net", str(archive))
    unpacked.mkdir()
    subprocess.run(["tar", "xf", archive], cwd=unpacked, check=True)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=unpacked, check=True)
    assert contents(unpacked / "files") == files()
    assert (unpacked / "files/assets").is_dir()
    subprocess.run(["tar", "cf", "../repacked.tar", "."], cwd=unpacked, check=True)

    with Client(far.url, FAR_TOKEN) as client:
        assert client.copy(archive, "team/net").version.origin == f"{local.url}{M}/versions/1"
        assert not client.copy(tmp_path / "repacked.tar", "team/net").created
    assert kept(far.read(f"{M}/versions/1")) == kept(original)
    with pytest.raises(Conflict, match="exists already"):
        near.copy("team/net", archive)
    with pytest.raises(InvalidRequest, match="no compression"):
        near.copy("team/net", "team/net.tar.gz")


def test_a_damaged_archive_is_refused_though_the_registry_has_its_chunks(local, near, tmp_path):
    local.publish(files(), metric="accuracy=0.75")
    near.copy("team/net", archive := tmp_path / "net.tar")
    whole, middle = archive.read_bytes(), archive.stat().st_size // 2
    for damaged, cause in (
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "model.safetensors"),
        (whole.replace(b'"accuracy": 0.75', b'"accuracy": 0.95'), "version.json does not match"),
        (whole[:middle], "not a whole archive"),
        (b"", "not a whole archive"),
    ):
        archive.write_bytes(damaged)
        with pytest.raises(DamagedData, match=cause):
            near.copy(archive, "team/other")
    with tarfile.open(archive, "w") as tar:
        tar.addfile(tarfile.TarInfo("model.onnx"), io.BytesIO())
    with pytest.raises(InvalidRequest, match="unpack it"):
        near.copy(archive, "team/other")
    assert local.get("/models/team/other").status_code == 404


def test_no_archive_is_left_of_a_damaged_version(local, near, tmp_path):
    local.publish(files())
    local.flip_byte(local.keys("chunks/")[0])
    (tmp_path / "out").mkdir()
    with pytest.raises(DamagedData):
        near.copy("team/net", tmp_path / "out/net.tar")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_copy_leaves_its_branch_behind(local, near):
    local.publish(files(), tag=["huggingface.branch=trial", "data=v2"])
    assert near.copy("team/net", "team/other").version.tags == {"data": "v2"}


def test_a_path_that_cannot_be_an_archive_is_named(local, near, tmp_path):
    local.publish(files())
    for target, words in {"./out": "ends in .tar", f"{tmp_path}/no/a.tar": "no folder"}.items():
        with pytest.raises(InvalidRequest, match=words):
            near.copy("team/net", target)
