"""The `events` command, which shows the audit log."""

from typing import Annotated

import typer

from modelyard.cli.arguments import Time
from modelyard.cli.output import Json, Limit, client, group, listing

app = group()


@app.command()
def events(
    namespace: str | None = None,
    model: str | None = None,
    type: str | None = None,
    actor: str | None = None,
    user: Annotated[str | None, typer.Option(help="The person concerned.")] = None,
    after: Time = None,
    before: Time = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """Show the audit log."""
    found = client().events(
        namespace=namespace,
        model=model,
        type=type,
        actor=actor,
        user=user,
        after=after,
        before=before,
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
