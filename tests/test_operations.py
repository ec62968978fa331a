"""Outages, limits and shutdown, with real processes."""

import errno
import json
import os
import signal
import subprocess
import sys

import httpx
import pytest

from tests.conftest import installed
from tests.support.corpus import model_bytes
from tests.support.messages import distinct_model
from tests.support.programs import (
    ROOT,
    TOKEN,
    Minio,
    Nginx,
    Postgres,
    Server,
    find_program,
    wait_until,
)
from tests.support.registry import Api, M, problem, push_head, raw_request

MLP = model_bytes("mlp")


def test_an_outage_is_a_503_that_names_the_part_and_passes_by_itself():
    with installed(Postgres) as sql, installed(Minio) as s3:
        places = {
            "MODELYARD_DATABASE_URL": sql.new_database(),
            "MODELYARD_STORAGE_URL": s3.new_store(),
        }
        with (
            Server(s3.client_settings | places | {"MODELYARD_BACKEND_TIMEOUT": "1"}) as server,
            Api(server.url) as api,
        ):
            api.publish(MLP)
            api.timeout = 15
            for seed, (program, part) in enumerate(((sql, "database"), (s3, "S3 store"))):
                for fail, recover in (
                    (program.freeze, program.thaw),
                    (program.stop, program.start),
                ):
                    fail()
                    try:
                        for response in (
                            api.get(f"{M}/versions/1/content"),
                            api.push(distinct_model(seed)),
                            api.get(f"{server.url}/readyz"),
                        ):
                            assert part in problem(response, 503, "unavailable")
                        assert api.get(f"{server.url}/healthz").status_code == 200
                    finally:
                        recover()
                    wait_until(lambda: api.get(f"{M}/versions/1/content").content == MLP)
                assert api.push(distinct_model(seed)).is_success


def test_a_full_disk_is_a_507(local, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "the store is full" in problem(local.push(MLP), 507, "storage_full")
    assert local.keys("tmp/") == local.keys("chunks/") == []
    assert local.publish(MLP)["number"] == 1


def test_sigterm_lets_a_push_finish():
    with Server(workers=2) as server, raw_request(server.url, push_head(len(MLP))) as connection:
        assert b"100 Continue" in connection.recv(100)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "Waiting for connections to close" in server.log())
        connection.sendall(MLP)
        assert b"201 Created" in connection.recv(100)
        assert server.process.wait(20) == 0


def test_a_json_body_has_a_limit(local):
    problem(local.patch(M, json={"description": "x" * 2**20}), 413, "too_large")
    problem(
        local.patch(M, content=b"[" * 100_000, headers={"Content-Type": "application/json"}), 400
    )


def test_metrics_add_up_over_workers_and_logs_keep_no_secret():
    with Server(workers=2) as server, Api(server.url) as api:
        for _ in range(30):
            api.get("/models/team/x%0Ay?code=secret", headers={"Connection": "close"})
        assert api.get("/me", headers={"X-Request-Id": "job-1"}).headers["x-request-id"] == "job-1"
        line = 'modelyard_requests_total{route="get_model",status="400"} 30.0'
        wait_until(lambda: line in api.get(f"{server.url}/metrics").text, 5)
        lines = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
        (own,) = [line for line in lines if line.get("request_id") == "job-1"]
        assert (own["path"], own["status"], own["actor"]) == ("/api/v1/me", 200, "admin")
        assert "secret" not in server.log()
        assert TOKEN not in server.log()


def test_under_a_path_prefix_behind_nginx():
    with (
        Server({"MODELYARD_ROOT_PATH": "registry/"}) as server,
        installed(lambda: Nginx(server.url)) as proxy,
        Api(proxy.url) as api,
    ):
        response = api.push({"m.bigdl": MLP, "a b%20č": b"text"})
        assert api.get(response.url.join(response.headers["location"])).json() == response.json()
        assert api.get(f"{M}/versions/1/files/a%20b%2520%C4%8D").content == b"text"
        resumed = api.get(f"{M}/versions/latest/files/m.bigdl", headers={"Range": "bytes=9-"})
        assert httpx.URL(resumed.json()["pinned_url"]).path.startswith("/registry/api/v1/models/")
        assert api.get(f"{server.url}/registry/healthz").status_code == 200
        assert api.get(f"{proxy.url}/openapi.json").json()["servers"] == [{"url": "/registry"}]


@pytest.mark.parametrize("setup", ["sqlite", "postgres"])
def test_a_short_soak(setup):
    if setup == "postgres":
        installed(lambda: [find_program(name) for name in ("initdb", "minio")])
    subprocess.run(
        [sys.executable, "-m", "tests.soak", setup, "--faults", "6"], cwd=ROOT, check=True
    )
