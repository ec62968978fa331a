"""The `users` commands."""

from typing import Annotated

import typer

from modelyard.cli.output import (
    DryRun,
    Json,
    client,
    emit,
    given,
    group,
    listing,
    subgroup,
)
from modelyard.cli.tokens import report_removal
from modelyard.errors import NotFound

app = group()


Flag = Annotated[bool | None, typer.Option(show_default=False)]


users = subgroup(app, "users", "People and service accounts. For admins.")


@users.command("ls")
def list_users(
    search: Annotated[str, typer.Argument(help="Words in the name or the email.")] = "",
    as_json: Json = False,
) -> None:
    listing(client().users(search), as_json, "name", "kind", "admin", "email", "groups")


@users.command("set")
def set_user(
    user: str,
    kind: Annotated[str | None, typer.Option(help="person or service.")] = None,
    admin: Flag = None,
    email: Annotated[str | None, typer.Option(help="For single sign-on; or none.")] = None,
    subject: Annotated[
        str | None, typer.Option(help="The provider's id for them; or none.")
    ] = None,
    existing: Annotated[
        bool, typer.Option("--existing", help="The user exists, and is the one that you mean.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make or change a user."""
    identity = {
        field: None if text.strip().lower() in ("", "none") else text
        for field, text in given(email=email, subject=subject).items()
    }
    registry, done = client(), "Changed the existing user"
    try:
        registry.user(user)
    except NotFound:
        done = "Made the user"
    saved = registry.set_user(user, existing=existing, **given(kind=kind, admin=admin) | identity)
    emit(saved, as_json, f"{done} {saved.name}")


@users.command("rm")
def remove_user(user: str, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Remove a user, with their approvals and the tokens that they hold or made."""
    registry = client()
    ended = list(registry.user_dependents(user))
    if not dry_run:
        registry.remove_user(user)
    report_removal(user, ended, dry_run, as_json)
