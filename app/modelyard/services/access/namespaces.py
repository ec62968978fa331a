"""Namespaces and their members."""

from typing import Any

from modelyard.catalog import events, namespaces, trust, users
from modelyard.catalog import usage as totals
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Member, Namespace, Role, Usage
from modelyard.domain.paging import Page, Window
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import Conflict, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions, tokens
from modelyard.services.access.changes import changing_access
from modelyard.services.access.trust import drop_rule
from modelyard.services.access.users import find_user
from modelyard.services.aliases import approvals


def ensure_namespace(tx: Connection, actor: Actor, name: str, role: Role) -> namespaces.Found:
    """For a push, which makes its namespace if an admin sends it. Nothing else may call this."""
    permissions.require(tx, actor, role, name)
    return namespaces.hold(tx, name) or _create(tx, actor, name)


def _create(tx: Connection, actor: Actor, name: str) -> namespaces.Found:
    if actor.admin and namespaces.create(tx, name):
        events.record(tx, "namespace.created", actor.name, name)
    return permissions.namespace(tx, actor, Role.READER, name)


def set_namespace(
    ctx: Context,
    actor: Actor,
    name: str,
    changes: dict[str, Any],
    expected: Precondition = UNCONDITIONAL,
) -> Namespace:
    with changing_access(ctx, actor) as tx:
        permissions.require(tx, actor, Role.MAINTAINER, name)
        if "quota" in changes:
            actor.require_admin()
        found = namespaces.find(tx, name)
        expected.check(f"the namespace {name}", found and found.record)
        namespace_id, present = found or _create(tx, actor, name)
        if changes:
            before = {key: getattr(present, key) for key in changes}
            namespaces.update(tx, namespace_id, changes)
            events.record(tx, "namespace.edited", actor.name, name, **changes, before=before)
        return permissions.namespace(tx, actor, Role.READER, name).record


def remove_namespace(
    ctx: Context, actor: Actor, name: str, expected: Precondition = UNCONDITIONAL
) -> None:
    """With all that is set on it. The numbers of its purged versions stay taken."""
    with changing_access(ctx, actor) as tx:
        namespace_id, present = permissions.namespace(tx, actor, Role.MAINTAINER, name)
        actor.require_admin()
        expected.check(f"the namespace {name}", present)
        namespaces.lock_out_pushes(tx, namespace_id)
        if namespaces.has_uploads(tx, namespace_id):  # First, since an upload becomes a version.
            raise Conflict(f"a push to {name} is unfinished; cancel it, or wait until it expires")
        if namespaces.has_versions(tx, namespace_id):
            raise Conflict(f"{name} holds versions; delete them, and purge them from the trash")
        for rule in trust.rules(tx, namespace_id):
            drop_rule(tx, actor.name, name, rule.name)
        for member in users.all_members(tx, namespace_id):
            _drop_member(tx, actor, namespace_id, name, member)
        tokens.end(tx, actor.name, users.tokens_narrowed_to(tx, name))
        for model in namespaces.clear_models(tx, namespace_id):
            events.record(tx, "model.deleted", actor.name, model)
        namespaces.remove(tx, namespace_id, name)
        events.record(tx, "namespace.removed", actor.name, name)


def get_namespace(ctx: Context, actor: Actor, name: str) -> Namespace:
    with ctx.db.read() as db:
        return permissions.namespace(db, actor, Role.READER, name).record


def list_namespaces(ctx: Context, actor: Actor, window: Window) -> Page[Namespace]:
    with ctx.db.read() as db:
        return namespaces.page(db, namespaces.scope(db, actor), window)


def usage(ctx: Context, actor: Actor, name: str | None) -> Usage:
    """Of one namespace, or of all that the actor can read."""
    with ctx.db.read() as db:
        if name is None:
            return totals.of(db, namespaces.scope(db, actor))
        return totals.of(db, {permissions.namespace_id(db, actor, Role.READER, name): name})


def set_member(
    ctx: Context,
    actor: Actor,
    namespace: str,
    user: str,
    role: Role,
    expected: Precondition = UNCONDITIONAL,
) -> Member:
    with changing_access(ctx, actor) as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        present = users.find_member(tx, namespace_id, user)
        expected.check(f"the role of {user}", present)
        users.set_member(tx, namespace_id, find_user(tx, user), role)
        facts = {"user": user, "role": role, "before": present and {"role": present.role}}
        events.record(tx, "member.set", actor.name, namespace, **facts)
    return Member(user, role)


def remove_member(
    ctx: Context, actor: Actor, namespace: str, user: str, expected: Precondition = UNCONDITIONAL
) -> None:
    with changing_access(ctx, actor) as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        present = users.find_member(tx, namespace_id, user)
        expected.check(f"the role of {user}", present)
        if present is None:
            raise _no_member(namespace, user)
        _drop_member(tx, actor, namespace_id, namespace, present)
        approvals.withdraw_all(tx, actor.name, user, namespace)


def _drop_member(
    tx: Connection, actor: Actor, namespace_id: int, name: str, member: Member
) -> None:
    users.remove_member(tx, namespace_id, find_user(tx, member.user))
    facts = {"user": member.user, "before": {"role": member.role}}
    events.record(tx, "member.removed", actor.name, name, **facts)


def get_member(ctx: Context, actor: Actor, namespace: str, user: str) -> Member:
    with ctx.db.read() as db:
        namespace_id = permissions.namespace_id(db, actor, Role.MAINTAINER, namespace)
        if member := users.find_member(db, namespace_id, user):
            return member
    raise _no_member(namespace, user)


def list_members(ctx: Context, actor: Actor, namespace: str, window: Window) -> Page[Member]:
    with ctx.db.read() as db:
        return users.member_page(
            db, permissions.namespace_id(db, actor, Role.MAINTAINER, namespace), window
        )


def _no_member(namespace: str, user: str) -> NotFound:
    return NotFound(f"{user} is not a member of {namespace}", missing="user")
