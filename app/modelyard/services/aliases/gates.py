"""Setting the gates that a version must pass to get an alias."""

from dataclasses import replace

from modelyard.catalog import events, gates
from modelyard.domain.access import Actor, Role
from modelyard.domain.gates import Gate, Rules, parse_license, parse_metric_name
from modelyard.domain.names import Subject, split_subject
from modelyard.domain.options import parse_tag_filter
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import Conflict, InvalidRequest, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.versions.rules import lock_rules

MAX_RULES = 100


def set_gate(
    ctx: Context,
    actor: Actor,
    subject: Subject,
    alias: str,
    rules: Rules,
    expected: Precondition = UNCONDITIONAL,
    *,
    future: bool = False,
) -> Gate:
    namespace, model = split_subject(subject)
    with ctx.db.write() as tx:
        namespace_id = lock_rules(tx, actor, subject, future=future)
        before = gates.find(tx, namespace, model, alias)
        expected.check(f"the gate on {alias} of {subject}", before)
        gate = Gate(alias, model, _checked(rules))
        if holder := gates.labelled(tx, namespace_id, model, alias):
            raise Conflict(
                f"{alias!r} is the label of {holder}, which no gate would stop; choose another "
                "alias, or purge that version"
            )
        gates.set_gate(tx, namespace, gate)
        facts = {"alias": alias, "rules": gate.rules, "before": before and before.rules}
        events.record(tx, "gate.set", actor.name, subject, **facts)
    return gate


def _checked(rules: Rules) -> Rules:
    counts = len(rules.tags), len(rules.metrics), len(rules.licenses), rules.approvals
    if not all(0 <= count <= MAX_RULES for count in counts):
        raise InvalidRequest(
            f"a gate asks for 0 to {MAX_RULES} tags, metrics, licences and approvals"
        )
    metrics = [replace(rule, name=parse_metric_name(rule.name)) for rule in rules.metrics]
    for rule in metrics:
        if rule.tolerance < 0 or (
            rule.min is not None and rule.max is not None and rule.min > rule.max
        ):
            raise InvalidRequest(f"the bounds on {rule.name!r} are the wrong way round")
    return replace(
        rules,
        tags=list(map(parse_tag_filter, rules.tags)),
        metrics=metrics,
        licenses=list(map(parse_license, rules.licenses)),
    )


def remove_gate(
    ctx: Context, actor: Actor, subject: Subject, alias: str, expected: Precondition = UNCONDITIONAL
) -> None:
    namespace, model = split_subject(subject)
    with ctx.db.write() as tx:
        lock_rules(tx, actor, subject, future=True)
        gate = _found(gates.find(tx, namespace, model, alias), subject, alias)
        expected.check(f"the gate on {alias} of {subject}", gate)
        gates.remove_gate(tx, namespace, model, alias)
        events.record(tx, "gate.removed", actor.name, subject, alias=alias, before=gate.rules)


def get_gate(ctx: Context, actor: Actor, subject: Subject, alias: str) -> Gate:
    namespace, model = split_subject(subject)
    with ctx.db.read() as db:
        permissions.namespace_id(db, actor, Role.READER, namespace)
        return _found(gates.find(db, namespace, model, alias), subject, alias)


def list_gates(ctx: Context, actor: Actor, subject: Subject) -> list[Gate]:
    namespace, model = split_subject(subject)
    with ctx.db.read() as db:
        permissions.namespace_id(db, actor, Role.READER, namespace)
        return gates.all_gates(db, namespace, model)


def _found(gate: Gate | None, subject: Subject, alias: str) -> Gate:
    if gate is None:
        raise NotFound(f"{subject} has no gate on {alias!r}", missing="gate")
    return gate
