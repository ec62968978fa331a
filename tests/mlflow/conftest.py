"""The real MLflow, in the tests' own process, with its own database as tracking server."""

import os
import shutil

import pytest

from tests.support import exports
from tests.support.corpus import write
from tests.support.programs import TOKEN

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
os.environ["MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR"] = "false"

import mlflow

PLUGIN = "modelyard://team"


def files(seed=0):
    """A model, among what else a folder of artifacts may hold."""
    return {
        "model.onnx": exports.classifier(seed=seed).SerializeToString(),
        "code/__pycache__/a.pyc": b"compiled",
        "code/.settings": b"hidden",
        "sub dir/猫 1.txt": f"seed {seed}".encode(),
    }


@pytest.fixture(scope="session")
def _empty_database(tmp_path_factory):
    """MLflow takes seconds to make its tables."""
    folder = tmp_path_factory.mktemp("mlflow")
    mlflow.MlflowClient(f"sqlite:///{folder}/mlflow.db").search_registered_models()
    return folder / "mlflow.db"


@pytest.fixture
def real(_empty_database, tmp_path, monkeypatch):
    """A client of MLflow's own registry and tracking store."""
    uri = f"sqlite:///{shutil.copy(_empty_database, tmp_path)}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "work")
    client = mlflow.MlflowClient(uri, uri)
    client.create_experiment("work", str(tmp_path / "artifacts"))
    yield client
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)


@pytest.fixture
def plugin(real, local, monkeypatch):
    """A client with Modelyard as its registry, which is then also the process's default."""
    local.call("PUT", "/namespaces/team", open=False)
    monkeypatch.setenv("MODELYARD_URL", local.url)
    monkeypatch.setenv("MODELYARD_TOKEN", TOKEN)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", PLUGIN)
    return mlflow.MlflowClient(real.tracking_uri, PLUGIN)


@pytest.fixture
def logged(real, tmp_path):
    """Makes a run with a model's files, and gives the arguments that register them."""
    experiment = real.get_experiment_by_name("work").experiment_id

    def log(contents, **metrics):
        run = real.create_run(experiment, tags={"mlflow.user": "trainer"}).info
        write(tmp_path / run.run_id, contents)
        real.log_artifacts(run.run_id, str(tmp_path / run.run_id), "model")
        for key, value in metrics.items():
            real.log_metric(run.run_id, key, value)
        return {"source": f"{run.artifact_uri}/model", "run_id": run.run_id}

    return log
