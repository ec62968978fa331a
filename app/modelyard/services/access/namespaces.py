"""Namespaces and their members."""

from typing import Any

from modelyard.catalog import events, namespaces, users
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Member, Namespace, Role, Usage
from modelyard.domain.paging import Page, Window
from modelyard.errors import NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.access.users import find_user


def ensure_namespace(tx: Connection, actor: Actor, name: str, role: Role) -> tuple[int, Namespace]:
    """For an admin, a namespace comes into being when it is first written to."""
    permissions.require(tx, actor, role, name)
    if found := namespaces.find(tx, name):
        return found
    if actor.admin and namespaces.create(tx, name):
        events.record(tx, "namespace.created", actor.name, name)
    return _namespace(tx, actor, name)


def set_namespace(ctx: Context, actor: Actor, name: str, changes: dict[str, Any]) -> Namespace:
    with ctx.db.write() as tx:
        namespace_id, _ = ensure_namespace(tx, actor, name, Role.MAINTAINER)
        if "quota" in changes:
            actor.require_admin()
        if changes:
            namespaces.update(tx, namespace_id, changes)
            events.record(tx, "namespace.edited", actor.name, name, **changes)
        return _namespace(tx, actor, name)[1]


def get_namespace(ctx: Context, actor: Actor, name: str) -> Namespace:
    with ctx.db.read() as db:
        return _namespace(db, actor, name)[1]


def list_namespaces(ctx: Context, actor: Actor, window: Window) -> Page[Namespace]:
    with ctx.db.read() as db:
        return namespaces.page(db, namespaces.scope(db, actor), window)


def usage(ctx: Context, actor: Actor, name: str | None) -> Usage:
    """Of one namespace, or of all that the actor can read."""
    with ctx.db.read() as db:
        allowed = {_namespace(db, actor, name)[0]: name} if name else namespaces.scope(db, actor)
        return namespaces.usage(db, allowed)


def set_member(ctx: Context, actor: Actor, namespace: str, user: str, role: Role) -> Member:
    with ctx.db.write() as tx:
        namespace_id, _ = ensure_namespace(tx, actor, namespace, Role.MAINTAINER)
        users.set_member(tx, namespace_id, find_user(tx, user), role)
        events.record(tx, "member.set", actor.name, namespace, user=user, role=role)
    return Member(user, role)


def remove_member(ctx: Context, actor: Actor, namespace: str, user: str) -> None:
    with ctx.db.write() as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        if not users.remove_member(tx, namespace_id, users.find_id(tx, user) or 0):
            raise NotFound(f"{user} is not a member of {namespace}", missing="user")
        events.record(tx, "member.removed", actor.name, namespace, user=user)


def list_members(ctx: Context, actor: Actor, namespace: str, window: Window) -> Page[Member]:
    with ctx.db.read() as db:
        return users.member_page(
            db, permissions.namespace_id(db, actor, Role.MAINTAINER, namespace), window
        )


def _namespace(db: Connection, actor: Actor, name: str) -> tuple[int, Namespace]:
    permissions.namespace_id(db, actor, Role.READER, name)
    found = namespaces.find(db, name)
    assert found  # Namespaces are never removed.
    return found
