"""Approvals of a version, which a gate can ask for.

An approval is a second person's word on what the gates judge. So it does not count if its giver
wrote one of those values, or if one was changed after it.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from modelyard.catalog import events, gates, models, versions
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.domain.gates import Approval
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import Forbidden, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access.changes import changing_access
from modelyard.services.versions import queries


def approve(
    ctx: Context,
    actor: Actor,
    name: ModelName,
    ref: Ref,
    comment: str,
    expected: Precondition = UNCONDITIONAL,
) -> list[Approval]:
    with changing_access(ctx, actor) as tx:  # Or it could slip past the removal of its giver.
        located = queries.lock(tx, actor, Role.WRITER, name, ref)
        expected.check(str(located), version := versions.load_one(tx, located.id))
        if actor.kind != "person":
            raise Forbidden("only people approve, not service accounts")
        if version.created_by == actor.name:
            raise Forbidden(f"you pushed {located}, so someone else must approve it")
        for edit in _judged_edits(tx, name, located.number):
            if edit.actor == actor.name:
                raise Forbidden(
                    f"you edited {edit.key!r} of {located}, which a gate judges, so someone else "
                    "must approve it"
                )
        gates.approve(tx, located.id, actor.name, comment)
        facts = {"comment": comment, "user": actor.name}
        events.record(tx, "version.approved", actor.name, name, located.number, **facts)
        return gates.approvals_of(tx, located.id)


def withdraw_approval(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, expected: Precondition = UNCONDITIONAL
) -> None:
    with ctx.db.write() as tx:
        located = queries.lock(tx, actor, Role.WRITER, name, ref)
        expected.check(str(located), versions.load_one(tx, located.id))
        if not _withdraw(tx, actor.name, name, located.id, located.number, actor.name):
            raise NotFound(f"you have not approved {located}", missing="approval")


def list_approvals(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> list[Approval]:
    with ctx.db.read() as db:
        located = queries.locate(db, actor, name, ref)
        valid = counting(db, name, located.id, located.number)
        return [each for each in gates.approvals_of(db, located.id) if each.user in valid]


def counting(db: Connection, name: ModelName, version_id: int, number: int) -> list[str]:
    """The people whose approvals count. An edit may be older than the gate that judges it."""
    given = gates.approvals_of(db, version_id)
    edits = list(_judged_edits(db, name, number)) if given else []
    return [
        approval.user
        for approval in given
        if not any(
            e.actor == approval.user or (e.replaced and e.time > approval.time) for e in edits
        )
    ]


def withdraw_outdated(
    tx: Connection, actor: str, name: ModelName, version_id: int, number: int
) -> list[str]:
    """After an edit. Gives the people whose approvals it ended."""
    valid = counting(tx, name, version_id, number)
    outdated = [each.user for each in gates.approvals_of(tx, version_id) if each.user not in valid]
    for user in outdated:
        _withdraw(tx, actor, name, version_id, number, user)
    return outdated


def withdraw_all(tx: Connection, actor: str, user: str, namespace: str | None = None) -> None:
    """For a user who is being removed, from the registry or from one namespace."""
    for name, version_id, number in gates.approved_by(tx, user):
        if namespace in (None, name.namespace):
            models.lock(tx, name)
            _withdraw(tx, actor, name, version_id, number, user)


def _withdraw(
    tx: Connection, actor: str, name: ModelName, version_id: int, number: int, user: str
) -> bool:
    if found := gates.withdraw_approval(tx, version_id, user):
        events.record(tx, "version.approval_withdrawn", actor, name, number, user=user)
    return found


class _Edit(NamedTuple):
    actor: str
    time: datetime
    key: str
    replaced: bool
    """False where the value was added."""


def _judged_edits(db: Connection, name: ModelName, number: int) -> Iterator[_Edit]:
    rules = [gate.rules for gate in gates.all_gates(db, name.namespace, str(name))]
    judged = {
        "tags": {tag.partition("=")[0] for each in rules for tag in each.tags},
        "metrics": {metric.name for each in rules for metric in each.metrics},
    }
    if not any(judged.values()):
        return
    for event in events.of_version(db, str(name), number, "version.edited"):
        for field in judged.keys() & event.data.keys():
            before, after = event.data[field]["before"], event.data[field]["after"]
            for key in sorted(judged[field]):
                if before.get(key) != after.get(key):
                    yield _Edit(event.actor, event.time, key, key in before)
