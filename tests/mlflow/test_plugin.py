"""`modelyard://team` as MLflow's registry. MLflow's own registry says what is right."""

import pickle
from pathlib import Path

import mlflow
import pytest
from mlflow.exceptions import MlflowException, RestException

from modelyard.client.mlflow import aliases, pushing
from modelyard.errors import Unavailable
from tests.mlflow.conftest import PLUGIN, files
from tests.support.corpus import contents

CHURN = "/models/team/churn"
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # Stages are deprecated.


def download(uri, folder=None):
    return contents(mlflow.artifacts.download_artifacts(uri, dst_path=folder and str(folder)))


def seen(answer):
    """What must be the same in both registries."""
    if isinstance(answer, list):
        return list(map(seen, answer))
    if hasattr(answer, "latest_versions"):
        latest = sorted((v.current_stage, int(v.version)) for v in answer.latest_versions)
        aliases = {alias: int(number) for alias, number in answer.aliases.items()}
        return answer.name, answer.description or "", answer.tags, aliases, latest
    if hasattr(answer, "current_stage"):
        said = answer.description or "", answer.tags, answer.current_stage, answer.status
        return answer.name, int(answer.version), answer.source, answer.run_id, *said
    return answer


def outcome(client, method, *args, **options):
    try:
        return seen(getattr(client, method)(*args, **options))
    except MlflowException as error:
        return error.error_code


@pytest.fixture
def both(real, plugin):
    def call(method, *args, **options):
        expected = outcome(real, method, *args, **options)
        assert outcome(plugin, method, *args, **options) == expected
        return expected

    return call


@pytest.fixture
def churn(plugin, logged):
    plugin.create_registered_model("churn")
    for seed, accuracy in enumerate((0.95, 0.8)):
        plugin.create_model_version("churn", **logged(files(seed), accuracy=accuracy))


def test_a_model_is_logged_registered_and_loaded(plugin, local, tmp_path):
    (tmp_path / "double.py").write_text(
        "import mlflow\n"
        "class Double(mlflow.pyfunc.PythonModel):\n"
        "    def predict(self, context, model_input: list[int]):\n"
        "        return [2 * each for each in model_input]\n"
        "mlflow.models.set_model(Double())\n"
    )
    with mlflow.start_run(tags={"mlflow.source.git.commit": "abc123"}) as run:
        mlflow.log_metrics({"accuracy": 0.9, "loss": float("nan")})
        info = mlflow.pyfunc.log_model(
            name="model",
            python_model="double.py",
            pip_requirements=[],
            registered_model_name="churn",
        )
        mlflow.log_metric("accuracy", 0.92, model_id=info.model_id)
        mlflow.log_metric("accuracy", 0.5, step=1)  # Of some later model.
    second = mlflow.register_model(info.model_uri, "churn")
    assert (info.registered_model_version, second.version) == ("1", "2")
    assert (second.run_id, second.model_id) == (run.info.run_id, info.model_id)
    first = local.read(f"{CHURN}/versions/1")
    assert (first["metrics"], first["source"]["commit"]) == ({"accuracy": 0.9}, "abc123")
    assert local.read(f"{CHURN}/versions/2")["metrics"] == {"accuracy": 0.92}

    plugin.set_registered_model_alias("churn", "champion", 1)
    assert mlflow.pyfunc.load_model("models:/churn@champion").predict([1, 2]) == [2, 4]
    assert mlflow.models.get_model_info("models:/churn/2").model_id == info.model_id
    assert download("models:/churn/1") == download("models:/churn/2") == download(info.model_uri)


