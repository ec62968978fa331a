"""Each way to install Modelyard, in a clean environment and away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.support import exports
from tests.support.corpus import case, contents, write
from tests.support.programs import ROOT, TOKEN, Server, find_program
from tests.support.registry import Api, M

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI"), reason="installs from the package index; set CI=true to run it"
)


def run(*command, cwd=None):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def install(folder, requirement):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "-q", "-c", ROOT / "constraints.txt", requirement)
    return Server(program=[folder / "bin/modelyard"])


def check_main_job(server):
    files = case("lenet_two_file").files
    with Api(server.url) as api:
        assert api.publish(files)["parameter_count"] == 8474
        for name, data in files.items():
            assert api.get(f"{M}/versions/1/files/{name}").content == data


def test_wheel_built_from_the_source_distribution(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT)
    with install(tmp_path / "venv", *tmp_path.glob("*.whl")) as server:
        check_main_job(server)


def test_install_from_git(tmp_path):
    with install(tmp_path / "venv", f"git+file://{ROOT}") as server:
        check_main_job(server)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_light_client_on_the_oldest_python(tmp_path, source):
    requirements = [f"git+file://{ROOT}#subdirectory=packaging/client"]
    if source == "wheel":  # With the oldest libraries that it claims to accept.
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT / "packaging/client")
        project = tomllib.loads((ROOT / "packaging/client/pyproject.toml").read_text())["project"]
        oldest = [line.replace(">=", "==") for line in project["dependencies"]]
        requirements = [*tmp_path.glob("*.whl"), *oldest]
    run(find_program("python3.10"), "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "-q", *requirements)

    def modelyard(line, code=0, **variables):
        command = [tmp_path / "venv/bin/modelyard", *line.split()]
        login = {"MODELYARD_URL": server.url, "MODELYARD_TOKEN": TOKEN} | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | login, capture_output=True, text=True
        )
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return done.stdout + done.stderr

    body = np.arange(1 << 20, dtype="float32")
    for name, head in (("base", 1), ("tuned", 20)):
        tensors = {"a head": np.ones(head, "float32"), "body": body}
        files = {"model.safetensors": safetensors.numpy.save(tensors)}
        write(tmp_path / name, files | {"model.onnx": exports.classifier().SerializeToString()})
    with Server() as server:
        modelyard("push team/net base --alias prod --metric f1=0.5 --summary summary.md")
        assert re.search(r"sent [\d.]+ kB", modelyard("push team/net tuned"))
        modelyard("pull team/net", XDG_STATE_HOME=str(tmp_path / "elsewhere"))
        assert contents(tmp_path / "net") == contents(tmp_path / "tuned")
        for line in ("ls", "show team/net", "diff team/net@1 team/net@2", "tokens create --days 1"):
            modelyard(line)
        modelyard("validate base/model.safetensors")
        assert "[readers]" in modelyard("validate base/model.onnx", code=1)
        assert "no server" in modelyard("serve --port 1", code=1)


def test_steps_of_the_dockerfile(tmp_path):
    """Follows the Dockerfile's own lines, with its absolute paths moved into a folder."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    server = Server()
    for old, new in (
        ("/opt/modelyard", tmp_path / "opt"),
        ("/data", tmp_path / "data"),
        ("8000", server.port),
        ("0.0.0.0", "127.0.0.1"),
    ):
        text = text.replace(old, str(new))
    _, build, image = re.split(r"^FROM .*$", text, flags=re.MULTILINE)

    source = tmp_path / "source"
    source.mkdir()
    allowed = (ROOT / ".dockerignore").read_text().split()
    for *names, _ in (line.split() for line in re.findall(r"^COPY (.*)", build, re.MULTILINE)):
        assert {f"!{name}" for name in names} <= set(allowed)
        run("cp", "-a", *names, source, cwd=ROOT)
    for command in re.findall(r"^RUN (.*)", build, re.MULTILINE):
        run("sh", "-c", re.sub(r"^python\b", sys.executable, command), cwd=source)
    shutil.rmtree(source)

    def instruction(name):
        return re.search(rf"^{name} (.*)", image, re.MULTILINE)[1]

    assert instruction("USER") not in ("0", "root")
    variables = instruction("ENV").replace("$PATH", "/usr/bin:/bin").split()
    server.environment |= dict(variable.split("=") for variable in variables)
    server.command = lambda: json.loads(instruction("ENTRYPOINT")) + json.loads(instruction("CMD"))
    with server:
        health_check = json.loads(instruction("HEALTHCHECK").partition("CMD")[2])
        subprocess.run(health_check, env=server.environment, check=True)
        check_main_job(server)
    assert Path(instruction("VOLUME"), "catalog.db").is_file()
