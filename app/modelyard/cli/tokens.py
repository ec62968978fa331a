"""The `tokens` commands."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from modelyard.cli.output import (
    Json,
    client,
    emit,
    group,
    listing,
    removed,
    subgroup,
)

app = group()


tokens = subgroup(app, "tokens", "Your tokens; for admins, everyone's.")


@tokens.command("ls")
def list_tokens(user: str | None = None, as_json: Json = False) -> None:
    listing(
        client().tokens(user),
        as_json,
        "id",
        "user",
        "name",
        "namespace",
        "role",
        "expires_at",
        "last_used_at",
    )


@tokens.command("create")
def create_token(
    name: Annotated[str, typer.Argument(help="What it is for.")] = "",
    user: str | None = None,
    namespace: Annotated[str | None, typer.Option(help="Narrow it to this namespace.")] = None,
    role: Annotated[str | None, typer.Option(help="Narrow it to this role.")] = None,
    days: Annotated[float | None, typer.Option(min=0, max=36_500, help="When it expires.")] = None,
    as_json: Json = False,
) -> None:
    """Print a new token."""
    expiry = None if days is None else datetime.now(UTC) + timedelta(days=days)
    made = client().create_token(name, user, namespace, role, expiry)
    emit(made, as_json, made.token)


@tokens.command("rm")
def revoke_token(id: int, as_json: Json = False) -> None:
    client().revoke_token(id)
    removed(id, as_json)
