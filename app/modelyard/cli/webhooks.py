"""The `webhooks` commands."""

from typing import Annotated

import typer

from modelyard.cli.output import (
    Json,
    Limit,
    client,
    emit,
    group,
    listing,
    note,
    removed,
    subgroup,
)

app = group()


webhooks = subgroup(app, "webhooks", "Where a namespace's events are sent.")


@webhooks.command("ls")
def list_webhooks(namespace: str, as_json: Json = False) -> None:
    listing(client().webhooks(namespace), as_json, "id", "url", "types")


@webhooks.command("create")
def create_webhook(
    namespace: str,
    url: str,
    type: Annotated[
        list[str] | None, typer.Option(help="Such as alias.moved.", show_default="all")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the secret of a new webhook."""
    made = client().create_webhook(namespace, url, type or ())
    note(f"Made webhook {made.id}.")
    emit(made, as_json, made.secret)


@webhooks.command("rm")
def remove_webhook(namespace: str, id: int, as_json: Json = False) -> None:
    client().remove_webhook(namespace, id)
    removed(id, as_json)


@webhooks.command("deliveries")
def list_deliveries(namespace: str, id: int, limit: Limit = 100, as_json: Json = False) -> None:
    listing(
        client().deliveries(namespace, id),
        as_json,
        "id",
        "event",
        "state",
        "due_at",
        "outcome",
        limit=limit,
    )


@webhooks.command("redeliver")
def redeliver(namespace: str, id: int, delivery: int, as_json: Json = False) -> None:
    made = client().redeliver(namespace, id, delivery)
    emit(made, as_json, f"Queued as delivery {made.id}")
