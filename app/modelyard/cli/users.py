"""The `users` commands."""

from typing import Annotated

import typer

from modelyard.cli.output import (
    Json,
    client,
    emit,
    given,
    group,
    listing,
    removed,
    subgroup,
)

app = group()


Flag = Annotated[bool | None, typer.Option(show_default=False)]


users = subgroup(app, "users", "People and service accounts. For admins.")


_USER = ("name", "kind", "admin", "email")


@users.command("ls")
def list_users(as_json: Json = False) -> None:
    listing(client().users(), as_json, *_USER)


@users.command("set")
def set_user(
    user: str,
    kind: Annotated[str | None, typer.Option(help="person or service.")] = None,
    admin: Flag = None,
    email: Annotated[str | None, typer.Option(help="For single sign-on.")] = None,
    as_json: Json = False,
) -> None:
    """Make or change a user."""
    emit(
        client().set_user(user, **given(kind=kind, admin=admin, email=email)),
        as_json,
        f"Saved {user}",
    )


@users.command("rm")
def remove_user(user: str, as_json: Json = False) -> None:
    client().remove_user(user)
    removed(user, as_json)
