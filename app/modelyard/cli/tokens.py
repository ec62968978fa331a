"""The `tokens` commands."""

from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Annotated

import typer

from modelyard.cli.output import (
    DryRun,
    Json,
    cell,
    client,
    emit,
    group,
    listing,
    note,
    subgroup,
    table,
)

if TYPE_CHECKING:
    from modelyard.domain.access import Token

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
        "created_by",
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
    expiry = None if days is None else datetime.now(timezone.utc) + timedelta(days=days)
    made = client().create_token(name, user, namespace, role, expiry)
    emit(made, as_json, made.token)
    if made.shortened:
        note(f"It expires at {cell(made.expires_at)}, with the token that made it.")


@tokens.command("rm")
def revoke_token(id: int, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Revoke a token, and the tokens that it made."""
    registry = client()
    ended = list(registry.token_dependents(id))
    if not dry_run:
        registry.revoke_token(id)
    report_removal(id, ended, dry_run, as_json)


def report_removal(what: object, ended: "list[Token]", dry_run: bool, as_json: bool) -> None:
    lines = [f"{'Would remove' if dry_run else 'Removed'} {what}"]
    if ended:
        lines[0] += ", and with that these tokens:"
        lines += table(["id", "user", "name"], ([each.id, each.user, each.name] for each in ended))
    emit({"removed": what, "revoked": ended, "dry_run": dry_run}, as_json, *lines)
