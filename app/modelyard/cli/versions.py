"""Commands that list, find and edit models and versions."""

from typing import TYPE_CHECKING, Annotated

import typer

from modelyard.cli.arguments import Many, Pairs, Time
from modelyard.cli.output import Json, Limit, Version, client, emit, group, listing, note, table
from modelyard.errors import InvalidRequest

if TYPE_CHECKING:
    pass

app = group()


_VERSION_FIELDS = ("label", "aliases", "format", "size", "metrics", "created_at", "created_by")


@app.command()
def ls(
    name: Annotated[
        str, typer.Argument(help="A namespace for its models, or a model for its versions.")
    ] = "",
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """List models or versions."""
    if "/" in name.strip("/"):
        listing(client().versions(name), as_json, "number", *_VERSION_FIELDS, limit=limit)
    else:
        fields = ("name", "latest", "aliases", "format", "size", "updated_at")
        listing(client().models(name.strip("/") or None), as_json, *fields, limit=limit)


@app.command()
def show(version: Version, as_json: Json = False) -> None:
    """Show a version and its files."""
    from modelyard.cli import reports

    found = client().resolve(version)
    files = table(
        ["file", "size", "role", "sha256"],
        ([f.path, f.size, f.role, f.sha256] for f in found.files),
    )
    emit(
        found,
        as_json,
        *reports.facts(found),
        "",
        *files,
        *(["", found.description] if found.description else []),
    )


@app.command()
def search(
    words: Annotated[list[str] | None, typer.Argument()] = None,
    namespace: str | None = None,
    model: str | None = None,
    format: str | None = None,
    tag: Annotated[list[str] | None, typer.Option(help="KEY or KEY=VALUE.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Such as 'accuracy>=0.9'.")] = None,
    layer_type: Many = None,
    input_shape: Many = None,
    output_shape: Many = None,
    min_parameters: int | None = None,
    max_parameters: int | None = None,
    fingerprint: str | None = None,
    author: str | None = None,
    license: str | None = None,
    task: str | None = None,
    base: Annotated[str | None, typer.Option(help="The base model that its card names.")] = None,
    after: Time = None,
    before: Time = None,
    sort: Annotated[str, typer.Option(help="time, size or metric:NAME; '-' descends.")] = "-time",
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """Find versions."""
    filters = {
        key: value for key, value in locals().items() if key not in ("words", "limit", "as_json")
    }
    listing(
        client().search(" ".join(words or ()), **filters),
        as_json,
        "model",
        "number",
        *_VERSION_FIELDS,
        limit=limit,
    )


@app.command()
def edit(
    name: Annotated[str, typer.Argument(metavar="NAMESPACE/MODEL[@REF]")],
    description: str | None = None,
    tag: Pairs = None,
    metric: Pairs = None,
    remove_tag: Many = None,
    remove_metric: Many = None,
    as_json: Json = False,
) -> None:
    """Change a version's description, tags and metrics, or a model's description and tags."""
    from modelyard.domain.options import parse_options

    said = parse_options(tag=tag or (), metric=metric or ())
    tags, metrics = (
        dict.fromkeys(remove_tag or ()) | said.tags,
        dict.fromkeys(remove_metric or ()) | said.metrics,
    )
    if "@" not in name:
        if metrics or (description is None and not tags):
            raise InvalidRequest(
                "a model has only a description and tags; for a version, write NAMESPACE/MODEL@REF"
            )
        return emit(client().describe(name, description, tags), as_json, f"Edited {name}")
    edited = client().edit(name, description, tags, metrics)
    if people := ", ".join(edited.withdrawn_approvals):
        note(f"Warning: a gate judges what you changed, so the approval of {people} has ended.")
    return emit(edited, as_json, f"Edited {name}")
