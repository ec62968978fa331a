"""Approvals of a version, which a gate can ask for."""

from modelyard.catalog import events, gates, versions
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.promotion import Approval
from modelyard.errors import Forbidden, NotFound
from modelyard.runtime.context import Context
from modelyard.services.versions import queries


def approve(ctx: Context, actor: Actor, name: ModelName, ref: Ref, comment: str) -> list[Approval]:
    with ctx.db.write() as tx:
        version = queries.lock(tx, actor, Role.WRITER, name, ref)
        if actor.kind != "person":
            raise Forbidden("only people approve, not service accounts")
        if versions.load_one(tx, version.id).created_by == actor.name:
            raise Forbidden(f"you pushed {version}, so someone else must approve it")
        gates.approve(tx, version.id, actor.name, comment)
        events.record(tx, "version.approved", actor.name, name, version.number, comment=comment)
        return gates.approvals_of(tx, version.id)


def withdraw_approval(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> None:
    with ctx.db.write() as tx:
        version = queries.lock(tx, actor, Role.WRITER, name, ref)
        if not gates.withdraw_approval(tx, version.id, actor.name):
            raise NotFound(f"you have not approved {version}", missing="approval")
        events.record(tx, "version.approval_withdrawn", actor.name, name, version.number)


def list_approvals(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> list[Approval]:
    with ctx.db.read() as db:
        return gates.approvals_of(db, queries.locate(db, actor, name, ref).id)
