"""The manual names everything that it must, its links hold, and its examples run.

Blocks marked `sh` or `python` are run, apart from those that call `make`. An example that cannot
run here is marked otherwise: `console`, `pycon` or `text`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import typer.main

from modelyard import cli, errors
from modelyard.api.problems import STATUSES
from modelyard.domain.events import EventType
from modelyard.settings import Settings
from tests.client.test_other_clients import QUIET
from tests.support.programs import ROOT, TOKEN, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Without --fail, curl takes an error's answer for a success.
PRELUDE = 'set -euxo pipefail\ncurl() { command curl -q -sS --fail-with-body "$@"; }\n'


def manual(name):
    return (ROOT / "docs" / name).read_text()


def prose(page):
    return BLOCK.sub("", page.read_text())


def commands(group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {inner}" for inner in commands(command))
        else:
            yield name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples(page):
    """A page's examples as one script, so that each finds what those before it left."""
    steps = []
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            steps.append(f"python - <<'END_OF_EXAMPLE'\n{code}END_OF_EXAMPLE\n")
        elif language == "sh" and not re.search(r"^make\b", code, re.MULTILINE):
            steps.append(code)
    return "".join(steps)


def test_every_setting_is_listed():
    names = [f"`MODELYARD_{name.upper()}`" for name in Settings.model_fields]
    assert [name for name in names if name not in manual("settings.md")] == []


def test_every_error_code_is_listed_with_its_status():
    kinds = [errors.ModelyardError, *errors.ModelyardError.__subclasses__()]
    rows = [f"| {STATUSES[kind]} | `{kind.code}` |" for kind in kinds]
    rows.append("| 405 | `method_not_allowed` |")  # The router's own; it has no class.
    assert [row for row in rows if row not in manual("api.md")] == []


def test_every_event_type_is_listed():
    text = manual("webhooks.md")
    patterns = {
        name: r"`{0}\.{1}`|`{0}\.`.*`{1}`".format(*name.split(".")) for name in get_args(EventType)
    }
    assert [name for name, pattern in patterns.items() if not re.search(pattern, text)] == []


def test_every_command_is_mentioned():
    text = "".join(page.read_text() for page in PAGES)
    names = list(commands(typer.main.get_command(cli.app)))
    assert "admin copy-store" in names
    assert [name for name in names if not re.search(rf"(modelyard |`){name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path):
    script = examples(page)
    assert not re.search(r"\b(modelyard serve|pip install|git clone|docker) ", script), (
        "mark an example that installs or serves as `console`"
    )
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with Server({"MODELYARD_DATA_DIR": str(tmp_path / "modelyard-data")}) as server:
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "MODELYARD_URL": server.url,
            "MODELYARD_TOKEN": TOKEN,
            "HF_HOME": str(tmp_path / "hub"),
            "no_proxy": "127.0.0.1",
        }
        script = re.sub(r"(127\.0\.0\.1|localhost):8000", f"127.0.0.1:{server.port}", script)
        done = subprocess.run(
            ["bash", "-c", PRELUDE + script],
            cwd=tmp_path,
            env=os.environ | QUIET | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=180,
        )
    print(done.stdout)
    assert done.returncode == 0
