"""The `modelyard` command."""

import sys

import typer

from modelyard.cli import admin, server
from modelyard.errors import ModelyardError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(server.serve)
app.add_typer(admin.app, name="admin")


@app.callback()
def _about() -> None:
    """A model registry that reads what it stores."""


def main() -> None:
    try:
        app()
    except ModelyardError as error:
        cause = str(error.__cause__ or "").partition("\n")[0]
        sys.exit(f"modelyard: {error}" + (f": {cause}" if cause else ""))
