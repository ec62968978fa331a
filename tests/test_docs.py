"""The manual names everything that it must, its links hold, and its examples run.

Blocks marked `sh` or `python` are run, apart from those that call `make`. An example that cannot
run here is marked otherwise: `console`, `pycon` or `text`.

A block marked `output` is what the example before it prints, with `...` for what varies. An example
that must fail is followed by `output exit 3`, with its exit code.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, get_args

import pytest
import typer.main
from typer.testing import CliRunner

from modelyard import cli, errors
from modelyard.api.problems import STATUSES
from modelyard.domain.events import EventType
from modelyard.settings import Settings
from tests.client.test_other_clients import QUIET
from tests.support.programs import ROOT, TOKEN, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)(?: exit (\d+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Without --fail, curl takes an error's answer for a success.
PRELUDE = 'set -euo pipefail\ncurl() { command curl -q -sS --fail-with-body "$@"; }\n'
SEPARATOR = "\x1e"


class Example(NamedTuple):
    script: str
    output: str | None = None
    exit_code: int = 0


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


def examples(text):
    found, follows_example = [], False
    for language, exit_code, code in BLOCK.findall(text):
        before = len(found)
        if language == "output":
            assert follows_example, f"no example that runs comes before this output:\n{code}"
            found[-1] = found[-1]._replace(output=code, exit_code=int(exit_code or "0"))
        elif language == "python":
            found.append(Example(f"python - <<'END_OF_EXAMPLE'\n{code}END_OF_EXAMPLE\n"))
        elif language == "sh" and not re.search(r"^make\b", code, re.MULTILINE):
            found.append(Example(code))
        follows_example = len(found) > before
    return found


def check(examples, folder, variables):
    """Runs the examples in one shell, so that each finds what those before it left."""
    script = PRELUDE
    for example in examples:
        script += f"printf {SEPARATOR}\n"
        if example.exit_code:
            script += f"set +e; (set -e\n{example.script}); code=$?; set -e\n"
            script += f"test $code = {example.exit_code}\n"
        else:
            script += example.script
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | variables | {"PYTHONUNBUFFERED": "1", "TMPDIR": str(folder)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=300,
    )
    outputs = done.stdout.split(SEPARATOR)[1:]
    faults = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for example, output in zip(examples, outputs, strict=False):
        print(f"{example.script}-->\n{output}")
        if example.output and not doctest.OutputChecker().check_output(
            example.output, output, flags
        ):
            faults.append(f"{example.script}should print\n{example.output}and printed\n{output}")
    if done.returncode:
        faults.append(f"a wrong exit code from\n{example.script}which printed\n{output}")
    if faults:
        raise AssertionError("\n".join(faults))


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


def test_help_has_every_command_in_a_section():
    sectioned = [name for names in cli.SECTIONS.values() for name in names]
    assert sorted(sectioned) == sorted(typer.main.get_command(cli.app).commands)
    shown = CliRunner().invoke(cli.app, ["--help"]).output
    assert re.findall(r"^  ([a-z]+)  ", shown, re.MULTILINE) == sectioned
    assert "..." not in shown.partition("Options:")[2]


def test_the_readme_lists_every_page():
    text = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize(
    ("code", "block", "fault"),
    [
        ("echo Pushed 2", "output\nPushed 1...", "should print"),
        ("false; echo Pushed", "output\n...", "exit code"),
        ("echo Refused", "output exit 3\nRefused", "exit code"),
    ],
)
def test_a_wrong_example_is_noticed(code, block, fault, tmp_path):
    with pytest.raises(AssertionError, match=fault):
        check(examples(f"```sh\n{code}\n```\n\n```{block}\n```\n"), tmp_path, {})


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page.read_text())], ids=lambda page: page.name
)
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with Server({"MODELYARD_DATA_DIR": str(tmp_path / "modelyard-data")}) as server:
        text = re.sub(
            r"(127\.0\.0\.1|localhost):8000", f"127.0.0.1:{server.port}", page.read_text()
        )
        found = examples(text)
        assert not re.search(
            r"\b(modelyard serve|pip install|git clone|docker) ",
            "".join(example.script for example in found),
        ), "mark an example that installs or serves as `console`"
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "MODELYARD_URL": server.url,
            "MODELYARD_TOKEN": TOKEN,
            "HF_HOME": str(tmp_path / "hub"),
            "no_proxy": "127.0.0.1",
        }
        check(found, tmp_path, QUIET | variables)
