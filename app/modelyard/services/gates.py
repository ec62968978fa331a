"""Setting gates, and giving the approvals that they ask for."""

from dataclasses import replace

from modelyard.catalog import events, gates, versions
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import ModelName, Ref, Subject, split_subject
from modelyard.domain.options import MAX_PAIRS, parse_key, parse_tag_filter
from modelyard.domain.promotion import Approval, Gate, Rules
from modelyard.errors import Conflict, Forbidden, InvalidRequest, NotFound
from modelyard.services import browsing, permissions, teams
from modelyard.services.context import Context


def set_gate(ctx: Context, actor: Actor, subject: Subject, alias: str, rules: Rules) -> Gate:
    namespace, model = split_subject(subject)
    with ctx.db.write() as tx:
        namespace_id, _ = teams.ensure_namespace(tx, actor, namespace, Role.MAINTAINER)
        gate = Gate(alias, model, _checked(rules))
        if holder := gates.labelled(tx, namespace_id, model, alias):
            raise Conflict(
                f"{alias!r} is the label of {holder}, which no gate would stop; choose another "
                "alias, or purge that version"
            )
        gates.set_gate(tx, namespace, gate)
        events.record(tx, "gate.set", actor.name, subject, alias=alias, rules=gate.rules)
    return gate


def _checked(rules: Rules) -> Rules:
    if (
        max(len(rules.tags), len(rules.metrics)) > MAX_PAIRS
        or not 0 <= rules.approvals <= MAX_PAIRS
    ):
        raise InvalidRequest(f"a gate asks for 0 to {MAX_PAIRS} tags, metrics and approvals")
    metrics = [replace(rule, name=parse_key("metric", rule.name)) for rule in rules.metrics]
    for rule in metrics:
        if rule.tolerance < 0 or (
            rule.min is not None and rule.max is not None and rule.min > rule.max
        ):
            raise InvalidRequest(f"the bounds on {rule.name!r} are the wrong way round")
    return replace(rules, tags=list(map(parse_tag_filter, rules.tags)), metrics=metrics)


def remove_gate(ctx: Context, actor: Actor, subject: Subject, alias: str) -> None:
    namespace, model = split_subject(subject)
    with ctx.db.write() as tx:
        permissions.require(tx, actor, Role.MAINTAINER, namespace)
        if not gates.remove_gate(tx, namespace, model, alias):
            raise NotFound(f"{subject} has no gate on {alias!r}", missing="gate")
        events.record(tx, "gate.removed", actor.name, subject, alias=alias)


def list_gates(ctx: Context, actor: Actor, subject: Subject) -> list[Gate]:
    namespace, model = split_subject(subject)
    with ctx.db.read() as db:
        permissions.namespace_id(db, actor, Role.READER, namespace)
        return gates.all_gates(db, namespace, model)


def approve(ctx: Context, actor: Actor, name: ModelName, ref: Ref, comment: str) -> list[Approval]:
    with ctx.db.write() as tx:
        version = browsing.lock(tx, actor, Role.WRITER, name, ref)
        if actor.kind != "person":
            raise Forbidden("only people approve, not service accounts")
        if versions.load_one(tx, version.id).created_by == actor.name:
            raise Forbidden(f"you pushed {version}, so someone else must approve it")
        gates.approve(tx, version.id, actor.name, comment)
        events.record(tx, "version.approved", actor.name, name, version.number, comment=comment)
        return gates.approvals_of(tx, version.id)


def withdraw_approval(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> None:
    with ctx.db.write() as tx:
        version = browsing.lock(tx, actor, Role.WRITER, name, ref)
        if not gates.withdraw_approval(tx, version.id, actor.name):
            raise NotFound(f"you have not approved {version}", missing="approval")
        events.record(tx, "version.approval_withdrawn", actor.name, name, version.number)


def list_approvals(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> list[Approval]:
    with ctx.db.read() as db:
        return gates.approvals_of(db, browsing.locate(db, actor, name, ref).id)
