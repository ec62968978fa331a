"""The `events` command, which shows the audit log."""

from typing import TYPE_CHECKING

from modelyard.cli.arguments import Time
from modelyard.cli.output import Json, Limit, client, group, listing

if TYPE_CHECKING:
    pass

app = group()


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