def test_it_answers_as_mlflow_does(both, logged):
    name, source = "Fraud Detector", logged(files())
    assert both("get_registered_model", name) == "RESOURCE_DOES_NOT_EXIST"
    assert both("create_model_version", name, **source) == "RESOURCE_DOES_NOT_EXIST"
    both("create_registered_model", name, {"team": "risk", "mlflow.name": "mine"}, "Finds fraud")
    assert both("create_registered_model", name) == "RESOURCE_ALREADY_EXISTS"
    for other in ("fraud-detector", "FRAUD DETECTOR", "詐欺", "a--b"):
        assert both("create_registered_model", other)[0] == other
    assert both("get_latest_versions", name) == []
    for number in (1, 2, 3):
        said = {"tags": {"long": "x" * 8000, "mlflow.run_id": "mine"}, "description": "Same"}
        assert both("create_model_version", name, **source, **said)[1] == number
    for step in [
        ("update_registered_model", name, "New"),
        ("set_registered_model_tag", name, "a b/c", "1"),
        ("delete_registered_model_tag", name, "team"),
        ("delete_registered_model_tag", name, "none"),
        ("update_model_version", name, "1", "First"),
        ("set_model_version_tag", name, "1", "checked", True),
        ("delete_model_version_tag", name, "1", "long"),
        *(("set_registered_model_alias", name, a, "2") for a in ("Champion", "main", "7", "_x")),
        *(("get_model_version_by_alias", name, a) for a in ("Champion", "main", "7", "_x", "no")),
        ("get_model_version_by_alias", name, "latest"),
        ("set_registered_model_alias", name, "other", "9"),
        ("delete_registered_model_alias", name, "main"),
        ("delete_registered_model_alias", name, "main"),
        ("get_model_version", name, "1"),
        ("get_model_version", name, "one"),
        ("get_registered_model", name),
        ("delete_model_version", name, "2"),
        ("get_model_version", name, "2"),
        ("get_registered_model", name),
        ("copy_model_version", f"models:/{name}/1", "copied"),
        ("delete_model_version", "copied", "1"),
        ("get_registered_model", "copied"),
        ("set_registered_model_alias", name, "best", "3"),
        ("delete_registered_model", name),
        ("delete_registered_model", "詐欺"),
        ("get_registered_model", name),
        ("get_registered_model", "fraud-detector"),
        ("search_registered_models",),
        ("create_registered_model", name),
    ]:
        both(*step)


def test_searches_find_what_mlflow_finds(both, plugin, logged):
    first, second = logged(files()), logged(files(1))
    for name, count in (("churn", 11), ("Fraud Detector", 2), ("empty", 0)):
        both("create_registered_model", name, {"size": str(count)})
        for number in range(count):
            source = second if number % 3 else first
            both("create_model_version", name, **source, tags={"odd": number % 2})
    by_name = ["name", "version_number"]
    for text, count in {
        "": 13,
        "name='churn'": 11,
        "name='CHURN'": 0,
        "name ILIKE 'fraud%' and tags.odd = '1'": 1,
        f"run_id = '{first['run_id']}'": 5,
        f"run_id IN ('{first['run_id']}', 'none') AND name != 'churn'": 1,
        f"source_path = '{second['source']}'": 8,
        "version_number > 9": 2,
        "name LIKE 'ch%'": 11,
        "name LIKE 'none%'": 0,
        "name LIKE '%u%' and name ILIKE '%DETECT%'": 2,
        "tags.odd = '1'": 6,
        f"tags.odd = '0' and run_id = '{first['run_id']}'": 3,
        "tags.odd = ' 1'": 0,
    }.items():
        assert len(both("search_model_versions", text, order_by=by_name)) == count
    assert both("search_model_versions", "name='churn'", 1)[0][1] == 11
    assert both("search_model_versions", "size = 1") == "INVALID_PARAMETER_VALUE"
    for text, count in {"": 3, "name LIKE '%u%'": 2, "tags.size != '0'": 2}.items():
        assert len(both("search_registered_models", text, order_by=["name DESC"])) == count
    assert both("search_registered_models", order_by=["timestamp DESC"])[0][0] == "empty"
    page = plugin.search_model_versions("name='churn'", 10)
    rest = plugin.search_model_versions("name='churn'", 10, page_token=page.token)
    assert ([each.version for each in rest], rest.token) == (["1"], None)


def test_a_search_of_a_mistyped_namespace_is_not_just_empty(real, plugin):
    mistyped = mlflow.MlflowClient(real.tracking_uri, "modelyard://taem")
    for method in ("search_registered_models", "search_model_versions"):
        assert outcome(plugin, method) == []
        assert outcome(mistyped, method) == "RESOURCE_DOES_NOT_EXIST"


