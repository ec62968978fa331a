"""Rules that move old versions to the trash."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta

from modelyard.catalog import aliases, events, models, peft, retention, trash
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain.access import Actor, Role
from modelyard.domain.clock import now
from modelyard.domain.events import SYSTEM
from modelyard.domain.names import ModelName, Subject, split_subject
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.domain.retention import Retention
from modelyard.domain.states import LIVE, TRASHED
from modelyard.errors import InvalidRequest, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.versions.rules import lock_rules, require_subject
from modelyard.services.versions.trash import change


def set_rule(
    ctx: Context,
    actor: Actor,
    subject: Subject,
    keep_last: int | None,
    keep_days: int | None,
    dry_run: bool,
    expected: Precondition = UNCONDITIONAL,
    *,
    future: bool = False,
) -> list[str]:
    """Gives the versions that the rule would take now. Garbage collection takes them."""
    namespace, model = split_subject(subject)
    rule = Retention(model, keep_last, keep_days)
    with ctx.db.read() as db:
        require_subject(db, actor, subject, future=future)
        if keep_last is None and keep_days is None:
            raise InvalidRequest("a retention rule needs keep_last, keep_days or both")
        others = [
            each
            for each in retention.retention_rules(db, namespace).get(namespace, [])
            if each.model != model
        ]
        ruled = (each for each in _ruled(db, namespace, [*others, rule]) if each[2] is rule)
        taken = [
            str(status)
            for name, model_id, _ in ruled
            for status in _expired(db, name, model_id, rule)
        ]
    if not dry_run:
        with ctx.db.write() as tx:
            lock_rules(tx, actor, subject, future=True)
            expected.check(f"the retention rule of {subject}", before := _find(tx, subject))
            retention.set_retention(tx, namespace, rule)
            events.record(tx, "retention.set", actor.name, subject, **asdict(rule), before=before)
    return taken


def remove_rule(
    ctx: Context, actor: Actor, subject: Subject, expected: Precondition = UNCONDITIONAL
) -> None:
    with ctx.db.write() as tx:
        lock_rules(tx, actor, subject, future=True)
        if (rule := _find(tx, subject)) is None:
            raise NotFound(f"{subject} has no retention rule", missing="rule")
        expected.check(f"the retention rule of {subject}", rule)
        retention.remove_retention(tx, *split_subject(subject))
        events.record(tx, "retention.removed", actor.name, subject, before=rule)


def get_rule(ctx: Context, actor: Actor, model: ModelName) -> Retention:
    with ctx.db.read() as db:
        permissions.namespace_id(db, actor, Role.READER, model.namespace)
        if (rule := _find(db, model)) is None:
            raise NotFound(f"{model} has no retention rule of its own", missing="rule")
        return rule


def _find(db: Connection, subject: Subject) -> Retention | None:
    namespace, model = split_subject(subject)
    rules = retention.retention_rules(db, namespace).get(namespace, [])
    return next((rule for rule in rules if rule.model == model), None)


def list_rules(ctx: Context, actor: Actor, namespace: str) -> list[Retention]:
    with ctx.db.read() as db:
        permissions.namespace_id(db, actor, Role.READER, namespace)
        return retention.retention_rules(db, namespace).get(namespace, [])


def apply_rules(ctx: Context, dry_run: bool) -> list[str]:
    with ctx.db.read() as db:
        ruled = [
            each for item in retention.retention_rules(db).items() for each in _ruled(db, *item)
        ]
    taken: list[str] = []
    for name, model_id, rule in ruled:
        with ctx.db.read() as db:
            expired = _expired(db, name, model_id, rule)
        if expired and not dry_run:
            with ctx.db.write() as tx:
                models.lock(tx, name)  # So that no alias arrives between the choice and the change.
                expired = _expired(tx, name, model_id, rule)
                change(tx, SYSTEM, model_id, expired, TRASHED)
        taken += map(str, expired)
    return taken


def _ruled(
    db: Connection, namespace: str, rules: list[Retention]
) -> Iterator[tuple[ModelName, int, Retention]]:
    by_model = {rule.model: rule for rule in rules}
    for name, model_id in models.all_ids(db, namespace).items():
        if rule := by_model.get(str(name)) or by_model.get(None):
            yield name, model_id, rule


def _expired(db: Connection, name: ModelName, model_id: int, rule: Retention) -> list[Status]:
    """Never the newest version, one with a name, or one that a rollback or an adapter needs."""
    needed = {
        *aliases.of_model(db, model_id).values(),
        *aliases.rollback_targets(db, model_id).values(),
    }
    needed |= peft.needing(db, name, model_id).keys()
    needed |= events.trashed_by(db, str(name), SYSTEM)  # If one is live, someone wanted it back.
    recent = now() - timedelta(days=rule.keep_days) if rule.keep_days else now()
    return [
        status
        for status in trash.of_model(db, model_id, LIVE)[: -(rule.keep_last or 1)]
        if status.created_at < recent and not status.label and status.number not in needed
    ]
