import hashlib
import io
import random
import subprocess
import tarfile
from contextlib import suppress
from urllib.parse import quote

import httpx
import pytest
from blake3 import blake3

from modelyard.catalog import contents, tables
from tests.conftest import installed
from tests.support.corpus import case, model_bytes
from tests.support.messages import linear_stack, matrices
from tests.support.programs import TOKEN, find_program
from tests.support.registry import M, problem

V = f"{M}/versions/1"
MLP = model_bytes("mlp")


@pytest.fixture(scope="module")
def large():
    """Several chunks, one of them used twice, with shared ones in between."""
    big, middle, small = matrices(3, (1500, 1500), (200, 200), (5, 5))
    return linear_stack([big, small, middle, small + 1, middle])


def members(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def test_head_and_conditional_requests(local):
    local.publish({"m.bigdl": MLP, "README.md": b"text"})
    etag = f'"{hashlib.sha256(MLP).hexdigest()}"'
    for response in (local.get(f"{V}/content"), local.head(f"{V}/content")):
        assert response.headers["etag"] == etag
        assert response.headers["content-length"] == str(len(MLP))
    for path in ("content", "files/m.bigdl", "archive.tar"):
        known = local.head(f"{V}/{path}").headers["etag"]
        assert (
            local.get(f"{V}/{path}", headers={"If-None-Match": f'"x", W/{known}'}).status_code
            == 304
        )
        assert local.get(f"{V}/{path}", headers={"If-None-Match": '"x"'}).status_code == 200


def test_content_of_a_two_file_model_names_the_files(local):
    files = case("mlp_two_file").files
    local.publish(files)
    response = local.get(f"{V}/content")
    assert all(name in problem(response, 409, "several_files") for name in files)


def test_awkward_names_come_back(registry):
    names = ["a b.txt", "a%20b.txt", "č/日本語.json", "x;y='z'+#?.txt", "d/" * 90 + "long", "empty"]
    files = {"m.bigdl": MLP} | {name: name.encode() * (name != "empty") for name in names}
    assert {file["path"] for file in registry.publish(files)["files"]} == set(files)
    for name, data in files.items():
        assert registry.get(f"{V}/files/{quote(name)}").content == data
    archive = registry.get(f"{V}/archive.tar")
    assert archive.headers["content-type"] == "application/x-tar"
    assert members(archive.content) == files
    assert (
        "filename*=UTF-8''a%2520b.txt"
        in registry.head(f"{V}/files/a%2520b.txt").headers["content-disposition"]
    )


def test_any_range_of_a_file_or_archive(registry, large):
    registry.publish({"m.bigdl": large, "notes": b"n" * 700})
    archive = registry.get(f"{V}/archive.tar").content
    assert members(archive) == {"m.bigdl": large, "notes": b"n" * 700}
    chance = random.Random(0)
    for path, data in (("content", large), ("archive.tar", archive)):
        for _ in range(10):
            first, last = sorted(chance.randrange(len(data)) for _ in range(2))
            response = registry.get(f"{V}/{path}", headers={"Range": f"bytes={first}-{last}"})
            assert response.headers["content-range"] == f"bytes {first}-{last}/{len(data)}"
            assert (response.status_code, response.content) == (206, data[first : last + 1])


@pytest.mark.parametrize(
    ("headers", "status", "expected"),
    [
        ({"Range": "bytes=-10"}, 206, slice(-10, None)),
        ({"Range": "bytes=10-"}, 206, slice(10, None)),
        ({"Range": "bytes=10-99999"}, 206, slice(10, None)),
        ({"Range": "bytes=0-1,5-6"}, 200, slice(None)),
        ({"Range": "bytes=9-1"}, 200, slice(None)),
        ({"Range": "bytes=10-", "If-Range": '"another"'}, 200, slice(None)),
    ],
)
def test_forms_of_range(local, headers, status, expected):
    local.publish(MLP)
    response = local.get(f"{V}/content", headers=headers)
    assert (response.status_code, response.content) == (status, MLP[expected])


def test_a_range_past_the_end(local):
    local.publish(MLP)
    response = local.get(f"{V}/content", headers={"Range": f"bytes={len(MLP)}-"})
    problem(response, 416, "range_not_satisfiable")
    assert response.headers["content-range"] == f"bytes */{len(MLP)}"


def test_curl_resumes(local, large, tmp_path):
    local.publish(large)
    target = tmp_path / "model"
    target.write_bytes(large[:5_000_000])
    curl = [installed(lambda: find_program("curl")), "-sf", "--oauth2-bearer", TOKEN]
    subprocess.run([*curl, "-C", "-", "-o", target, f"{local.url}/api/v1{V}/content"], check=True)
    assert target.read_bytes() == large


def test_a_damaged_chunk_is_never_sent_and_a_retry_repairs_it(registry, large):
    registry.publish(large)
    for key in registry.keys("chunks/"):
        registry.flip_byte(key, -1)
        with suppress(httpx.RemoteProtocolError):  # Found late, it cuts the body short.
            problem(registry.get(f"{V}/content"), 500, "damaged_data")
        assert registry.push(large).status_code == 200
        assert registry.get(f"{V}/content").content == large


def test_what_is_missing_is_named(local):
    local.publish(MLP)
    for path, named in (
        ("/models/team/other/versions/1", "no model team/other"),
        (f"{M}/versions/2/content", "no version 2"),
        (f"{M}/versions/prod", "'prod'"),
        (f"{V}/files/other", "no file 'other'"),
    ):
        assert named in problem(local.get(path), 404, "not_found")
    for path in (f"{M}/versions/{10**30}", f"{V}/files/a%00b", "/models/a%00/b"):
        problem(local.get(path), 400, "invalid_request")


MOVABLE = [
    "content",
    "files/m.bigdl",
    "archive.tar",
    "tensors.safetensors",
    "converted/weights.bin",
]


@pytest.mark.parametrize("ref", ["prod", "PROD", "latest"])
def test_a_range_cannot_continue_another_versions_bytes(local, ref):
    version = local.publish({"m.bigdl": MLP}, alias="prod", label="1.0")
    tensor = local.items(f"{V}/tensors")[0]["name"]
    for route in [*MOVABLE, f"tensors/{quote(tensor)}?dequantize=true"]:
        movable, whole = f"{M}/versions/{ref}/{route}", local.get(f"{V}/{route}")
        assert local.get(movable).content == whole.content
        assert local.get(movable, headers={"Range": "bytes=0-9"}).content == whole.content[:10]
        for span in ("10-", "-10", f"{len(whole.content)}-"):  # To curl, 416 means "complete".
            refused = local.get(movable, headers={"Range": f"bytes={span}"})
            assert f"{local.url}/api/v1{V}/{route}" in problem(refused, 400, "invalid_request")
        rest = {"Range": "bytes=10-"}
        for url, guard in (
            (refused.json()["pinned_url"], {}),
            (f"{M}/versions/1.0/{route}", {}),
            (f"{M}/versions/{version['id']}/{route}", {}),
            (movable, {"If-Range": whole.headers["etag"]}),
            (movable, {"If-Match": whole.headers["etag"]}),
        ):
            assert local.get(url, headers=rest | guard).content == whole.content[10:]
        problem(local.get(movable, headers=rest | {"If-Match": '"earlier"'}), 412)
        problem(local.get(movable, headers=rest | {"If-Match": "*"}), 400)


def test_curl_does_not_splice_two_versions(local, tmp_path):
    first, second = (random.Random(seed).randbytes(1000) for seed in (1, 2))
    for data in (first, second):
        local.publish(data, format="opaque", alias="prod")
    target = tmp_path / "model"
    target.write_bytes(first[:600])
    curl = [installed(lambda: find_program("curl")), "-sf", "--oauth2-bearer", TOKEN, "-C", "-"]
    url = f"{local.url}/api/v1{M}/versions/prod/content"
    assert subprocess.run([*curl, "-o", target, url]).returncode != 0
    assert target.read_bytes() == first[:600]


def test_chunks_and_layout_do_not_go_by_a_chunks_row(registry, large):
    registry.publish({"m.bigdl": large, "notes": b"text"}, alias="prod")
    with registry.ctx.db.write() as tx:
        tx.execute(tables.chunks.update().values(size=tables.chunks.c.size - 1))
    layout = registry.get(f"{M}/versions/prod/layout")
    assert layout.headers["modelyard-version"] == "1"
    for digest, size in layout.json()["chunks"].items():
        data = registry.get(f"{V}/chunks/{digest}").content
        assert (len(data), blake3(data).hexdigest()) == (size, digest)
        rest = registry.get(f"{M}/versions/prod/chunks/{digest}", headers={"Range": "bytes=1-"})
        assert rest.content == data[1:]


def test_an_extent_past_the_end_of_its_chunk_is_an_error(local, monkeypatch):
    local.publish(MLP)
    tensor = local.items(f"{V}/tensors")[0]["name"]
    find = contents.find_file

    def shifted(*args):
        file = find(*args)
        return file._replace(extents=[e._replace(offset=len(MLP)) for e in file.extents])

    monkeypatch.setattr(contents, "find_file", shifted)
    for route in ("files/model.bigdl", f"statistics/{tensor}"):
        assert "outside" in problem(local.get(f"{V}/{route}"), 500, "damaged_data")


@pytest.mark.parametrize("listed", ["layers", "tensors"])
def test_a_paged_list_stays_on_its_version_when_the_alias_moves(local, listed):
    local.publish(MLP, alias="prod")
    first = local.read(f"{M}/versions/prod/{listed}", limit=1)
    local.publish(model_bytes("lenet"), alias="prod")
    rest = local.items(f"{M}/versions/prod/{listed}", limit=1, cursor=first["next_cursor"])
    assert first["items"] + rest == local.items(f"{V}/{listed}")
    other = local.get(f"{M}/versions/2/{listed}", params={"cursor": first["next_cursor"]})
    assert "version 1" in problem(other, 400)


def test_an_archive_has_the_empty_folders_and_executable_bits(registry, tmp_path):
    files = {"m.bigdl": MLP, "bin/run.sh": b"#!/bin/sh\n"}
    registry.publish(files, executable="bin/run.sh", empty_folder=["assets", "a/č"])
    folder = tmp_path / "unpacked"
    folder.mkdir()
    tar = [installed(lambda: find_program("tar")), "-x", "-C", folder]
    subprocess.run(tar, input=registry.get(f"{V}/archive.tar").content, check=True)
    assert [name for name in files if (folder / name).stat().st_mode & 0o100] == ["bin/run.sh"]
    assert [list((folder / name).iterdir()) for name in ("assets", "a/č")] == [[], []]
