"""Times what MLflow has no counterpart for, in each format and through each interface."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import models
from benchmarks.contenders import Modelyard, curl
from benchmarks.timing import heading, median, ms, row, seconds
from tests.support.programs import TOKEN

SIZES = {"90 kB": (86, 3), "200 MB": (2040, 12)}
OTHER_PAGES = (
    *("/", "/usage", "/upload", "/namespaces", "/namespaces/seed", "/users", "/tokens"),
    *("/trash", "/audit"),
)
OTHER_COMMANDS = (
    *("ls", "ls MODEL", "show MODEL@1", "search --format onnx", "edit MODEL@1 --tag a=b", "events"),
    *("promote MODEL@1 prod", "rollback MODEL prod", "history MODEL", "unalias MODEL prod"),
    *("rm MODEL@1", "trash", "restore MODEL@1", "rm MODEL@2", "purge MODEL@2", "users ls"),
    *("tokens ls", "namespaces ls", "members ls seed", "issuers ls", "trust ls seed"),
    *("gates ls seed", "retention ls seed", "webhooks ls seed"),
)


def fetch_from(server, path):
    server.http.get(server.url + path).raise_for_status()


def command(server, *arguments, state=None):
    variables = {"MODELYARD_URL": server.url, "MODELYARD_TOKEN": TOKEN}
    variables["XDG_STATE_HOME"] = str(state or server.folder)
    line = [sys.executable, "-m", "modelyard", *arguments]
    subprocess.run(
        line, env=os.environ | variables, cwd=server.folder, check=True, capture_output=True
    )


def operations(server, name, paths):
    """For a model with two versions."""

    def get(path):
        return partial(curl, "--oauth2-bearer", TOKEN, server.url + path, expect=1)

    def fetch(path):
        return partial(fetch_from, server, path)

    def pull():
        with tempfile.TemporaryDirectory() as folder:  # With no pushed files to copy from.
            command(server, "pull", f"{name}@1", "-o", f"{folder}/model", state=folder)

    model = f"/models/{name}"
    version = f"{model}/versions/1"
    tensor = next(server.client.tensors(f"{name}@1")).name
    form = [argument for path in paths for argument in ("-F", f"file=@{path}")]
    found = {
        "Validate": partial(
            curl, "--oauth2-bearer", TOKEN, *form, f"{server.api}/validate", expect=1
        ),
        "List layers": fetch(f"/api/v1{version}/layers"),
        "One tensor": partial(server.client.tensor, f"{name}@1", tensor),
        "Its statistics": fetch(f"/api/v1{version}/statistics/{tensor}"),
        "Diff": fetch(f"/api/v1{model}/diff?from=1&to=2"),
        "Diff with movement": fetch(f"/api/v1{model}/diff?from=1&to=2&movement=true"),
        "All as tar": get(f"/api/v1{version}/archive.tar"),
        "All as safetensors": get(f"/api/v1{version}/tensors.safetensors"),
        "Page: model": fetch(model),
        "Page: version": fetch(version),
        "Page: layers": fetch(f"{version}/layers"),
        "Page: tensors": fetch(f"{version}/tensors"),
        "Page: graph": fetch(f"{version}/graph"),
        "Page: compare": fetch(f"{model}/compare?from=1&to=2"),
        "Page: promote": fetch(f"{model}/promote?alias=prod&version=1"),
        "Command: push": lambda: command(server, "push", server.fresh_name(), *paths),
        "Command: pull": pull,
        "Command: inspect, local": partial(command, server, "inspect", *paths),
        "Command: inspect, stored": partial(command, server, "inspect", f"{name}@1"),
        "Command: diff": partial(command, server, "diff", f"{name}@1", "2"),
    }
    if paths[0].suffix == ".bigdl":
        other = "single.bigdl" if paths[1:] else "weights.bin"
        found["Convert"] = get(f"/api/v1{version}/converted/{other}")
        found["Quantize"] = partial(server.client.quantize, f"{name}@1")
    return found


def main():
    with Modelyard(2) as server, tempfile.TemporaryDirectory() as folder:
        columns = []
        for kind in models.KINDS:
            for size in SIZES.values():
                name = server.fresh_name()
                for seed in (1, 2):
                    paths = models.write(Path(folder), kind, *size, seed)
                    server.push(name, *paths)
                timed = operations(server, name, paths)
                columns.append({title: median(call, 3) for title, call in timed.items()})
        heading(f"Milliseconds for {' / '.join(SIZES)}", *models.KINDS)
        for title in columns[0]:
            cells = [f"{each[title] * 1000:,.0f}" if title in each else "–" for each in columns]
            row(title, *map(" / ".join, zip(cells[::2], cells[1::2], strict=True)))
        heading("On the registry that these leave", "Time")
        pages = [median(partial(fetch_from, server, path), 3) for path in OTHER_PAGES]
        row(f"Each of {len(pages)} other pages", f"{ms(min(pages))} to {ms(max(pages))}")
        lines = [line.replace("MODEL", name).split() for line in OTHER_COMMANDS]
        commands = [seconds(partial(command, server, *line)) for line in lines]
        row(f"Each of {len(lines)} other commands", f"{ms(min(commands))} to {ms(max(commands))}")
        for line in ("--help", "admin gc", "admin check", "admin check --deep"):
            row(f"`{line}`", ms(seconds(partial(command, server, *line.split()))))


if __name__ == "__main__":
    main()
