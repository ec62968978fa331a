"""Clients of other registries, unmodified, each in a process of its own."""

import json
import os
import subprocess
import sys

import pytest

from tests.conftest import installed
from tests.support import exports, hub
from tests.support.corpus import contents, model_bytes
from tests.support.programs import Nginx, Server
from tests.support.registry import Api, M

FILES = exports.sharded(exports.tensors()) | {"config.json": b"{}", "sub dir/猫.txt": b"cat"}
QUIET = hub.QUIET | {"MLFLOW_DISABLE_TELEMETRY": "true"}


@pytest.fixture(scope="module")
def served():
    """A private model behind a path prefix, with a reader's token."""
    with (
        Server({"MODELYARD_ROOT_PATH": "/registry"}) as server,
        installed(lambda: Nginx(server.url)) as proxy,
        Api(proxy.url) as api,
    ):
        api.publish(FILES, alias="prod")
        api.publish(model_bytes("mlp"))
        yield proxy.url, api.user("reader", "reader").headers["Authorization"].split()[1]


@pytest.fixture
def python(served, tmp_path):
    url, token = served

    def run(code, **variables):
        usual = {"HF_ENDPOINT": url, "HF_TOKEN": token, "HF_HOME": str(tmp_path / "hub")}
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | QUIET | usual | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        return done.stdout.strip() if done.returncode == 0 else done.stderr

    return run


def test_huggingface_hub(python):
    download = "import huggingface_hub as h; print(h.{})".format
    assert contents(python(download("snapshot_download('team/net', revision='prod')"))) == FILES
    assert "EntryNotFound" in python(download("hf_hub_download('team/net', 'config.json')"))
    assert "RevisionNotFound" in python(download("model_info('team/net', revision='x')"))
    assert "401" in python(download("model_info('team/net')"), HF_TOKEN="wrong")


def test_kserve_storage(python, served, tmp_path):
    url, token = served
    download = "from kserve_storage import Storage; Storage.download('{}', '{}')".format
    headers = {"127.0.0.1-headers": json.dumps({"Authorization": f"Bearer {token}"})}
    python(download(f"{url}/api/v1{M}/versions/prod/archive.tar", "tar"), **headers)
    python(download("hf://team/net:prod", "hf"))
    assert contents(tmp_path / "tar") == FILES
    assert contents(tmp_path / "hf").items() >= FILES.items()
