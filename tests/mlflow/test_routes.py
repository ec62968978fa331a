"""MLflow's client with no plugin."""

import tracemalloc
from pathlib import Path

import httpx
import mlflow
import pytest
from mlflow.exceptions import RestException

from tests.conftest import installed
from tests.mlflow.conftest import PLUGIN, files
from tests.support.corpus import contents
from tests.support.programs import TOKEN, Nginx, Server
from tests.support.registry import Api

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # Stages are deprecated.


@pytest.fixture
def api(local):
    with httpx.Client(base_url=f"{local.url}/api/2.0", headers=local.headers) as client:
        yield client


@pytest.fixture
def plain(plugin, local, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", TOKEN)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", local.url)
    return mlflow.MlflowClient(local.url, local.url)


def test_they_answer_as_the_plugin_does(plain, plugin, logged):
    name, sources = "Fraud Detector", [logged(files(seed)) for seed in range(3)]
    plugin.create_registered_model(name, {"team": "risk"}, "Finds fraud")
    for source in sources:
        plugin.create_model_version(name, **source, tags={"a": "b"})
    plugin.set_registered_model_alias(name, "Champion", 2)
    plugin.transition_model_version_stage(name, 1, "Production")
    plugin.transition_model_version_stage(name, 3, "Archived")

    model = plain.get_registered_model(f"team--{name}")
    assert (model.description, model.tags) == ("Finds fraud", {"team": "risk"})
    assert model.aliases == {"Champion": "2", "production": "1"}
    latest = {each.current_stage: each.version for each in model.latest_versions}
    assert latest == {"Production": "1", "None": "2", "Archived": "3"}
    found = plain.get_model_version_by_alias(model.name, "Champion")
    assert (found.run_id, found.source) == (sources[1]["run_id"], sources[1]["source"])
    same = dict(plugin.get_model_version(name, 2)) | {"name": model.name}
    assert dict(found) | {"deployment_job_state": None} == same
    for suffix, seed in {"/Production": 0, "@Champion": 1, "/2": 1, "/latest": 2}.items():
        folder = mlflow.artifacts.download_artifacts(f"models:/{model.name}{suffix}")
        assert contents(folder) == files(seed)


def test_a_reader_downloads_behind_a_path_prefix(real, monkeypatch):
    with (
        Server({"MODELYARD_ROOT_PATH": "/registry"}) as server,
        installed(lambda: Nginx(server.url)) as proxy,
        Api(proxy.url) as api,
    ):
        api.publish(files(), alias="prod")
        token = api.user("reader", "reader").headers["Authorization"].split()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", token)
        mlflow.set_registry_uri(proxy.url)
        assert contents(mlflow.artifacts.download_artifacts("models:/team--net@prod")) == files()


def test_an_empty_folder_comes_along(plain, local):
    local.publish(files(), empty_folder="code/assets/empty")
    for registry, name in ((local.url, "team--net"), (PLUGIN, "net")):
        mlflow.set_registry_uri(registry)
        for inner, rest in (("", "code/assets/empty"), ("/code", "assets/empty")):
            folder = mlflow.artifacts.download_artifacts(f"models:/{name}/1{inner}")
            assert Path(folder, rest).is_dir()


def test_errors_name_their_cause(plain, local):
    local.publish(files())
    for words, call in {
        "RESOURCE_DOES_NOT_EXIST": lambda: plain.get_registered_model("team--none"),
        "as namespace--name": lambda: plain.get_registered_model("net"),
        "'Live' is not a stage": lambda: plain.get_latest_versions("team--net", ["Live"]),
        "NOT_IMPLEMENTED.*models/create.*plugin": lambda: plain.create_registered_model("a"),
        "NOT_IMPLEMENTED.*runs/get.*MLFLOW_TRACKING_URI": lambda: plain.get_run("a" * 32),
    }.items():
        with pytest.raises(RestException, match=words):
            call()


def test_each_stage_has_its_newest_version_on_each_database(registry):
    stages = [None, None, "Archived", "Archived", "Production", None, "Archived", None]
    for seed, stage in enumerate(stages):
        registry.publish(files(seed), tag=[f"mlflow.stage={stage}"] if stage else [])
    registry.publish(files(), "/models/team/other", alias="staging")
    registry.move(6, "staging")
    registry.move(7, "production")
    registry.call("DELETE", "/models/team/net/versions/8")
    path = f"{registry.url}/api/2.0/mlflow/registered-models/get-latest-versions"
    found = registry.read(path, name="team--net")["model_versions"]
    latest = {each["current_stage"]: each["version"] for each in found}
    assert latest == {"None": "2", "Archived": "4", "Staging": "6", "Production": "7"}


def test_a_stranger_sees_nothing(local, api):
    local.publish(files())
    local.call("PUT", "/namespaces/team", open=False)
    stranger, asked = local.user("sam").headers, {"name": "team--net", "version": 1, "alias": "a"}
    for path, query in {
        "/mlflow/registered-models/get": asked,
        "/mlflow/registered-models/alias": asked,
        "/mlflow/registered-models/get-latest-versions": {"name": "team--net"},
        "/mlflow/model-versions/get": asked,
        "/mlflow/model-versions/get-download-uri": asked,
        f"{local.url}/api/v1/namespaces/team/mlflow-stages": {"name": "net"},
        "/mlflow-artifacts/artifacts": {"path": "team--net/1"},
        "/mlflow-artifacts/artifacts/team--net/1/model.onnx": {},
    }.items():
        assert api.get(path, params=query, headers=stranger).status_code == 404
        assert api.get(path, params=query, headers={"Authorization": ""}).status_code == 401


def test_files_are_served_by_number_only(local, api):
    """MLflow asks for each file by itself, so an alias could move between two of them."""
    local.publish(files(), alias="prod")
    asked = {"name": "team--net", "version": "1"}
    uri = api.get("/mlflow/model-versions/get-download-uri", params=asked).json()["artifact_uri"]
    assert api.get(f"{uri}/model.onnx").content == files()["model.onnx"]
    for ref in ("prod", "latest"):
        assert api.get(f"/mlflow-artifacts/artifacts/team--net/{ref}/model.onnx").status_code == 400
        assert api.get(f"/mlflow-artifacts/artifacts?path=team--net/{ref}").status_code == 400


@pytest.mark.parametrize(("count", "status"), [(2_000, 400), (300_000, 413)])
@pytest.mark.parametrize("item", [b"0", b"[]", b'""'])
def test_a_body_costs_little_however_it_is_filled(api, item, count, status):
    path = "/mlflow/registered-models/get-latest-versions"
    body = b'{"name": "team--net", "stages": [%b]}' % b",".join([item] * count)
    api.post(path, json={"name": "team--net"})  # The first request imports things.
    tracemalloc.start()
    try:
        assert api.post(path, content=body).status_code == status
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
