"""The trash. A change is made in the catalog, and the outbox carries it to the store."""

from collections.abc import Sequence
from typing import Any

from modelyard.catalog import aliases, events, models, namespaces, peft, trash, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain.access import Actor, Role
from modelyard.domain.clock import now
from modelyard.domain.events import EventType
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.domain.states import LIVE, PURGED, TRASHED
from modelyard.domain.trash import Trashed, TrashFilter
from modelyard.domain.versions import Model, Version
from modelyard.errors import Conflict, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.upkeep import consistency

_EVENTS: dict[str, EventType] = {
    TRASHED: "version.trashed",
    LIVE: "version.restored",
    PURGED: "version.purged",
}


def delete(
    ctx: Context,
    actor: Actor,
    name: ModelName,
    ref: Ref | None,
    expected: Precondition = UNCONDITIONAL,
    *,
    force: bool = False,
) -> None:
    """Move a version to the trash, or without a ref a whole model."""
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        if ref is None:
            expected.check(str(name), models.get(tx, name))
            chosen = trash.of_model(tx, model_id, LIVE)
        else:
            expected.check(f"{name}@{ref}", version := versions.get(tx, name, ref))
            chosen = list(filter(None, [trash.find(tx, model_id, version.number)]))
        _require_unneeded(tx, actor, name, model_id, {each.number for each in chosen}, force)
        change(tx, actor.name, model_id, chosen, TRASHED)
        if ref is None:
            models.set_created(tx, model_id, False)
            events.record(tx, "model.deleted", actor.name, name)


def _require_unneeded(
    db: Connection, actor: Actor, name: ModelName, model_id: int, numbers: set[int], force: bool
) -> None:
    present = aliases.of_model(db, model_id)
    if held := [f"{alias} ({number})" for alias, number in present.items() if number in numbers]:
        raise Conflict(
            f"a version with an alias cannot be deleted; move or remove {', '.join(held)}"
        )
    if force:
        return
    # Forcing passes both of these, so the refusal names both.
    losses: list[str] = []
    facts: dict[str, Any] = {}
    for number, (adapter, alias) in peft.needing(db, name, model_id).items():
        if number in numbers:
            readable = namespaces.scope(db, actor)
            visible = readable is None or adapter.namespace in readable.values()
            user = f"the adapter {adapter}@{alias}" if visible else "an adapter with an alias"
            losses.append(
                f"{name}@{number} is the base of {user}, which cannot be loaded without it"
            )
            facts["needed_by"] = f"{adapter}@{alias}" if visible else None
            break
    targets = aliases.rollback_targets(db, model_id)
    if needing := [alias for alias in present if targets.get(alias) in numbers]:
        losses.append(
            f"a rollback of {', '.join(needing)} would return to {name}@{targets[needing[0]]}"
        )
        facts["rollback_target_of"] = needing
    if losses:
        raise Conflict("; ".join([*losses, "force the deletion if you mean it"]), **facts)


def restore_version(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Version:
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        status = trash.find(tx, model_id, ref)
        if status and status.state == TRASHED:
            change(tx, actor.name, model_id, [status], LIVE)
        return versions.get(tx, name, ref)


def restore_model(
    ctx: Context, actor: Actor, name: ModelName, expected: Precondition = UNCONDITIONAL
) -> Model:
    """Bring back the versions that were deleted last, and together."""
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        trashed = trash.of_model(tx, model_id, TRASHED)
        if not trashed:
            raise NotFound(f"nothing of {name} is in the trash", missing="version")
        last = max(each.trashed_at or now() for each in trashed)
        expected.check(f"the last deletion in {name}", last)
        change(
            tx, actor.name, model_id, [each for each in trashed if each.trashed_at == last], LIVE
        )
        return models.get(tx, name)


def purge(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, expected: Precondition = UNCONDITIONAL
) -> None:
    """Destroy a version in the trash without waiting for its time."""
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        status = trash.find(tx, model_id, ref)
        if status is None or status.state not in (TRASHED, PURGED):
            raise Conflict(f"{versions.locate(tx, name, ref)} is not in the trash; delete it first")
        expected.check(f"the deletion of {status}", status.trashed_at)
        change(tx, actor.name, model_id, [status] if status.state == TRASHED else [], PURGED)


def list_trash(
    ctx: Context, actor: Actor, wanted: TrashFilter | None, window: Window
) -> Page[Trashed]:
    with ctx.db.read() as db:
        return trash.page(
            db,
            namespaces.scope(db, actor),
            wanted or TrashFilter(),
            ctx.settings.trash_time,
            window,
        )


def _begin(tx: Connection, actor: Actor, name: ModelName) -> int:
    permissions.require(tx, actor, Role.MAINTAINER, name.namespace)
    consistency.require_sound(tx)
    return models.lock(tx, name)


def change(tx: Connection, actor: str, model_id: int, chosen: Sequence[Status], state: str) -> None:
    """The caller holds the model's lock."""
    at, by = (now(), actor) if state == TRASHED else (None, None)
    trash.set_states(
        tx,
        [s._replace(state=state, trashed_at=at, trashed_by=by, mark=s.mark + 1) for s in chosen],
    )
    for status in chosen:
        events.record(tx, _EVENTS[state], actor, status.model, status.number)
    models.touch(tx, model_id)
