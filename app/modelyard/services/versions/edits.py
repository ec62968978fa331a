"""Changes to what is said about a version or a model. The files never change."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from modelyard.catalog import events, gates, models, search, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain import options
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.versions import Model, Version
from modelyard.errors import Forbidden, InvalidRequest
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.versions import queries

T = TypeVar("T")


def edit_version(
    ctx: Context,
    actor: Actor,
    name: ModelName,
    ref: Ref,
    description: str | None,
    tags: Mapping[str, str | None],
    metrics: Mapping[str, float | None],
) -> Version:
    """Tags and metrics are merged with those there are; None removes one."""
    with ctx.db.write() as tx:
        located = queries.lock(tx, actor, Role.WRITER, name, ref)
        old = versions.load_one(tx, located.id)
        new = replace(
            old,
            description=old.description
            if description is None
            else options.parse_description(description),
            tags=_merge("tag", old.tags, tags, options.parse_tag_value),
            metrics=_merge("metric", old.metrics, metrics, options.parse_metric),
        )
        changes = {
            field: {"before": getattr(old, field), "after": getattr(new, field)}
            for field in ("description", "tags", "metrics")
            if getattr(old, field) != getattr(new, field)
        }
        if changes:
            _uphold_gates(tx, actor, located, old, new)
            versions.update_metadata(tx, located.id, new)
            search.reindex(tx, located.id, old, new)
            events.record(tx, "version.edited", actor.name, name, located.number, **changes)
    return new


def _uphold_gates(tx: Connection, actor: Actor, at: Located, old: Version, new: Version) -> None:
    """An edit must not lower the bar for the next version, or alter what people approved."""
    for alias in old.aliases if not actor.has(Role.MAINTAINER, at.model.namespace) else ():
        for rule in (r for rules in gates.guarding(tx, at.model, alias) for r in rules.metrics):
            if old.metrics.get(rule.name) != new.metrics.get(rule.name):
                raise Forbidden(
                    f"the gate on {alias} goes by {rule.name!r}: only a maintainer can change that "
                    "in the version that has the alias"
                )
    if not (old.tags.items() <= new.tags.items() and old.metrics.items() <= new.metrics.items()):
        for approval in gates.approvals_of(tx, at.id):
            gates.withdraw_approval(tx, at.id, approval.user)
            events.record(
                tx,
                "version.approval_withdrawn",
                actor.name,
                at.model,
                at.number,
                user=approval.user,
            )


def _merge(
    kind: str, old: dict[str, T], changes: Mapping[str, T | None], parse: Any
) -> dict[str, T]:
    merged = old | {options.parse_key(kind, key): value for key, value in changes.items()}
    kept = {key: parse(key, value) for key, value in sorted(merged.items()) if value is not None}
    if len(kept) > options.MAX_PAIRS:
        raise InvalidRequest(f"a version can have at most {options.MAX_PAIRS} {kind}s")
    return kept


def edit_model(ctx: Context, actor: Actor, name: ModelName, description: str) -> Model:
    with ctx.db.write() as tx:
        permissions.require(tx, actor, Role.WRITER, name.namespace)
        text, model_id = options.parse_description(description), models.lock(tx, name)
        models.describe(tx, model_id, name, text)
        models.touch(tx, model_id)
        events.record(tx, "model.edited", actor.name, name, description=text)
        return models.get(tx, name)
