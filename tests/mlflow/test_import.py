"""`modelyard import mlflow`, from a real MLflow registry."""

import json
import os
import re
import subprocess
import sys

import mlflow
import pytest

from modelyard import errors
from modelyard.client.mlflow import session
from modelyard.client.mlflow.importing import Import
from modelyard.client.mlflow.session import client
from modelyard.client.mlflow.source import Source
from tests.mlflow.conftest import PLUGIN, files
from tests.support.corpus import contents
from tests.support.peers import Issuer

CHURN = "/models/team/churn"
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # Stages are deprecated.


@pytest.fixture
def bring(real, plugin):
    def run(**options):
        job = Import(Source(real.tracking_uri, None), client(), "team", **options)
        job.run()
        return job.report

    return run


@pytest.fixture
def register(real, logged):
    def add(name, *seeds, **said):
        if name not in [model.name for model in real.search_registered_models()]:
            real.create_registered_model(name)
        for seed in seeds:
            real.create_model_version(name, **logged(files(seed), accuracy=seed / 100), **said)

    return add


def downloads(registry, uris):
    mlflow.set_registry_uri(registry)
    return {uri: contents(mlflow.artifacts.download_artifacts(f"models:/{uri}")) for uri in uris}


def said(findings):
    return "\n".join(f"{each.subject}: {each.detail}" for each in findings)


def test_a_registry_comes_whole(real, plugin, local, register, bring):
    name = "Fraud Detector"
    real.create_registered_model(name, {"team": "risk"}, "Finds fraud")
    register(name, 1, 2, 3, 4, 5, 6, description="Trained", tags={"long": "x" * 90_000})
    for place, other in enumerate(("fraud-detector", 'it\'s "詐欺"', "churn", "Churn")):
        register(other, 10 + place)
    register("empty")
    real.delete_model_version(name, 3)
    for number, stage in {2: "Production", 4: "Production", 5: "Staging", 6: "Archived"}.items():
        real.transition_model_version_stage(name, number, stage)
    aliases = {"champion": 1, "Champion": 2, "main": 4, "7": 5, "production": 6, "staging": 5}
    for alias, number in aliases.items():
        real.set_registered_model_alias(name, alias, number)
    real.register_prompt("greeting", "Hello")
    suffixes = (1, 2, 4, 5, 6, "None", "Staging", "Production", "Archived", "latest")
    uris = [f"{name}/{each}" for each in suffixes] + [f"{name}@{alias}" for alias in aliases]
    uris += ["fraud-detector/1", 'it\'s "詐欺"/1', "churn/1", "Churn/1"]
    before = downloads(real.tracking_uri, uris)

    planned = bring(dry_run=True)
    assert local.items("/models") == []
    report = bring()
    assert planned == report
    assert (report.imported, report.aliases, report.failures) == (9, 7, [])
    assert (report.models["churn"], report.models["empty"]) == ("team/churn", "team/empty")
    for words in (
        "@main: outside MLflow it is",
        "/2: version 4 has the stage",
        "greeting: it is a",
    ):
        assert words in said(report.notes)
    assert downloads(PLUGIN, uris) == before

    theirs, ours = real.get_registered_model(name), plugin.get_registered_model(name)
    for field in ("name", "description", "tags", "creation_timestamp"):
        assert getattr(ours, field) == getattr(theirs, field)
    assert {alias: int(number) for alias, number in ours.aliases.items()} == aliases
    theirs, ours = real.get_model_version(name, 6), plugin.get_model_version(name, 6)
    for field in ("description", "tags", "creation_timestamp", "run_id", "source", "current_stage"):
        assert getattr(ours, field) == getattr(theirs, field)
    stored = local.read(f"/models/{report.models[name]}/versions/6")
    assert stored["metrics"] == {"accuracy": 0.06}
    assert "trainer" in stored["created_by"] != "trainer"

    events = len(local.items("/events"))
    again = bring()
    assert (again.imported, again.present, again.aliases, again.edited) == (0, 9, 0, 0)
    assert len(local.items("/events")) == events


