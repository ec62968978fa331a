import base64
import hashlib
import json
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from modelyard.catalog import tables
from modelyard.formats import bigdl
from tests.conftest import installed
from tests.support.building import Builder
from tests.support.corpus import BROKEN_CAUSES, CASES, broken, case, model_bytes
from tests.support.messages import distinct_model, linear_stack, matrices
from tests.support.programs import TOKEN, Server, find_program
from tests.support.registry import Api, M, problem, push_head, raw_request, running

MLP, LENET = model_bytes("mlp"), model_bytes("lenet")


def digest_header(data, algorithm="sha-256"):
    digest = hashlib.new(algorithm.replace("-", ""), data).digest()
    return {"Content-Digest": f"{algorithm}=:{base64.b64encode(digest).decode()}:"}


def test_every_real_model_is_accepted_and_comes_back(registry):
    assert len(CASES) == 247
    for each in CASES:
        version = registry.publish(each.files)
        assert version["parameter_count"] == each.parameter_count, each
        listed = {file["path"]: file["sha256"] for file in version["files"]}
        assert listed == {
            path: hashlib.sha256(data).hexdigest() for path, data in each.files.items()
        }
        for path, data in each.files.items():
            assert registry.get(f"{M}/versions/{version['number']}/files/{path}").content == data


def test_broken_files_are_refused_with_their_cause_and_leave_nothing(registry):
    for name, cause in BROKEN_CAUSES.items():
        detail = problem(registry.push(broken(name)), 422, "invalid_model")
        assert re.search(cause, detail), detail
        assert detail.startswith(f"{name}.")
        assert problem(registry.send_files("/validate", broken(name)), 422) == detail
    assert registry.keys("chunks/") == registry.keys("versions/") == []
    assert registry.count(tables.namespaces) == registry.count(tables.chunks) == 0


def test_validate_gives_the_verdict_of_a_push_and_stores_nothing(local):
    verdict = local.send_files("/validate", LENET).json()
    assert local.keys("chunks/") == []
    assert verdict["parameter_count"] == 8474
    assert verdict.items() <= local.publish(LENET).items()


def test_options_are_kept(registry):
    version = registry.publish(
        MLP,
        "/models/Team/NET",
        filename="síť 1.bigdl",
        label="1.4.0",
        alias="Prod",
        description="Két\nsor",
        tag=["data=a=b", "empty="],
        metric=["loss=0.1234567890123456"],
    )
    assert version["model"] == "team/net"
    assert version["files"][0]["path"] == "síť 1.bigdl"
    assert (version["label"], version["aliases"]) == ("1.4.0", ["prod"])
    assert version["description"] == "Két\nsor"
    assert version["tags"] == {"data": "a=b", "empty": ""}
    assert version["metrics"] == {"loss": 0.1234567890123456}
    assert version["created_at"].endswith("Z")
    assert datetime.now(UTC) - datetime.fromisoformat(version["created_at"]) < timedelta(minutes=5)
    for ref in (1, "1.4.0", "PROD", "latest", version["id"]):
        assert registry.read(f"{M}/versions/{ref}") == version


def test_a_misspelt_option_is_refused(local):
    assert "tags" in problem(local.push(MLP, tags="a=b"), 400, "invalid_request")


def test_labels_and_aliases_share_their_names(registry):
    registry.publish(MLP, label="one", alias="prod")
    before = registry.keys("chunks/")
    for options in ({"label": "one"}, {"label": "prod"}, {"alias": "one"}):
        problem(registry.push(LENET, **options), 409, "conflict")
    assert registry.keys("chunks/") == before


def test_a_retry_gives_the_version_that_exists(registry):
    first = registry.publish(MLP, label="one")
    again = registry.push(MLP, label="one")
    assert (again.status_code, again.json()) == (200, first)
    assert registry.publish(MLP, tag="other=options")["number"] == 2


