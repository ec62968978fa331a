"""Commands that look inside a model, on a server or in local files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modelyard.cli.arguments import Format, InputShapes, Primary
from modelyard.cli.output import Json, advise, client, emit, group, note, table
from modelyard.errors import InvalidModel, InvalidRequest, Unsupported

if TYPE_CHECKING:
    from modelyard.domain.diff import Snapshot

app = group()


Either = Annotated[str, typer.Argument(help="A file or folder, or NAMESPACE/MODEL@REF.")]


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
            problems[str(path)] = advise(error)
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

    from modelyard.client.files import Selection
    from modelyard.domain.extensions import EXTENSIONS, promised_format
    from modelyard.formats import File, examine
    from modelyard.formats.registry import MISSING

    chosen = Selection(sources, note)

    def attempt() -> Snapshot:
        verdict, inspection = examine(
            [File.open(path, name) for name, path in chosen.files.items()], parse_options(**options)
        )
        return Snapshot(
            sources[0], verdict, inspection.description.layers, inspection.description.tensors
        )

    # The light client may lack a reader. It must call such a file neither sound nor broken.
    for name in chosen.files:
        if promised_format(name) in MISSING:
            raise _lacks_reader(name)
    try:
        return chosen.completing(attempt)
    except ImportError:
        raise _lacks_reader(sources[0]) from None
    except InvalidModel:
        unread = tuple(each for format in MISSING for each in EXTENSIONS[format])
        if suspect := next((name for name in chosen.files if name.lower().endswith(unread)), None):
            raise _lacks_reader(suspect) from None
        raise


def _lacks_reader(name: str) -> Unsupported:
    return Unsupported(
        f"this installation lacks a library to read {name}; install modelyard-client with its "
        "extra [readers], or push the files, which the server checks"
    )
