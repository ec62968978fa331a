"""Times each framework's format through each interface, small and large.

The small models are the tests' fixtures. Give the folder that large_models.py has filled.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.contenders import Modelyard, curl
from benchmarks.features import command, fetch_from
from benchmarks.timing import heading, median, row
from tests.support.programs import ROOT, TOKEN

TITLES = (
    *("MB", "HTTP push", "HTTP pull", "Client push", "Client pull"),
    *("Command push", "Command inspect", "Page"),
)


def measure(server, folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    form = [f"-Ffile=@{path};filename={path.relative_to(folder)}" for path in files]
    http = partial(curl, "--oauth2-bearer", TOKEN, expect=1)
    server.client_push(name := server.fresh_name(), folder)

    def pull():
        with tempfile.TemporaryDirectory() as target:
            server.client_pull(name, target)

    calls = (
        lambda: http(*form, f"{server.api}/models/{server.fresh_name()}/versions"),
        partial(http, f"{server.api}/models/{name}/versions/1/archive.tar"),
        lambda: server.client_push(server.fresh_name(), folder),
        pull,
        lambda: command(server, "push", server.fresh_name(), folder),
        partial(command, server, "inspect", folder),
        partial(fetch_from, server, f"/models/{name}/versions/1"),
    )
    size = sum(path.stat().st_size for path in files) / 1e6
    return [f"{size:.3g}", *(f"{median(call, 3) * 1000:,.0f}" for call in calls)]


def main(large):
    heading("Milliseconds, small / large", *TITLES)
    for folder in sorted(large.iterdir()):
        fixtures = (ROOT / "tests/fixtures" / folder.name).iterdir()
        small = min(each for each in fixtures if each.is_dir())
        with Modelyard(2) as server:
            cells = zip(measure(server, small), measure(server, folder), strict=True)
        row(folder.name, *map(" / ".join, cells))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
