"""Looking at models, on a server or in local files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modelyard.cli.output import Json, Limit, Version, client, emit, group, listing, note, table
from modelyard.cli.transfers import Format, InputShapes, Pairs, Primary
from modelyard.errors import InvalidModel, InvalidRequest

if TYPE_CHECKING:
    from modelyard.domain.diff import Snapshot

app = group()

Many = Annotated[list[str] | None, typer.Option(help="Repeatable.")]
Either = Annotated[str, typer.Argument(help="A file or folder, or NAMESPACE/MODEL@REF.")]
Time = Annotated[str | None, typer.Option(help="Such as 2027-01-31 or 2027-01-31T09:30Z.")]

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
def inspect(
    sources: Annotated[
        list[str], typer.Argument(help="Files or a folder, or NAMESPACE/MODEL@REF.")
    ],
    input_shapes: InputShapes = None,
    format: Format = None,
    primary: Primary = None,
    internal: Annotated[
        bool, typer.Option("--all", help="Also the layers that a framework built.")
    ] = False,
    tensors: Annotated[
        bool, typer.Option("--tensors", help="List tensors in place of layers.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show a model's layers. Local files need no server."""
    from modelyard.cli import reports
    from modelyard.domain import display

    options = {"input_shape": input_shapes or (), "format": format, "primary": primary}
    _check_local_options(any(map(_is_local, sources)), **options)
    found = _snapshot(sources, local=False, **options)
    rows = ([t.name, t.role, t.dtype, display.shape(t.shape)] for t in found.tensors)
    body = (
        table(["tensor", "role", "dtype", "shape"], rows)
        if tensors
        else reports.layer_table(found.layers, internal)
    )
    document = {"version": found.verdict, "layers": found.layers, "tensors": found.tensors}
    emit(document, as_json, *body, "", *reports.facts(found.verdict))


@app.command()
def validate(paths: list[Path], as_json: Json = False) -> None:
    """Check local models, each file or folder by itself. Exits with 3 if one is not valid."""
    problems = {}
    for path in paths:
        try:
            _snapshot([str(path)], local=True)
        except InvalidModel as error:
            problems[str(path)] = error.detail
    emit(
        {"invalid": problems},
        as_json,
        *(f"{path}: {why.removeprefix(f'{Path(path).name}: ')}" for path, why in problems.items()),
    )
    raise typer.Exit(3 if problems else 0)


@app.command()
def diff(
    old: Either,
    new: Either,
    input_shapes: InputShapes = None,
    movement: Annotated[
        bool, typer.Option("--movement", help="On a server: how far tensors moved.")
    ] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 4 unless it is compatible.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what changed, and whether callers break. Local files need no server."""
    from modelyard.cli import reports
    from modelyard.domain.diff import compare

    local = _is_local(old) or _is_local(new)
    if local and movement:
        raise InvalidRequest("--movement compares two versions on a server, not local files")
    _check_local_options(local, input_shape=input_shapes)
    if local:
        found = compare(*(_snapshot([each], input_shape=input_shapes or ()) for each in (old, new)))
    else:
        found = client().diff(old, new, movement=movement)
    emit(
        found,
        as_json,
        *([reports.markdown(None, found)] if markdown else reports.diff_lines(found)),
    )
    raise typer.Exit(4 if check and not found.compatible else 0)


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
    """Change a version's description, tags and metrics, or a model's description."""
    from modelyard.domain.options import parse_options

    said = parse_options(tag=tag or (), metric=metric or ())
    tags, metrics = (
        dict.fromkeys(remove_tag or ()) | said.tags,
        dict.fromkeys(remove_metric or ()) | said.metrics,
    )
    if "@" not in name and (tags or metrics or description is None):
        raise InvalidRequest(
            "a model has only a description; for a version, write NAMESPACE/MODEL@REF"
        )
    edited = (
        client().edit(name, description, tags, metrics)
        if "@" in name
        else client().describe(name, description or "")
    )
    emit(edited, as_json, f"Edited {name}")


@app.command()
def events(
    namespace: str | None = None,
    model: str | None = None,
    type: str | None = None,
    actor: str | None = None,
    after: Time = None,
    before: Time = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """Show the audit log."""
    found = client().events(
        namespace=namespace, model=model, type=type, actor=actor, after=after, before=before
    )
    listing(
        found,
        as_json,
        "time",
        "actor",
        "type",
        "namespace",
        "model",
        "version",
        "data",
        limit=limit,
    )


def _is_local(source: str) -> bool:
    """A path that does not exist is still a path, unless it reads as a version or a ref."""
    path = Path(source)
    named_as_file = path.suffix[1:].isalpha() and "@" not in source
    return path.exists() or named_as_file or source.count("/") > 1 or source.startswith((".", "/"))


def _check_local_options(local: bool, **options: object) -> None:
    for name, value in options.items():
        if value and not local:
            option = name.replace("_", "-")
            raise InvalidRequest(
                f"--{option} is for local files; a version got its own when pushed"
            )


def _snapshot(sources: list[str], *, local: bool = False, **options: Any) -> "Snapshot":
    from modelyard.domain.diff import Snapshot
    from modelyard.domain.options import parse_options

    if not (local or any(map(_is_local, sources))):
        if sources[1:]:
            raise InvalidRequest("name one version; `diff` compares two")
        connected = client()
        version = connected.resolve(sources[0])
        name = f"{version.model}@{version.number}"
        contents = list(connected.layers(name)), list(connected.tensors(name))
        return Snapshot(name, version, contents[0], contents[1], version.metrics, version.tags)

    from modelyard.client import gathering
    from modelyard.formats import File, examine

    def attempt(files: gathering.Files) -> Snapshot:
        verdict, inspection = examine(
            [File.open(path, name) for name, path in files.items()], parse_options(**options)
        )
        return Snapshot(
            sources[0], verdict, inspection.description.layers, inspection.description.tensors
        )

    return gathering.completing(gathering.gather(sources, note), attempt, note)
