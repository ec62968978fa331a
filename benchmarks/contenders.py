"""The same operations on each registry. Large transfers go through curl, the fastest client."""

import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil

from benchmarks import seeding
from modelyard.client import Client
from tests.support.programs import ROOT, TOKEN, Program, Server, answers


def curl(*arguments, expect):
    command = ["curl", "--silent", "--fail", "--output", "/dev/null"]
    moved = subprocess.check_output([*command, "-w", "%{size_download} %{size_upload}", *arguments])
    if max(map(int, moved.split())) < expect:
        raise RuntimeError(f"curl moved {moved} bytes, not {expect}")


def rate(contender):
    """How many times a second it resolves an alias."""
    command = ["wrk", "-t1", "-c16", "-d3s", "-H", f"Authorization: Bearer {TOKEN}"]
    report = subprocess.check_output([*command, contender.alias_url], text=True)
    if "Non-2xx" in report:
        raise RuntimeError(report)
    return float(re.search(r"Requests/sec: +(\S+)", report)[1])


def memory(program):
    """In MB, of all its processes, counting shared pages once."""
    first = psutil.Process(program.process.pid)
    alive = (p for p in (first, *first.children(True)) if p.status() != psutil.STATUS_ZOMBIE)
    return sum(each.memory_full_info().pss for each in alive) / 1e6


def hundred(response, key):
    if len(response.raise_for_status().json()[key]) != 100:
        raise RuntimeError(f"{response.url} did not give 100 results")


class Modelyard(Server):
    def __init__(self, workers, database=None, store=None, s3=()):
        settings = {"MODELYARD_DATABASE_URL": database or "", "MODELYARD_STORAGE_URL": store or ""}
        # Background work would fall into the turns of the others.
        settings |= {"MODELYARD_PACK_AFTER_SECONDS": "86400", "MODELYARD_SCRUB_RATE": "0"}
        super().__init__(settings | dict(s3), workers)
        self.api = f"{self.url}/api/v1"
        self.http = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=600)
        self._teams = itertools.count()
        self.client = Client(self.url, TOKEN)
        os.environ["XDG_STATE_HOME"] = str(self.folder)  # Where the client notes its pulls.
        self.database = database or f"sqlite:///{self.folder}/modelyard-data/catalog.db"
        self.alias_url = f"{self.api}/models/seed/m000000/versions/prod"

    def start(self):
        super().start()
        self.push_small("seed/template", (ROOT / "examples/lenet.bigdl").read_bytes())
        return self

    def seed(self, models, versions):
        seeding.modelyard(self.database, models, versions)

    def stored_after_packing(self, name):
        """The bytes that the model's namespace takes in the store."""
        command, environment = [*self.program, "admin", "gc"], os.environ | self.environment
        subprocess.run(command, cwd=self.folder, env=environment, check=True, capture_output=True)
        usage = self.http.get(f"{self.api}/namespaces/{name.partition('/')[0]}/usage")
        return usage.raise_for_status().json()["stored_bytes"]

    def list_models(self):
        hundred(self.http.get(f"{self.api}/models?limit=100"), "items")

    def search(self, key, value):
        hundred(self.http.get(f"{self.api}/versions?limit=100&tag={key}={value}"), "items")

    def client_push(self, name, path):
        self.client.push(name, path, alias="prod")

    def client_pull(self, name, folder):
        """As on another machine. Here, the client would copy from the files that it pushed."""
        with tempfile.TemporaryDirectory() as state, patch.dict(os.environ, XDG_STATE_HOME=state):
            self.client.pull(f"{name}@prod", folder)

    def fresh_name(self):
        """Namespaces share no chunks, so a push to a new one stores every byte."""
        return f"team{next(self._teams)}/net"

    def push(self, name, *paths):
        body = ["-X", "POST", "-T", paths[0]]
        if paths[1:]:
            body = [argument for path in paths for argument in ("-F", f"file=@{path}")]
        url = f"{self.api}/models/{name}/versions?alias=prod"
        curl("--oauth2-bearer", TOKEN, *body, url, expect=sum(p.stat().st_size for p in paths))

    def push_small(self, name, data):
        url = f"{self.api}/models/{name}/versions?alias=prod"
        self.http.post(url, content=data).raise_for_status()

    def pull(self, name, path):
        url = f"{self.api}/models/{name}/versions/1/content"
        curl("--oauth2-bearer", TOKEN, url, expect=path.stat().st_size)