def test_a_refused_token_is_told_where_it_comes_from(plugin, monkeypatch):
    monkeypatch.setenv("MODELYARD_TOKEN", "wrong")
    with pytest.raises(RestException, match="MODELYARD_TOKEN"):
        plugin.get_registered_model("churn")


def test_a_search_gives_the_latest_versions_of_many_models(plugin, local):
    for number in range(22):
        local.publish(files(), f"/models/team/m{number:02}", alias="staging" * (number % 2))
    found = [seen(model)[4] for model in plugin.search_registered_models()]
    assert found == [[("None", 1)], [("Staging", 1)]] * 11


def test_stages_are_aliases(both, local, logged):
    both("create_registered_model", "churn")
    for seed in range(3):
        both("create_model_version", "churn", **logged(files(seed)))
    for move in [
        ("1", "staging"),
        ("1", "Production"),
        ("3", "Staging"),
        ("2", "Production", True),
        ("3", "Archived"),
        ("3", "Archived", True),
        ("3", "Live"),
        ("1", "Staging"),
        ("1", "None"),
    ]:
        if move != ("3", "Archived", True):  # MLflow calls that mistake an internal error.
            both("transition_model_version_stage", "churn", *move)
        for stage in ("None", "Staging", "Production", "Archived"):
            both("get_latest_versions", "churn", [stage])
    assert local.read(CHURN)["aliases"] == {"production": 2}
    assert download("models:/churn/Production") == files(1)
    assert download("models:/churn/latest") == files(2)


def test_two_jobs_that_register_a_new_name_make_one_model(plugin, local, monkeypatch):
    def after_the_other_job(*args):
        monkeypatch.setattr(pushing, "free_name", free_name)
        plugin.create_registered_model("Fraud Detector")
        return free_name(*args)

    free_name = pushing.free_name
    monkeypatch.setattr(pushing, "free_name", after_the_other_job)
    assert outcome(plugin, "create_registered_model", "Fraud Detector") == "RESOURCE_ALREADY_EXISTS"
    assert [each["name"] for each in local.items("/models", empty=True)] == ["team/fraud-detector"]


def test_a_gate_judges_the_metrics_of_the_run(churn, plugin, real, local):
    rules = {"metrics": [{"name": "accuracy", "min": 0.9}]}
    local.call("PUT", f"{CHURN}/gates/production", **rules)
    plugin.transition_model_version_stage("churn", "1", "Production")
    with pytest.raises(RestException, match=r"accuracy: it is 0\.8, and must be at least 0\.9"):
        plugin.transition_model_version_stage("churn", "2", "Production", True)
    local.call("PATCH", f"{CHURN}/versions/2", tags={"mlflow.stage": "Production"})
    stages = [plugin.get_model_version("churn", number).current_stage for number in (1, 2)]
    assert stages == ["Production", "None"]
    for delete in (
        lambda: plugin.delete_model_version("churn", 1),
        lambda: plugin.delete_registered_model("churn"),
    ):
        with pytest.raises(RestException, match="in use as production, which has a gate"):
            delete()

    local.call("PUT", f"{CHURN}/gates/champion", metrics=[{"name": "f1", "min": 0.5}])
    with pytest.raises(RestException, match="f1: it is missing"):
        plugin.set_registered_model_alias("churn", "champion", 2)
    real.log_metric(plugin.get_model_version("churn", 2).run_id, "f1", 0.7)
    plugin.set_registered_model_alias("churn", "champion", 2)
    assert local.read(CHURN)["aliases"] == {"champion": 2, "production": 1}


def test_a_deletion_that_is_forbidden_removes_no_alias(churn, plugin, local, monkeypatch):
    plugin.set_registered_model_alias("churn", "champion", 1)
    token = local.user("sam", "writer").headers["Authorization"].split()[1]
    monkeypatch.setenv("MODELYARD_TOKEN", token)
    assert outcome(plugin, "delete_model_version", "churn", 1) == "PERMISSION_DENIED"
    assert local.read(CHURN)["aliases"] == {"champion": 1}


