import hashlib
import io
import random
import subprocess
import tarfile
from contextlib import suppress
from urllib.parse import quote

import httpx
import pytest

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
