"""Setting the gates that a version must pass to get an alias."""

from dataclasses import replace

from modelyard.catalog import events, gates
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import Subject, split_subject
from modelyard.domain.options import MAX_PAIRS, parse_key, parse_tag_filter
from modelyard.domain.promotion import Gate, Rules
from modelyard.errors import Conflict, InvalidRequest, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import namespaces, permissions


def set_gate(ctx: Context, actor: Actor, subject: Subject, alias: str, rules: Rules) -> Gate:
    namespace, model = split_subject(subject)
    with ctx.db.write() as tx:
        namespace_id, _ = namespaces.ensure_namespace(tx, actor, namespace, Role.MAINTAINER)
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
