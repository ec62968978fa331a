"""The `copy` command."""

from typing import Annotated

import typer

from modelyard.cli.output import Json, client, emit, group, note, progress
from modelyard.errors import Conflict

app = group()


@app.command()
def copy(
    source: Annotated[
        str, typer.Argument(help="team/model@ref, https://HOST/team/model@ref, or FILE.tar.")
    ],
    target: Annotated[
        str, typer.Argument(help="team/model, https://HOST/team/model, or FILE.tar.")
    ],
    label: Annotated[
        str | None, typer.Option(help="In place of the version's own. Empty for none.")
    ] = None,
    alias: Annotated[str | None, typer.Option(help="An alias to move to the copy.")] = None,
    as_json: Json = False,
) -> None:
    """Copy a version to another model, another registry, or an archive."""
    from modelyard.client.copies import is_archive
    from modelyard.domain import display

    with progress("Copying") as bar:
        version, created, sent = client().copy(
            source, target, label=label, alias=alias, progress=bar
        )
    name, size = f"{version.model}@{version.number}", display.size(version.size)
    if is_archive(target):
        emit(version, as_json, f"Copied {name} to {target} ({version.format}, {size})")
        return
    if alias and alias.strip().lower() not in version.aliases:
        raise Conflict(f"{name} is this copy, but {alias} is not there; promote it to move that")
    for warning in version.warnings:
        note(f"Warning: {warning}")
    outcome = f"Copied to {name}" if created else f"{name} is this copy already"
    emit(version, as_json, f"{outcome} ({version.format}, {size}; sent {display.size(sent)})")
