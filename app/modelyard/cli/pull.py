"""The `pull` command."""

from pathlib import Path
from typing import Annotated

import typer

from modelyard.cli.output import Json, Version, client, emit, group, note, progress

app = group()


@app.command()
def pull(
    version: Version,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The folder.", show_default="the model's name"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a version's files into a folder. Only what the folder lacks is fetched."""
    from modelyard.domain import display, names

    with progress("Pulling") as bar:
        found, folder, fetched, notes = client().pull(
            version, output or names.parse_version(version)[0].name, bar
        )
    for each in notes:
        note(each)
    sizes = f"{display.size(found.size)}; fetched {display.size(fetched)}"
    emit(found, as_json, f"Pulled {found.model}@{found.number} into {folder} ({sizes})")