def test_parts_of_a_version_are_listed_and_downloaded(churn, plugin, tmp_path):
    listed = mlflow.artifacts.list_artifacts("models:/churn/1/code")
    assert [(each.path, each.is_dir, each.file_size) for each in listed] == [
        ("code/.settings", False, 6),
        ("code/__pycache__", True, None),
    ]
    location = plugin.get_model_version_download_uri("churn", "1")
    assert download(location) == files()
    for root in ("models:/churn/1", location):
        assert download(f"{root}/code") == {
            ".settings": b"hidden",
            "__pycache__/a.pyc": b"compiled",
        }
        path = mlflow.artifacts.download_artifacts(f"{root}/model.onnx")
        assert Path(path).read_bytes() == files()["model.onnx"]
        assert contents(Path(path).parent).keys() == {"model.onnx"}
        with pytest.raises(RestException, match="RESOURCE_DOES_NOT_EXIST"):
            download(f"{root}/nothing")
    for number in (1, 2):
        assert download(f"models:/churn/{number}", tmp_path / "same") == files(number - 1)


def test_a_download_stays_with_the_version_that_its_alias_had(churn, plugin):
    plugin.set_registered_model_alias("churn", "champion", 1)
    repository = mlflow.artifacts.get_artifact_repository("models:/churn@champion")
    plugin.set_registered_model_alias("churn", "champion", 2)
    assert contents(repository.download_artifacts("")) == files(0)
    with pytest.raises(RestException, match="a model version is a number"):
        download("modelyard://team/churn/champion")


def test_a_broken_model_is_refused_unless_asked(plugin, local, logged):
    source = logged({"model.onnx": files()["model.onnx"][:-100]})
    plugin.create_registered_model("churn")
    with pytest.raises(RestException, match=r"model\.onnx.*keep-invalid"):
        plugin.create_model_version("churn", **source)
    lenient = mlflow.MlflowClient(registry_uri=f"{PLUGIN}?keep-invalid")
    assert lenient.create_model_version("churn", **source).version == "1"
    assert local.read(f"{CHURN}/versions/1")["format"] == "opaque"


def test_a_pushed_model_is_there_too(plugin, local):
    local.publish(files(), CHURN, alias="prod", label="1.4.0")
    assert download("models:/Churn@prod") == download("models:/churn@1.4.0") == files()
    found = pickle.loads(pickle.dumps(plugin.get_registered_model("churn")))
    assert download(found.latest_versions[0].source) == files()


def test_what_is_not_supported_says_so_by_name(churn, plugin):
    for words, call in {
        "rename_registered_model": lambda: plugin.rename_registered_model("churn", "new"),
        "list_webhooks": plugin.list_webhooks,
        "search_prompts": plugin.search_prompts,
        "prompts": lambda: plugin.register_prompt("hello", "Hi {{name}}"),
        "deployment_job_id": lambda: plugin.create_registered_model("a", deployment_job_id="1"),
    }.items():
        with pytest.raises(RestException, match=f"NOT_IMPLEMENTED: .* not support {words}"):
            call()
    with pytest.raises(RestException, match="as modelyard://NAMESPACE"):
        mlflow.MlflowClient(registry_uri="modelyard://host/team").search_registered_models()


def test_a_deletion_that_fails_half_way_leaves_the_aliases(plugin, local, monkeypatch):
    local.publish(files(), CHURN, alias="champion")
    local.move(1, "shadow", CHURN)
    release, released = aliases._release, []

    def only_once(*arguments):
        if released:
            raise Unavailable("the server is away")
        released.append(release(*arguments))

    monkeypatch.setattr(aliases, "_release", only_once)
    assert outcome(plugin, "delete_registered_model", "churn") == "TEMPORARILY_UNAVAILABLE"
    assert released
    assert local.read(CHURN)["aliases"] == {"champion": 1, "shadow": 1}


def test_two_models_can_be_downloaded_into_one_folder(plugin, local, tmp_path):
    local.publish(files(1) | {"first.txt": b"1"}, CHURN)
    local.publish(files(2), "/models/team/other")
    download("models:/churn/1", tmp_path / "out")
    assert download("models:/other/1", tmp_path / "out") == files(2) | {"first.txt": b"1"}
