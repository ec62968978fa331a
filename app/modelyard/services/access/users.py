"""People and service accounts."""

from typing import Any

from modelyard.catalog import events, users
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, User
from modelyard.domain.paging import Page, Window
from modelyard.errors import Conflict, NotFound
from modelyard.runtime.context import Context


def set_user(ctx: Context, actor: Actor, name: str, changes: dict[str, Any]) -> User:
    actor.require_admin()
    if name == actor.name and changes.get("admin") is False:
        raise Conflict("you cannot take the admin right from yourself")
    with ctx.db.write() as tx:
        if (email := changes.get("email")) and users.name_by_email(tx, email) not in (None, name):
            raise Conflict(f"another user has the address {email}")
        user = users.get(tx, users.save(tx, name, **changes))
        facts = {"kind": user.kind, "admin": user.admin, "email": user.email}
        events.record(tx, "user.set", actor.name, user=name, **facts)
    return user


def remove_user(ctx: Context, actor: Actor, name: str) -> None:
    """With their tokens and roles. What they did stays on record under their name."""
    actor.require_admin()
    if name == actor.name:
        raise Conflict("you cannot remove yourself")
    with ctx.db.write() as tx:
        users.remove(tx, find_user(tx, name))
        events.record(tx, "user.removed", actor.name, user=name)


def list_users(ctx: Context, actor: Actor, window: Window) -> Page[User]:
    actor.require_admin()
    with ctx.db.read() as db:
        return users.page(db, window)


def find_user(db: Connection, name: str) -> int:
    if (user_id := users.find_id(db, name)) is None:
        raise NotFound(f"there is no user {name}", missing="user")
    return user_id