class MLflow(Program):
    """Without authentication or background jobs."""

    def __init__(self, program, workers, database=None, store=None, s3=()):
        super().__init__()
        self.program, self.workers = Path(program).absolute(), workers
        self.database = database or f"sqlite:///{self.folder}/mlflow.db"
        self.store = store or self.folder / "artifacts"
        self.environment = dict(s3) | {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "DO_NOT_TRACK": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_S3_ENDPOINT_URL": dict(s3).get("AWS_ENDPOINT_URL", ""),
        }
        self.api = f"{self.url}/api/2.0/mlflow"
        self.http = httpx.Client(timeout=600)
        self._serial = itertools.count()

    def command(self):
        database = self.database.replace("postgresql:", "postgresql+psycopg2:")
        stores = ["--backend-store-uri", database, "--artifacts-destination", self.store]
        where = ["--host", "127.0.0.1", "--port", self.port, "--workers", self.workers]
        return [self.program, "server", *stores, *where]

    def ready(self):
        return self.log().count("startup complete") >= self.workers and answers(
            f"{self.url}/health"
        )

    def start(self):
        super().start()
        # A version's files must belong to a run. One run serves all, and is not timed.
        run = self.call("runs/create", experiment_id="0")["run"]["info"]
        self.run_id, self.source = run["run_id"], run["artifact_uri"]
        self.artifacts = f"{self.api}-artifacts/artifacts{self.source.partition(':')[2]}"
        self.alias_url = f"{self.api}/registered-models/alias?name=m000000&alias=prod"
        self.push_small(name := self.fresh_name(), b"template")
        self.call("model-versions/set-tag", name=name, version="1", key="key", value="value")

        os.environ.update(self.environment, MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false")
        import mlflow  # Only now, with its telemetry off.

        mlflow.set_tracking_uri(self.url)
        self.client, self._download = mlflow.MlflowClient(), mlflow.artifacts.download_artifacts
        return self

    def seed(self, models, versions):
        seeding.mlflow(self.database, models, versions)

    def list_models(self):
        url = f"{self.api}/registered-models/search?max_results=100"
        hundred(self.http.get(url), "registered_models")

    def search(self, key, value):
        query = {"max_results": 100, "filter": f"tags.{key} = '{value}'"}
        hundred(self.http.get(f"{self.api}/model-versions/search", params=query), "model_versions")

    def client_push(self, name, path):
        folder = f"{name}/{next(self._serial)}"
        self.client.log_artifact(self.run_id, path, folder)
        self._register(name, folder)

    def client_pull(self, name, folder):
        self._download(f"models:/{name}@prod", dst_path=folder)

    def call(self, method, **body):
        return self.http.post(f"{self.api}/{method}", json=body).raise_for_status().json()

    def fresh_name(self):
        name = f"net{next(self._serial)}"
        self.call("registered-models/create", name=name)
        return name

    def push(self, name, *paths):
        for path in paths:
            curl("-T", path, f"{self.artifacts}/{name}/{path.name}", expect=path.stat().st_size)
        self._register(name, name)

    def push_small(self, name, data):
        folder = f"{name}/{next(self._serial)}"
        self.http.put(f"{self.artifacts}/{folder}/model", content=data).raise_for_status()
        self._register(name, folder)

    def _register(self, name, folder):
        made = self.call(
            "model-versions/create", name=name, run_id=self.run_id, source=f"{self.source}/{folder}"
        )
        version = made["model_version"]["version"]
        self.call("registered-models/alias", name=name, alias="prod", version=version)

    def pull(self, name, path):
        curl(f"{self.artifacts}/{name}/{path.name}", expect=path.stat().st_size)
