"""The `pull` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modelyard.cli.output import Json, Version, client, emit, group, note, progress

if TYPE_CHECKING:
    from modelyard.client.pull import Pulled

app = group()


@app.command()
def pull(
    version: Version,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The folder.", show_default="the model's name"),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also replace files that no version holds.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep running, and switch when the alias moves.")
    ] = False,
    interval: Annotated[
        float, typer.Option(min=0.1, help="With --watch: seconds between two looks.")
    ] = 5,
    as_json: Json = False,
) -> None:
    """Write a version's files into a folder. Only what the folder lacks is fetched."""
    from modelyard.client.folders import UNFINISHED
    from modelyard.domain import names

    folder = output or Path(names.parse_version(version)[0].name)
    if watch:
        for pulled in client().watch(version, folder, interval, notify=note):
            _report(pulled, as_json)
            sys.stdout.flush()  # A script may be waiting for the line.
        return
    try:
        with progress("Pulling") as bar:
            pulled = client().pull(version, folder, bar, force=force)
    finally:
        if (folder / UNFINISHED).is_dir():
            note(f"{folder / UNFINISHED} keeps what was fetched, until the next pull into {folder}")
    _report(pulled, as_json)


def _report(pulled: "Pulled", as_json: bool) -> None:
    from modelyard.domain import display

    version = pulled.version
    for each in pulled.notes:
        note(each)
    sizes = f"{display.size(version.size)}; fetched {display.size(pulled.fetched)}"
    emit(
        version, as_json, f"Pulled {version.model}@{version.number} into {pulled.folder} ({sizes})"
    )
