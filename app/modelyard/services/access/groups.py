"""Roles for everyone in a group of the identity provider."""

from dataclasses import asdict

from modelyard.catalog import events, groups
from modelyard.domain.access import Actor, GroupRole, Role
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.access.changes import changing_access


def set_group(
    ctx: Context,
    actor: Actor,
    namespace: str,
    given: GroupRole,
    expected: Precondition = UNCONDITIONAL,
) -> GroupRole:
    with changing_access(ctx, actor) as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        present = groups.roles(tx, namespace_id).get(given.group)
        expected.check(f"the role of the group {given.group}", present)
        groups.set_role(tx, namespace_id, given)
        before = present and {"role": present.role}
        events.record(tx, "group.set", actor.name, namespace, **asdict(given), before=before)
    return given


def remove_group(
    ctx: Context, actor: Actor, namespace: str, group: str, expected: Precondition = UNCONDITIONAL
) -> None:
    with changing_access(ctx, actor) as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        present = groups.roles(tx, namespace_id).get(group)
        expected.check(f"the role of the group {group}", present)
        if present is None:
            raise _missing(namespace, group)
        groups.remove_role(tx, namespace_id, group)
        before = {"role": present.role}
        events.record(tx, "group.removed", actor.name, namespace, group=group, before=before)


def get_group(ctx: Context, actor: Actor, namespace: str, group: str) -> GroupRole:
    for each in list_groups(ctx, actor, namespace):
        if each.group == group:
            return each
    raise _missing(namespace, group)


def list_groups(ctx: Context, actor: Actor, namespace: str) -> list[GroupRole]:
    with ctx.db.read() as db:
        namespace_id = permissions.namespace_id(db, actor, Role.MAINTAINER, namespace)
        return list(groups.roles(db, namespace_id).values())


def _missing(namespace: str, group: str) -> NotFound:
    return NotFound(f"the group {group} has no role in {namespace}", missing="group")