def test_an_idempotency_key_finds_an_older_push_and_moves_no_alias(registry):
    key = {"Idempotency-Key": "job-17"}
    registry.publish(MLP, alias="prod", headers=key)
    registry.publish(LENET, alias="prod")
    again = registry.push(MLP, alias="prod", headers=key)
    assert (again.status_code, again.json()["number"], again.json()["aliases"]) == (200, 1, [])
    assert "Idempotency-Key" in problem(registry.push(LENET, headers=key), 409)
    registry.publish(LENET, "/models/team/other", headers=key)


def test_twin_pushes_at_once_make_one_version(registry):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: registry.push(LENET, label="one"), range(8)))
    assert sorted(answer.status_code for answer in answers) == [200] * 7 + [201]
    assert len(registry.items(f"{M}/versions")) == 1


def test_racing_pushes_over_two_workers_are_numbered_without_gaps(environment):
    with Server(environment, workers=2) as server, Api(server.url) as api:
        with ThreadPoolExecutor(32) as pool:
            versions = list(
                pool.map(lambda n: api.publish(distinct_model(n), alias="new"), range(200))
            )
        assert sorted(version["number"] for version in versions) == list(range(1, 201))
        assert api.read(M)["aliases"] == {"new": 200}


@pytest.mark.parametrize("algorithm", ["sha-256", "sha-512"])
def test_content_digest_is_checked(local, algorithm):
    problem(local.push(MLP, headers=digest_header(LENET, algorithm)), 400, "digest_mismatch")
    assert local.keys("chunks/") == []
    local.publish(MLP, headers=digest_header(MLP, algorithm))


@pytest.mark.parametrize("header", ["md5=:AAAA:", "sha-256=abc", f"sha-256=:{'a' * 64}:"])
def test_a_content_digest_that_cannot_be_checked_is_refused(local, header):
    problem(local.push(MLP, headers={"Content-Digest": header}), 400, "invalid_request")


def test_content_digest_covers_a_whole_multipart_body(local):
    request = local.build_request("POST", f"{M}/versions", files={"file": ("m", MLP)})
    body, kind = request.read(), {"Content-Type": request.headers["Content-Type"]}
    problem(local.push(body, headers=kind | digest_header(MLP)), 400, "digest_mismatch")
    assert "closing boundary" in problem(local.push(body[:-20], headers=kind), 400)
    local.publish(body, headers=kind | digest_header(body))


def test_bad_multipart_bodies(local):
    assert "filename" in problem(
        local.post(f"{M}/versions", data={"label": "x"}, files={"file": ("m", MLP)}), 400
    )
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
        problem(local.push(b"--x\r\nnot a header", headers={"Content-Type": kind}), 400)
    for path in ("../x", "/x", "M.BIGDL"):
        problem(local.push({"m.bigdl": MLP, path: b"text"}), 400, "invalid_request")


def test_curl_in_all_its_ways(local, tmp_path):
    large = tmp_path / "large"
    large.write_bytes(linear_stack(matrices(1, (1200, 1000))))
    definition, weights = case("lenet_two_file").paths
    for number, arguments in enumerate(
        [
            ["--data-binary", f"@{case('mlp').model}"],
            ["-X", "POST", "-T", large],
            ["-F", f"file=@{weights};filename=model.bin", "-F", f"file=@{definition}"],
            ["-X", "POST", "-T", "-"],
        ],
        1,
    ):
        curl = [installed(lambda: find_program("curl")), "-sf", "--oauth2-bearer", TOKEN]
        command = [*curl, *arguments, f"{local.url}/api/v1{M}/versions"]
        output = subprocess.run(command, input=MLP, capture_output=True, check=True).stdout
        assert json.loads(output)["number"] == number
    assert local.get(f"{M}/versions/2/content").content == large.read_bytes()


