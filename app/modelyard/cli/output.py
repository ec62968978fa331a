"""What commands print: text for people, or with --json one document for programs."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modelyard import errors

if TYPE_CHECKING:
    from modelyard.client import Client

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=0, help="Show at most so many; 0 for all.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would happen.")]
Model = Annotated[str, typer.Argument(metavar="NAMESPACE/MODEL")]
Version = Annotated[str, typer.Argument(metavar="NAMESPACE/MODEL@REF")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A line that starts so is a command to the runner of GitHub Actions.
_RUNNER_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#\[)", re.MULTILINE)


def group(help: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def subgroup(parent: typer.Typer, name: str, help: str) -> typer.Typer:
    parent.add_typer(commands := group(help), name=name)
    return commands


def client() -> "Client":
    from modelyard.client import Client

    return Client()


def emit(value: object, as_json: bool, *lines: str) -> None:
    if as_json:
        from pydantic_core import to_json

        print(to_json(value, indent=2).decode())
    elif lines:
        print(plain("\n".join(lines)))


def removed(what: object, as_json: bool) -> None:
    emit({"removed": what}, as_json, f"Removed {what}")


def listing(items: Iterable[Any], as_json: bool, *fields: str, limit: int = 0) -> None:
    found = list(islice(items, limit + 1 if limit else None))
    shown = found[: limit or None]
    emit(
        shown,
        as_json,
        *table(
            [f.replace("_", " ") for f in fields],
            ([getattr(each, f) for f in fields] for each in shown),
        ),
    )
    if len(found) > len(shown):
        note("There are more; raise --limit to see them.")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [
        [heading.upper() for heading in headings],
        *([cell(*pair) for pair in zip(row, headings, strict=True)] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def cell(value: object, heading: str = "") -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int() if heading in ("size", "quota") or heading.endswith("bytes"):
            from modelyard.domain.display import size

            return size(value)
        case int() if heading.startswith("parameter"):
            return f"{value:,}"
        case datetime():
            return f"{value:%FT%H:%M:%SZ}"
        case dict():
            return ", ".join(f"{key}={cell(item)}" for key, item in value.items()) or "-"
        case list():
            return ", ".join(map(cell, value)) or "-"
    return str(value).replace("\n", " ") or "-"


def note(text: str) -> None:
    print(plain(text), file=sys.stderr)


def plain(text: str) -> str:
    """Names come from other people's files, and must not drive a terminal or a CI runner."""
    return _RUNNER_COMMAND.sub("\\g<0> ", _CONTROL.sub("\ufffd", text))


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], object]]:
    """A bar on a terminal, and nothing in a log."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        title,
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def advise(error: errors.ModelyardError) -> str:
    """The error, with the advice that fits a command line."""
    facts = error.facts
    if isinstance(error, errors.Unauthenticated) and facts.get("missing") == "token":
        return "there is no token: run `modelyard login URL`, or set MODELYARD_TOKEN"
    if isinstance(error, errors.Unauthenticated) and facts.get("ended") == "token":
        return f"{error.detail}; get a new one, and run `modelyard login URL` with it"
    if isinstance(error, errors.GateFailed):
        return f"{error.detail}; a maintainer can pass it with `--override --reason TEXT`"
    if isinstance(error, errors.DamagedData) and facts.get("fault") in ("damaged", "missing"):
        return f"{error.detail}; an admin can run `modelyard admin check --repair`"
    if facts.get("storable") and "cause" in facts:
        return f"{facts['cause']}; to store the files uninspected, push them with --format opaque"
    if "own_files" in facts:
        return f"{error.detail}; move them away, or pull with --force"
    if "link" in facts:
        return f"{error.detail}, with --include or --exclude"
    return error.detail
