"""Deleting and restoring."""

from typing import Annotated

import typer

from modelyard.cli.output import Json, Limit, Version, client, emit, group, listing

app = group()

VersionOrModel = Annotated[str, typer.Argument(metavar="TEAM/MODEL[@REF]")]


@app.command()
def rm(
    name: VersionOrModel,
    force: Annotated[
        bool, typer.Option("--force", help="Also if a rollback or an adapter needs it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Move a version to the trash, or without a ref a whole model."""
    client().delete(name, force=force)
    emit({"trashed": name}, as_json, f"Moved {name} to the trash")


@app.command()
def restore(name: VersionOrModel, as_json: Json = False) -> None:
    """Bring a version or a model back from the trash."""
    client().restore(name)
    emit({"restored": name}, as_json, f"Restored {name}")


@app.command()
def trash(
    model: Annotated[str | None, typer.Argument()] = None, limit: Limit = 100, as_json: Json = False
) -> None:
    """List what is in the trash."""
    listing(
        client().trash(model),
        as_json,
        "model",
        "number",
        "size",
        "trashed_at",
        "deleted_by",
        "purge_at",
        limit=limit,
    )


@app.command()
def purge(version: Version, as_json: Json = False) -> None:
    """Destroy a version that is in the trash."""
    client().purge(version)
    emit({"purged": version}, as_json, f"Purged {version}")
