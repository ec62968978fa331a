"""The same operations on each registry. Large transfers go through curl, the fastest client."""

import itertools
import subprocess
from pathlib import Path

import httpx

from tests.support.programs import TOKEN, Program, Server, answers


def curl(*arguments, expect):
    command = ["curl", "--silent", "--fail", "--output", "/dev/null"]
    moved = subprocess.check_output([*command, "-w", "%{size_download} %{size_upload}", *arguments])
    if max(map(int, moved.split())) < expect:
        raise RuntimeError(f"curl moved {moved} bytes, not {expect}")


class Modelyard(Server):
    def __init__(self, workers, database=None, store=None, s3=()):
        settings = {"MODELYARD_DATABASE_URL": database or "", "MODELYARD_STORAGE_URL": store or ""}
        super().__init__(settings | dict(s3), workers)
        self.api = f"{self.url}/api/v1"
        self.http = httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=600)
        self._teams = itertools.count()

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
    """Its REST API, without its Python client, authentication or background jobs."""

    def __init__(self, program, workers, database=None, store=None, s3=()):
        super().__init__()
        self.program, self.workers = Path(program).absolute(), workers
        self.database = (
            database.replace("://", "+psycopg2://") if database else "sqlite:///mlflow.db"
        )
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
        stores = ["--backend-store-uri", self.database, "--artifacts-destination", self.store]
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
        return self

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
