"""Arguments and options that several commands take."""

from typing import Annotated

import typer

Subject = Annotated[str, typer.Argument(metavar="NAMESPACE[/MODEL]")]


Pairs = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")]


InputShapes = Annotated[
    list[str] | None, typer.Option("--input-shape", help="One for each input, such as 2x3x32x32.")
]


Format = Annotated[
    str | None, typer.Option(help="The format to describe; or opaque, to check nothing.")
]


Primary = Annotated[str | None, typer.Option(help="The model file to describe, of several.")]


Include = Annotated[
    list[str] | None,
    typer.Option(
        metavar="GLOB", help="Take these even if hidden, excluded, or a link out of the folder."
    ),
]


Exclude = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Leave these out of a folder.")
]


Many = Annotated[list[str] | None, typer.Option(help="Repeatable.")]


Time = Annotated[str | None, typer.Option(help="Such as 2027-01-31 or 2027-01-31T09:30Z.")]
