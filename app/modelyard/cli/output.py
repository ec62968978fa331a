"""What commands print: text for people, or with --json one document for programs."""

import re
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def emit(value: object, as_json: bool, *lines: str) -> None:
    if as_json:
        from pydantic_core import to_json

        print(to_json(value, indent=2).decode())
    elif lines:
        print(plain("\n".join(lines)))


def plain(text: str) -> str:
    """Names come from other people's files, and must not drive the terminal."""
    return _CONTROL.sub("\ufffd", text)


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