def test_another_run_brings_what_changed_and_undoes_nothing(real, local, register, bring):
    register("churn", 1, 2, 3, 4, tags={"a": "1", "b": "1"})
    for alias in ("theirs", "ours", "both", "gone"):
        real.set_registered_model_alias("churn", alias, 1)
    real.set_registered_model_alias("churn", "old", 4)
    bring()

    register("churn", 5, 6)
    real.update_registered_model("churn", "Described")
    real.delete_model_version_tag("churn", 1, "a")
    real.set_model_version_tag("churn", 2, "a", "theirs")
    real.set_model_version_tag("churn", 2, "c", "new")
    real.delete_registered_model_alias("churn", "gone")
    for alias in ("theirs", "both"):
        real.set_registered_model_alias("churn", alias, 5)
    for number in (2, 3):
        local.call("PATCH", f"{CHURN}/versions/{number}", tags={"a": "ours"})
    for alias in ("ours", "both"):
        local.move(2, alias, CHURN)
    local.call("DELETE", f"{CHURN}/aliases/old")
    local.call("DELETE", f"{CHURN}/versions/4")
    local.call("POST", f"{CHURN}/versions/4/purge")
    assert local.publish(files(50), CHURN)["number"] == 5

    report = bring()
    assert (report.imported, report.failures) == (2, [])
    model = local.read(CHURN)
    assert model["description"] == "Described"
    assert model["aliases"] == {"theirs": 7, "ours": 2, "both": 2}
    kept = [local.read(f"{CHURN}/versions/{number}")["tags"] for number in (1, 2, 3)]
    assert [(tags.get("a"), tags.get("c")) for tags in kept] == [
        (None, None),
        ("ours", "new"),
        ("ours", None),
    ]
    for words in (
        "churn/2: changed on both sides, and kept: the tag a",
        "churn/4: it was deleted here",
        "churn/5: team/churn has used its number, so here it is 7",
        "churn@both: it moved on both sides; version 2 stays",
    ):
        assert words in said(report.notes)
    expected = {"churn/5": files(50), "churn/6": files(6), "churn@theirs": files(5)}
    assert downloads(PLUGIN, expected) == expected
    assert bring().imported == 0


def test_each_tag_is_merged_by_itself(real, plugin, register, bring):
    keys = ("theirs", "ours", "both", "gone there", "gone here")
    register("churn", 1, description="Old", tags=dict.fromkeys(keys, "old"))
    bring()
    for side, value, gone in ((real, "theirs", "gone there"), (plugin, "ours", "gone here")):
        for key in (value, "both"):
            side.set_model_version_tag("churn", 1, key, value)
        side.delete_model_version_tag("churn", 1, gone)
    real.update_model_version("churn", 1, "New")

    assert said(bring().notes) == "churn/1: changed on both sides, and kept: the tag both"
    merged = plugin.get_model_version("churn", 1)
    assert merged.tags == {"theirs": "theirs", "ours": "ours", "both": "ours"}
    assert merged.description == "New"

    real.set_model_version_tag("churn", 1, "theirs", "later")
    real.update_model_version("churn", 1, "")
    assert bring().notes == []
    merged = plugin.get_model_version("churn", 1)
    assert (merged.tags["theirs"], merged.tags["both"], merged.description) == ("later", "ours", "")


def test_a_name_in_another_script_is_not_cut_down_to_its_digits(register, bring):
    for name in ("Модель v2", "Café v2"):
        register(name)
    ours = bring().models
    assert ours["Café v2"] == "team/cafe-v2"
    assert re.fullmatch("team/v2-[0-9a-f]{8}", ours["Модель v2"])


