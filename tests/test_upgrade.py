"""The first release, installed from this repository's history, beside today's code."""

import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from tests.support.admin import admin
from tests.support.corpus import model_bytes
from tests.support.programs import ROOT, TOKEN, Server
from tests.support.registry import Api, M

RELEASE = "34617b7"

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI"), reason="installs from the package index; set CI=true to run it"
)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Its `modelyard` command."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "venv", "venv"], cwd=folder, check=True)
    install = ["venv/bin/pip", "install", "-q", "--no-compile", "-c", "constraints.txt", "."]
    subprocess.run(install, cwd=folder, check=True)
    return folder / "venv/bin/modelyard"


def weights(step):
    base, change = np.random.default_rng(0).normal(size=(2, 700, 700)).astype("f4")
    return safetensors.numpy.save({"layer.weight": base + step * change / 1000})


def test_its_data_opens_whole_and_its_client_keeps_working(released, environment, tmp_path):
    def old_client(server, line):
        login = {"MODELYARD_URL": server.url, "MODELYARD_TOKEN": TOKEN}
        command = [released, *line.split()]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | login, text=True)

    def state(api):
        kept = "id", "number", "aliases", "tags", "fingerprint", "files", "created_at"
        versions = [[each[key] for key in kept] for each in api.items("/versions")]
        return versions, [each["version"] for each in api.items(f"{M}/history")]

    for step in range(3):
        (tmp_path / f"{step}.safetensors").write_bytes(weights(step))
    with Server(environment, program=[released]) as old, Api(old.url) as api:
        for step in range(2):
            old_client(old, f"push team/net {step}.safetensors --alias prod")
        api.publish(model_bytes("lenet"))
        api.call("PATCH", f"{M}/versions/1", tags={"edited": "yes"})
        token = api.user("member", "reader").headers["Authorization"].split()[1]
        before = state(api)
        if "MODELYARD_DATABASE_URL" in environment:  # A replica that nobody stopped.
            admin("gc")
            api.headers["Connection"] = "close"  # It hangs up after each failure.
            api.get(f"{M}/versions/1/content")
            for refused in (api.push(weights(0)), api.move(1)):
                assert refused.status_code >= 500
    admin("gc")

    with Server(environment) as new, Api(new.url) as api:
        assert state(api) == before
        usage = api.read("/namespaces/team/usage")
        assert usage["stored_bytes"] < 0.8 * usage["quota_bytes"]
        assert api.with_token(token).get(f"{M}/versions/prod/content").content == weights(1)
        old_client(new, "push team/net 2.safetensors --alias prod")
        old_client(new, "rollback team/net prod")
        old_client(new, "pull team/net@prod -o pulled")
        assert (tmp_path / "pulled/1.safetensors").read_bytes() == weights(1)
        for line in ("ls", "history team/net", "inspect team/net@3", "diff team/net@1 2", "events"):
            assert old_client(new, line)
    assert admin("check", "--deep")["problems"] == []
