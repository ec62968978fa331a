"""Changes to what is said about a version or a model. The files never change."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from modelyard.catalog import edits, events, gates, models, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain import options
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.domain.versions import EditedVersion, Model, Version
from modelyard.errors import Conflict, Forbidden
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.access.namespaces import ensure_namespace
from modelyard.services.aliases import approvals
from modelyard.services.versions import queries

T = TypeVar("T")
Edited = TypeVar("Edited", Version, Model)


@dataclass(frozen=True)
class Edit:
    """Tags and metrics are merged with those there are; None removes one."""

    description: str | None = None
    tags: Mapping[str, str | None] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)

    def applied_to(self, old: Edited) -> Edited:
        text = old.description if self.description is None else self.description
        tags = _merge("tag", old.tags, self.tags, options.parse_tag_value)
        return replace(old, description=options.parse_description(text), tags=tags)


def edit_version(
    ctx: Context,
    actor: Actor,
    name: ModelName,
    ref: Ref,
    edit: Edit,
    expected: Precondition = UNCONDITIONAL,
) -> EditedVersion:
    with ctx.db.write() as tx:
        located = queries.lock(tx, actor, Role.WRITER, name, ref)
        expected.check(str(located), old := versions.load_one(tx, located.id))
        metrics = _merge("metric", old.metrics, edit.metrics, options.parse_metric)
        new, withdrawn = replace(edit.applied_to(old), metrics=metrics), []
        if changes := _changes(old, new, edits.FIELDS):
            _uphold_gates(tx, actor, located, old, new)
            edits.apply(tx, located.id, old, new)
            events.record(tx, "version.edited", actor.name, name, located.number, **changes)
            withdrawn = approvals.withdraw_outdated(
                tx, actor.name, name, located.id, located.number
            )
    said = {each.name: getattr(new, each.name) for each in fields(new)}
    return EditedVersion(**said, withdrawn_approvals=withdrawn)


def _uphold_gates(tx: Connection, actor: Actor, at: Located, old: Version, new: Version) -> None:
    """An edit must not lower the bar for the next version."""
    for alias in old.aliases if not actor.has(Role.MAINTAINER, at.model.namespace) else ():
        for rule in (r for rules in gates.guarding(tx, at.model, alias) for r in rules.metrics):
            if old.metrics.get(rule.name) != new.metrics.get(rule.name):
                raise Forbidden(
                    f"the gate on {alias} goes by {rule.name!r}: only a maintainer can change that "
                    "in the version that has the alias"
                )


def edit_model(
    ctx: Context, actor: Actor, name: ModelName, edit: Edit, expected: Precondition = UNCONDITIONAL
) -> Model:
    with ctx.db.write() as tx:
        permissions.require(tx, actor, Role.WRITER, name.namespace)
        model_id = models.lock(tx, name)
        expected.check(str(name), old := models.get(tx, name))
        new = edit.applied_to(old)
        if changes := _changes(old, new, ("description", "tags")):
            models.describe(tx, model_id, name, new.description, new.tags)
            models.touch(tx, model_id)
            said = {"description": new.description, "changes": changes}
            events.record(tx, "model.edited", actor.name, name, **said)
        return models.get(tx, name)


def create_model(ctx: Context, actor: Actor, name: ModelName, edit: Edit) -> Model:
    """Make a model that has no version yet. One that was deleted starts afresh."""
    description = options.parse_description(edit.description or "")
    tags = _merge("tag", {}, edit.tags, options.parse_tag_value)
    with ctx.db.write() as tx:
        namespace_id, _ = ensure_namespace(tx, actor, name.namespace, Role.WRITER)
        model_id = models.lock_or_create(tx, namespace_id, name)
        if models.find(tx, name):
            raise Conflict(f"{name} exists already", exists=True)
        models.describe(tx, model_id, name, description, tags)
        models.set_created(tx, model_id, True)
        models.touch(tx, model_id)
        events.record(tx, "model.created", actor.name, name)
        return models.get(tx, name)


def _changes(old: Edited, new: Edited, names: tuple[str, ...]) -> dict[str, Any]:
    return {
        name: {"before": getattr(old, name), "after": getattr(new, name)}
        for name in names
        if getattr(old, name) != getattr(new, name)
    }


def _merge(
    kind: str, old: dict[str, T], changes: Mapping[str, T | None], parse: Callable[[str, T], T]
) -> dict[str, T]:
    merged = old | {options.parse_key(kind, key): value for key, value in changes.items()}
    kept = {key: parse(key, value) for key, value in sorted(merged.items()) if value is not None}
    options.check_pairs(kind, kept)
    return kept
