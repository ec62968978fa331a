"""The `push` command."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from modelyard.cli.arguments import Exclude, Format, Include, InputShapes, Pairs, Primary
from modelyard.cli.output import Json, Model, client, emit, group, note, progress
from modelyard.errors import Conflict, NotFound

app = group()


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
    include: Include = None,
    exclude: Exclude = None,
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
            include=include or (),
            exclude=exclude or (),
            repository=repository,
            commit=commit,
            run=run,
            progress=bar,
            notify=note,
        )
    name = f"{version.model}@{version.number}"
    if alias and alias.strip().lower() not in version.aliases:
        raise Conflict(
            f"{name} has these files already, and {alias} points elsewhere; "
            f"to move it, run `modelyard promote {name} {alias}`"
        )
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