@pytest.mark.parametrize("uri", ["sqlite:///typo.db", "file:typo", "mlflow.example.com"])
def test_a_mistyped_path_makes_no_registry(uri, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(errors.NotFound, match=re.escape(str(tmp_path))):
        Source(uri, None)
    assert list(tmp_path.iterdir()) == []


def test_a_ci_job_imports_and_searches(plugin, local, register, bring, monkeypatch, tmp_path):
    register("churn", 1)
    monkeypatch.delenv("MODELYARD_TOKEN")
    for variable in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))
    with Issuer() as issuer:
        token = issuer.trusted_by(local, role="maintainer").token()
        monkeypatch.setenv("MODELYARD_ID_TOKEN", token)
        assert bring().imported == 1
        for search in (plugin.search_registered_models, plugin.search_model_versions):
            session._client.cache_clear()  # As the first call of another command.
            assert [each.name for each in search()] == ["churn"]


def test_what_cannot_come_is_reported(real, local, logged, register, bring, tmp_path):
    register("churn")
    real.create_model_version("churn", **logged({"model.onnx": files()["model.onnx"][:-100]}))
    real.create_model_version("churn", str(tmp_path / "lost"))
    tags = {key: key * 100_000 for key in "abc"} | {"short": "whole"}
    real.create_model_version("churn", **logged(files(), loss=float("nan")), tags=tags)
    real.set_registered_model_alias("churn", "champion", 1)
    real.set_registered_model_alias("churn", "guarded", 3)
    local.call("PUT", "/namespaces/team/gates/guarded", approvals=1)

    report = bring()
    failed = {each.subject: each.detail for each in report.failures}
    assert list(failed) == ["churn/1", "churn/2", "churn@champion", "churn@guarded"]
    assert "--keep-invalid" in failed["churn/1"]
    assert "whole only in MLflow: b, c" in said(report.notes)
    assert "stay in MLflow: loss" in said(report.notes)
    assert local.read(f"{CHURN}/versions/3")["tags"]["short"] == "whole"

    assert "churn/1: kept as opaque" in said(bring(keep_invalid=True).notes)
    champion = local.read(f"{CHURN}/versions/champion")
    assert (champion["number"], champion["format"]) == (1, "opaque")


def test_a_failure_gives_only_advice_that_an_import_can_follow(real, logged, register, bring):
    register("rules")
    real.create_model_version("rules", **logged({"rules.json": b"{}"}))
    assert said(bring().failures).endswith("that Modelyard reads; --keep-invalid imports it")


def test_a_deleted_model_stays_deleted(local, register, bring):
    register("churn", 1)
    bring()
    local.call("DELETE", CHURN)
    assert "team/churn was deleted here" in said(bring().notes)
    assert local.items("/models") == []


def test_it_takes_a_maintainer(local, register, bring, monkeypatch):
    register("churn", 1)
    token = local.user("sam", "writer").headers["Authorization"].split()[1]
    monkeypatch.setenv("MODELYARD_TOKEN", token)
    with pytest.raises(errors.Forbidden, match="maintainer"):
        bring()
    assert local.items("/models") == []


def test_the_command_goes_on_after_it_was_killed(real, plugin, local, register):
    """IMPORT_TEST_VERSIONS makes the registry larger."""
    count = int(os.environ.get("IMPORT_TEST_VERSIONS", "12")) // 2
    uris = []
    for start, name in ((0, "churn"), (count, "Fraud Detector")):
        register(name, *range(start, start + count))
        real.set_registered_model_alias(name, "champion", 2)
        real.transition_model_version_stage(name, count - 1, "Production")
        uris += [f"{name}/{each}" for each in (*range(1, count + 1), "Production", "latest")]
        uris.append(f"{name}@champion")
    command = [sys.executable, "-m", "modelyard", "import", "mlflow", real.tracking_uri]
    command += ["--namespace", "team", "--json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if f"churn/{count - 1} is team/churn" in line)
        first.kill()
    assert len(local.items("/versions")) < 2 * count

    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert report["present"] >= count - 1
    assert report["imported"] + report["present"] == len(local.items("/versions")) == 2 * count
    assert downloads(PLUGIN, uris) == downloads(real.tracking_uri, uris)
