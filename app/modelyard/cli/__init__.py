"""The `modelyard` command. Commands import what they need when they run, so --help is quick."""

import json
import sys
from importlib.util import find_spec
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from modelyard import __version__, errors
from modelyard.cli import (
    aliases,
    audit,
    copy,
    derivations,
    gates,
    importing,
    inspection,
    login,
    namespaces,
    pull,
    push,
    retention,
    tokens,
    trash,
    trust,
    users,
    versions,
    webhooks,
)
from modelyard.cli.output import advise, group, plain

EXIT_CODES: dict[int, tuple[type[errors.ModelyardError], ...]] = {
    2: (errors.InvalidRequest,),
    3: (errors.InvalidModel,),
    4: (errors.GateFailed,),
    5: (errors.Unavailable, errors.StorageFull, errors.CatalogMismatch, errors.TooManyRequests),
    6: (errors.Unauthenticated, errors.Forbidden),
    7: (errors.NotFound,),
    8: (errors.Conflict, errors.PreconditionFailed),
}

SECTIONS = {
    "Push and pull": ("login", "push", "pull", "copy", "import"),
    "Find and examine": ("ls", "search", "show", "inspect", "diff", "validate"),
    "Release": ("promote", "rollback", "history", "unalias", "approve", "gates"),
    "Edit and delete": ("edit", "rm", "trash", "restore", "purge", "retention"),
    "BigDL models": ("quantize", "reweight"),
    "Access": ("namespaces", "users", "members", "groups", "tokens", "issuers", "trust"),
    "Events": ("events", "webhooks"),
    "Server": ("serve", "admin"),
}


class _Sectioned(TyperGroup):
    """Typer's own panels need Rich, which would make --help slow."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=200))
                for name in names
                if not self.commands[name].hidden
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


app = group("A model registry that reads what it stores.")
for commands in (
    login,
    push,
    pull,
    copy,
    derivations,
    versions,
    importing,
    inspection,
    audit,
    aliases,
    trash,
    gates,
    retention,
    users,
    tokens,
    namespaces,
    trust,
    webhooks,
):
    app.add_typer(commands.app)


def _needs_server() -> None:
    raise errors.Unsupported(
        "this is modelyard-client, which has no server; install the whole of Modelyard in its place"
    )


if find_spec("modelyard.services"):
    from modelyard.cli import admin, serve

    app.command()(serve.serve)
    app.add_typer(admin.app, name="admin")
else:
    _ANY_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}
    for name in ("serve", "admin"):
        app.command(name, hidden=True, context_settings=_ANY_ARGUMENTS)(_needs_server)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback(cls=_Sectioned, epilog="`modelyard COMMAND --help` shows a command's options.")
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if sys.platform == "win32":  # A pipe there would have a code page that lacks most scripts.
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="modelyard")
        except OSError as failure:
            place = f"{failure.filename}: " if failure.filename else ""
            raise errors.ModelyardError(f"{place}{failure.strerror or failure}") from None
    except errors.ModelyardError as error:
        if "--json" in sys.argv:
            print(json.dumps({"code": error.code, "detail": error.detail, **error.facts}, indent=2))
        cause = str(error.__cause__ or "").partition("\n")[0]
        print(
            plain(f"modelyard: {advise(error)}" + (f": {cause}" if cause else "")),
            file=sys.stderr,
        )
        sys.exit(next((code for code, kinds in EXIT_CODES.items() if isinstance(error, kinds)), 1))