@pytest.mark.parametrize(("token", "size", "status"), [("wrong", 10**6, 401), (TOKEN, 10**15, 413)])
def test_a_refusal_comes_before_the_body(local, token, size, status):
    with socket.create_connection(("127.0.0.1", local.base_url.port), timeout=10) as connection:
        connection.sendall(
            f"POST /api/v1{M}/versions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Length: {size}\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(f"HTTP/1.1 {status}".encode())


def test_limits_hold_for_a_body_of_unknown_length(local_settings):
    local_settings.max_upload_size = type(local_settings.max_upload_size)(10_000)
    local_settings.max_files = 2
    with running(local_settings) as registry:
        problem(registry.post(f"{M}/versions", content=iter([LENET])), 413, "too_large")
        assert "2 files" in problem(registry.push({"m": MLP, "a": b"", "b": b""}), 413)


def test_an_unchanged_tensor_is_stored_once_wherever_it_moves(registry):
    body, head, new_head = matrices(2, (1500, 1500), (20, 1500), (20, 1500))
    base, tuned = linear_stack([body, head]), linear_stack([body, new_head], first_id=2**30)
    registry.publish(base)
    before = registry.stored_bytes()
    registry.publish(tuned)
    assert new_head.nbytes < registry.stored_bytes() - before < new_head.nbytes + 2000
    assert registry.get(f"{M}/versions/2/content").content == tuned

    registry.publish(base, "/models/other/net")  # Namespaces share nothing.
    assert sum(entry.size for entry in registry.ctx.store.list("chunks/other/")) == len(base)


def test_options_that_cannot_be_meant_are_refused(local):
    for query in ("alias=a&alias=b", "tag=a=%E8", "format=opaque&input_shape=2x4"):
        problem(local.post(f"{M}/versions?{query}", content=MLP), 400, "invalid_request")
    assert "-X POST" in problem(local.put(f"{M}/versions", content=MLP), 405)


def test_file_names_as_clients_encode_them(local):
    assert local.publish({'a"b.bigdl': MLP})["files"][0]["path"] == 'a"b.bigdl'
    head = b"--x\r\nContent-Disposition: form-data; "
    head += b"filename=\"=?x?=\"; filename*=utf-8''%C4%8D%2522\r\n\r\n"
    kind = {"Content-Type": "multipart/form-data; boundary=x"}
    assert local.publish(head + MLP + b"\r\n--x--", headers=kind)["files"][0]["path"] == "č%22"


def test_a_push_never_relies_on_a_chunk_that_has_gone_bad_unnoticed(registry):
    data = linear_stack(matrices(6, (200, 200), (200, 200)))
    registry.publish(data)
    lost, flipped, *_ = registry.keys("chunks/")
    registry.ctx.store.delete(lost)
    registry.flip_byte(flipped)
    registry.publish(data, "/models/team/other")
    assert registry.get(f"{M}/versions/1/content").content == data


def test_large_weights_are_checked_before_anything_is_stored(local, tmp_path):
    """Their MD5 is taken beside the inspection, from the spool's file."""
    paths = [tmp_path / "net.bigdl", tmp_path / "net.weights"]
    bigdl.save(Builder(0).perceptron(1500, 1500, 1000), *paths)
    files = {"a": bytes(5), **{path.name: path.read_bytes() for path in paths}, "z": bytes(5 << 20)}
    flipped = bytearray(files["net.weights"])
    flipped[9 << 20] ^= 1
    detail = problem(local.push(files | {"net.weights": bytes(flipped)}), 422)
    assert detail.startswith("net.weights: the weights do not match their MD5")
    assert local.keys("chunks/") == []
    assert {file["path"]: file["sha256"] for file in local.publish(files)["files"]} == {
        path: hashlib.sha256(data).hexdigest() for path, data in files.items()
    }
    local.publish(files | {"net.weights": bytes(flipped)}, format="opaque")


@pytest.mark.parametrize(
    ("ended", "status"), [("/users/sam", b"401"), ("/namespaces/team/members/sam", b"404")]
)
def test_access_that_ends_while_the_body_arrives_stops_the_push(registry, ended, status):
    registry.publish(b"first", format="opaque", alias="prod")
    sam, head = (
        registry.user("sam", "writer"),
        push_head(4, f"{M}/versions?format=opaque&alias=prod"),
    )
    with raw_request(registry.url, head, sam.token) as connection:
        assert b"100 Continue" in connection.recv(100)
        registry.call("DELETE", ended)
        connection.sendall(b"late")
        assert connection.recv(12)[9:] == status
    assert [version["aliases"] for version in registry.items(f"{M}/versions")] == [["prod"]]
