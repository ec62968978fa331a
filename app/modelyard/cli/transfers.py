"""Logging in, pushing and pulling."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from modelyard.cli.output import Json, Model, Version, client, emit, group, note, progress
from modelyard.errors import Conflict, NotFound

app = group()

Pairs = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")]
InputShapes = Annotated[
    list[str] | None, typer.Option("--input-shape", help="One for each input, such as 2x3x32x32.")
]
Format = Annotated[
    str | None, typer.Option(help="The format to describe; or opaque, to check nothing.")
]
Primary = Annotated[str | None, typer.Option(help="The model file to describe, of several.")]


@app.command()
def login(url: str, as_json: Json = False) -> None:
    """Save a token for a server. It is asked for, or read from standard input."""
    from modelyard.client import Client, credentials

    token = typer.prompt("Token", hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not token.strip():
        raise typer.BadParameter("no token was given")
    connected = Client(url, token)
    actor = connected.me()
    credentials.save_login(connected.http.url, token.strip())
    emit(actor, as_json, f"Logged in to {connected.http.url} as {actor.name}.")


@app.command()
def push(
    model: Model,
    paths: Annotated[list[Path], typer.Argument(help="Files and folders.")],
    label: Annotated[str | None, typer.Option(help="A permanent name, such as 1.4.0.")] = None,
    alias: Annotated[str | None, typer.Option(help="An alias to move to the new version.")] = None,
    description: Annotated[str | None, typer.Option(help="In Markdown.")] = None,
    tag: Pairs = None,
    metric: Pairs = None,
    input_shapes: InputShapes = None,
    parent: Annotated[list[str] | None, typer.Option(help="A version it was made from.")] = None,
    format: Format = None,
    primary: Primary = None,
    repository: Annotated[str | None, typer.Option(help="In CI, these three are found.")] = None,
    commit: str | None = None,
    run: str | None = None,
    summary: Annotated[
        Path | None, typer.Option(help="Add a report in Markdown to this file.")
    ] = None,
    against: Annotated[str, typer.Option(help="The ref that the report compares with.")] = "latest",
    as_json: Json = False,
) -> None:
    """Make a new version. Only what the server lacks is sent."""
    from modelyard.cli import reports
    from modelyard.domain import display, options

    connected, baseline = client(), None
    said = options.parse_options(tag=tag or (), metric=metric or ())
    if summary:
        with suppress(NotFound):  # Before the push, which may move that alias.
            baseline = connected.resolve(f"{model}@{against}")
    with progress("Pushing") as bar:
        version, created, sent = connected.push(
            model,
            *paths,
            label=label,
            alias=alias,
            description=description,
            tags=said.tags,
            metrics=said.metrics,
            input_shapes=input_shapes or (),
            parents=parent or (),
            format=format,
            primary=primary,
            repository=repository,
            commit=commit,
            run=run,
            progress=bar,
            notify=note,
        )
    name = f"{version.model}@{version.number}"
    if alias and alias.strip().lower() not in version.aliases:
        raise Conflict(f"{name} has these files, but {alias} is not there; promote it to move that")
    for warning in version.warnings:
        note(f"Warning: {warning}")
    outcome = f"Pushed {name}" if created else f"{name} has these files already"
    emit(
        version,
        as_json,
        f"{outcome} ({version.format}, {display.size(version.size)}; sent {display.size(sent)})",
    )
    if summary:
        diff = connected.diff(f"{baseline.model}@{baseline.number}", name) if baseline else None
        with summary.open("a", encoding="utf-8") as file:
            file.write(reports.markdown(version, diff))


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


@app.command()
def quantize(
    version: Version, label: str | None = None, alias: str | None = None, as_json: Json = False
) -> None:
    """Make an int8 version of a BigDL model."""
    from modelyard.domain import display

    made = client().quantize(version, label=label, alias=alias)
    dense = [
        f"{each.path} stays dense: {each.kept_dense}"
        for each in made.report.layers
        if each.kept_dense
    ]
    emit(
        made,
        as_json,
        f"Made {made.model}@{made.number}, {display.size(made.report.bytes_saved)} smaller",
        *dense,
    )


@app.command()
def reweight(
    version: Version,
    safetensors: Path,
    label: str | None = None,
    alias: str | None = None,
    as_json: Json = False,
) -> None:
    """Make a version of a BigDL model with the tensors of a safetensors file."""
    made = client().reweight(version, safetensors, label=label, alias=alias)
    emit(made, as_json, f"Made {made.model}@{made.number}")
