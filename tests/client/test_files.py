"""Which files a push takes."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from modelyard import errors
from modelyard.client import Client
from modelyard.client.files import Selection
from modelyard.errors import InvalidModel
from tests.support import exports
from tests.support.corpus import case, contents, model_bytes, write
from tests.support.programs import TOKEN

PLAIN = ["A.PT", "logs/1/events", "model.onnx", "sub/b.onnx"]
KEPT = [".gitattributes", ".model.onnx.crc", "sub/.metadata"]
HIDDEN = [".aws/credentials", ".docker/config.json", ".env.local", ".netrc", "sub/__pycache__/a"]


def taken(folder, **options):
    return sorted(Selection([folder], lambda _: None, **options).files)


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "in", dict.fromkeys(PLAIN + KEPT + HIDDEN, b"x"))


@pytest.mark.parametrize(
    ("options", "added", "dropped"),
    [
        ({}, [], []),
        ({"everything": True}, HIDDEN, []),
        ({"include": [".env.*", ".aws/credentials"]}, [".aws/credentials", ".env.local"], []),
        ({"include": ["__pycache__"]}, ["sub/__pycache__/a"], []),
        ({"exclude": ["*.pt", "logs"]}, [], ["A.PT", "logs/1/events"]),
        ({"exclude": ["./logs/", "**/b.*"]}, [], ["logs/1/events", "sub/b.onnx"]),
        ({"exclude": ["*"], "include": ["*.onnx", "*.json"]}, [], [*KEPT, *PLAIN[:2]]),
    ],
)
def test_hidden_files_stay_behind_unless_they_are_named(folder, options, added, dropped):
    assert taken(folder, **options) == sorted({*PLAIN, *KEPT, *added} - {*dropped})


def test_include_is_not_taken_for_only(folder):
    with pytest.raises(errors.InvalidRequest, match="exclude '\\*' as well"):
        taken(folder, include=["*.onnx"])


@pytest.mark.parametrize("target", ["../outside/key", "../outside", ".netrc", ".aws", "../absent"])
def test_a_link_that_leads_out_must_be_asked_for(folder, target):
    write(folder.parent / "outside", {"key": b"secret"})
    before = taken(folder)
    (folder / "link").symlink_to(target)
    with pytest.raises(errors.InvalidRequest, match="is a link to"):
        taken(folder)
    assert taken(folder, exclude=["link"]) == before
    if (folder / "link").exists():
        (added,) = set(taken(folder, include=["link"])) - set(before)
        assert added.startswith("link")


def test_links_inside_the_folder_are_followed(folder):
    (folder / "best.onnx").symlink_to("sub/b.onnx")
    (folder / "last").symlink_to("logs/1")
    assert {"best.onnx", "last/events"} <= set(taken(folder))
    (folder / "sub/loop").symlink_to("..")
    with pytest.raises(errors.InvalidRequest, match="a folder that it is in"):
        taken(folder)


def test_a_hugging_face_snapshot_is_pushed_as_it_is(shell, tmp_path):
    files = exports.with_external_data(exports.classifier(), write(tmp_path / "o", {"x": b""}))
    shell.publish(files | {".gitattributes": b"*.onnx", "docs/a.md": b"a"})
    cache = {"HF_HUB_CACHE": str(tmp_path / ".cache/hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    code = "import huggingface_hub as h; print(h.snapshot_download('team/net'))"
    environment = os.environ | cache | {"HF_ENDPOINT": shell.url, "HF_TOKEN": TOKEN}
    snapshot = Path(
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip()
    )
    # As the cache does with a file that several repositories share.
    blob, shared = (snapshot / "model.onnx").resolve(), tmp_path / ".cache/hub/blobs/ab/abcd"
    write(shared.parent, {shared.name: blob.read_bytes()})
    blob.unlink()
    blob.symlink_to(shared)
    with Client() as client:
        assert client.push("team/copy", snapshot).version.files == client.resolve("team/net").files
        assert len(client.push("team/copy", snapshot / "model.onnx").version.files) == 2


def test_more_files_than_may_be_open(shell):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    files = {f"voices/{n}.txt": b"%5d" % n * 2000 for n in range(150)}
    write(Path("in"), files | {"model.bigdl": model_bytes("mlp")})
    for command in ("validate in", "push team/net in", "pull team/net"):
        subprocess.run(
            [sys.executable, "-m", "modelyard", *command.split()], preexec_fn=limit, check=True
        )
    assert contents("net") == contents("in")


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
