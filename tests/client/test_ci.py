"""The commands in the shipped CI files, run as their runners would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from modelyard.client import Client, ci
from tests.conftest import installed
from tests.support.corpus import broken, case, model_bytes, write
from tests.support.peers import Issuer, Peer
from tests.support.programs import ROOT, find_program
from tests.support.registry import M

ACTION = yaml.safe_load((ROOT / "ci/github/action.yml").read_text())
BIN = Path(sys.executable).parent


def bash(script, **variables):
    inherited = {k: v for k, v in os.environ.items() if k != "MODELYARD_TOKEN"}
    environment = inherited | variables | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


class Runner(Peer):
    """Hands out OIDC tokens as GitHub's runner does."""

    def __init__(self, issuer):
        self.issuer = issuer

    def answer(self, path, headers, body):
        assert headers["Authorization"] == "Bearer request-token"
        return 200, {}, {"value": self.issuer.token(aud=path.rpartition("audience=")[2])}


def test_the_action_logs_in_pushes_and_summarises(shell):
    shell.publish(model_bytes("mlp"), alias="prod")
    write(Path("my models"), {"net.bigdl": model_bytes("lenet"), "bad.bigdl": b""})
    Path("modelyard").symlink_to(BIN.parent)
    step = ACTION["runs"]["steps"][1]

    def push(**inputs):
        given = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()}
        given |= {"url": shell.url, "model": "team/net"} | inputs
        return bash(
            step["run"],
            **{k: given[re.search(r"inputs\.(\w+)", v)[1]] for k, v in step["env"].items()},
            RUNNER_TEMP=".",
            GITHUB_ACTIONS="true",
            GITHUB_SERVER_URL="https://git.example",
            GITHUB_REPOSITORY="acme/net",
            GITHUB_SHA="a" * 40,
            GITHUB_RUN_ID="7",
            GITHUB_OUTPUT="output",
            GITHUB_STEP_SUMMARY="summary",
            ACTIONS_ID_TOKEN_REQUEST_URL=f"{runner.url}/token?api-version=2",
            ACTIONS_ID_TOKEN_REQUEST_TOKEN="request-token",
        )

    with Issuer() as issuer, Runner(issuer.trusted_by(shell)) as runner:
        done = push(paths="my models/net.bigdl\n", tags="a=$(touch ran)\nb=2", metrics="f1=0.5")
        assert (done.returncode, Path("output").read_text()) == (0, "number=2\n"), done.stderr
        assert push(paths="my models/bad.bigdl").returncode == 3
    version = shell.read(f"{M}/versions/2")
    assert version["tags"] == {"a": "$(touch ran)", "b": "2"}
    assert version["source"]["run"] == "https://git.example/acme/net/actions/runs/7"
    assert "against `team/net@1`" in Path("summary").read_text()


def test_the_gitlab_job_logs_in_and_pushes(shell):
    job = yaml.safe_load((ROOT / "ci/gitlab.yml").read_text())[".modelyard-push"]
    shell.publish(model_bytes("mlp"))
    with Issuer() as issuer:
        done = bash(
            "\n".join([*job["script"], "modelyard promote team/net@v1.0 staging"]),
            **job["variables"],
            MODEL="team/net",
            MODEL_PATH=str(case("lenet").model),
            GITLAB_CI="true",
            CI_COMMIT_TAG="v1.0",
            CI_COMMIT_SHA="b" * 40,
            MODELYARD_ID_TOKEN=issuer.trusted_by(shell).token(),
        )
    assert done.returncode == 0, done.stderr
    assert shell.read(f"{M}/versions/staging")["source"]["commit"] == "b" * 40
    assert "team/net@2" in Path(job["artifacts"]["paths"][0]).read_text()


def test_a_gitlab_job_pulls_from_one_namespace_and_pushes_to_another(shell):
    template = yaml.safe_load((ROOT / "ci/gitlab.yml").read_text())
    audience = template[".modelyard-push"]["id_tokens"]["MODELYARD_ID_TOKEN"]["aud"]
    assert template["variables"][audience.removeprefix("$")] == "modelyard"
    for name in ("team", "other"):
        shell.publish(model_bytes("mlp"), f"/models/{name}/net")
    with Issuer() as issuer:
        token = issuer.trusted_by(shell).token()
        rule = {"issuer": "ci", "claims": {"repository": "acme/net"}}
        shell.call("PUT", "/namespaces/other/trust-rules/main", **rule)
        script = "modelyard pull other/net; modelyard push team/copy net; modelyard show other/net"
        done = bash(script, MODELYARD_ID_TOKEN=token)
    assert done.returncode == 0, done.stderr


def test_a_refused_login_is_not_called_a_missing_token(shell):
    done = bash("modelyard show team/net", MODELYARD_ID_TOKEN="not.a.token")
    assert (done.returncode, "modelyard login" in done.stderr) == (6, False), done.stderr


def test_the_hook_names_broken_files(tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    bad = next(write(tmp_path / "bad", broken("empty")).iterdir())
    assert re.search(hook["files"], str(bad))
    assert bash(f"{hook['entry']} {case('lenet').model}").returncode == 0
    done = bash(f"{hook['entry']} {case('lenet').model} {bad}")
    assert (done.returncode, done.stdout.partition(":")[0]) == (3, str(bad))


def test_actionlint_accepts_the_action_and_its_use(tmp_path):
    """It lints workflows, so the action's scripts go into one beside the documented use."""
    program = installed(lambda: find_program("actionlint"))
    documented = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.S)[1]
    workflow = {
        "on": {"workflow_call": {"inputs": {n: {"type": "string"} for n in ACTION["inputs"]}}},
        "jobs": {"steps": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}},
    }
    files = {
        ".git/HEAD": "",
        "action/action.yml": (ROOT / "ci/github/action.yml").read_text(),
        ".github/workflows/use.yml": re.sub(r"\S+/ci/github@\S+", "./action", documented),
        ".github/workflows/steps.yml": yaml.safe_dump(workflow),
    }
    write(tmp_path, {name: text.encode() for name, text in files.items()})
    done = subprocess.run(
        [program, f"-shellcheck={find_program('shellcheck')}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_long_job_logs_in_again_and_keeps_namespaces_apart(shell, monkeypatch):
    monkeypatch.delenv("MODELYARD_TOKEN")
    monkeypatch.setattr(ci, "RENEW_SECONDS", 0)
    for name in ("team", "other"):
        shell.publish(model_bytes("mlp"), f"/models/{name}/net")
    with Issuer() as issuer, Runner(issuer.trusted_by(shell)) as runner, Client() as client:
        rule = {"issuer": "ci", "claims": {"repository": "acme/net"}}
        shell.call("PUT", "/namespaces/other/trust-rules/main", **rule)
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{runner.url}/token?api-version=2")
        monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "request-token")
        assert client.resolve("team/net@1").number == 1
        (token,) = [each for each in shell.items("/tokens") if each["user"] == "ci:team/main"]
        shell.call("DELETE", f"/tokens/{token['id']}")
        later = client.versions("team/net")
        assert client.resolve("other/net@1").model == "other/net"
        assert [version.model for version in later] == ["team/net"]
        runner.answer = lambda *_: (503, {}, {})
        assert client.resolve("team/net@1").number == 1
