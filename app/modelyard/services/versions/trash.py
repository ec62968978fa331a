"""The trash. The catalog changes first, and a mark beside the manifest follows."""

from collections.abc import Iterable

from modelyard.catalog import aliases, events, models, namespaces, trash, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain.access import Actor, Role
from modelyard.domain.clock import now
from modelyard.domain.events import EventType
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE, PURGED, TRASHED
from modelyard.domain.trash import Trashed
from modelyard.domain.versions import Model, Version
from modelyard.errors import Conflict, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.upkeep import consistency
from modelyard.store import keys, records

_EVENTS: dict[str, EventType] = {
    TRASHED: "version.trashed",
    LIVE: "version.restored",
    PURGED: "version.purged",
}


def delete(ctx: Context, actor: Actor, name: ModelName, ref: Ref | None) -> None:
    """Move a version to the trash, or without a ref all of a model's."""
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        if ref is None:
            chosen = trash.of_model(tx, models.visible_id(tx, name), LIVE)
        else:
            chosen = [
                each
                for each in [trash.find(tx, model_id, versions.locate(tx, name, ref).number)]
                if each
            ]
        numbers = {each.number for each in chosen}
        if held := [
            f"{a} ({n})" for a, n in aliases.of_model(tx, model_id).items() if n in numbers
        ]:
            raise Conflict(
                f"a version with an alias cannot be deleted; move or remove {', '.join(held)}"
            )
        change(tx, actor.name, model_id, chosen, TRASHED)
    write_marks(ctx, model_id)


def restore_version(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Version:
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        status = trash.find(tx, model_id, ref)
        if status and status.state == TRASHED:
            change(tx, actor.name, model_id, [status], LIVE)
        version = versions.load_one(tx, versions.locate(tx, name, ref).id)
    write_marks(ctx, model_id)
    return version


def restore_model(ctx: Context, actor: Actor, name: ModelName) -> Model:
    """Bring back the versions that were deleted last, and together."""
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        trashed = trash.of_model(tx, model_id, TRASHED)
        if not trashed:
            raise NotFound(f"nothing of {name} is in the trash", missing="version")
        last = max(each.trashed_at or now() for each in trashed)
        change(
            tx, actor.name, model_id, [each for each in trashed if each.trashed_at == last], LIVE
        )
        model = models.get(tx, name)
    write_marks(ctx, model_id)
    return model


def purge(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> None:
    """Destroy a version in the trash without waiting for its time."""
    with ctx.db.write() as tx:
        model_id = _begin(tx, actor, name)
        status = trash.find(tx, model_id, ref)
        if status is None or status.state not in (TRASHED, PURGED):
            raise Conflict(f"{versions.locate(tx, name, ref)} is not in the trash; delete it first")
        change(tx, actor.name, model_id, [status] if status.state == TRASHED else [], PURGED)
    write_marks(ctx, model_id)


def list_trash(ctx: Context, actor: Actor, name: ModelName | None, window: Window) -> Page[Trashed]:
    with ctx.db.read() as db:
        return trash.page(db, namespaces.scope(db, actor), name, ctx.settings.trash_time, window)


def _begin(tx: Connection, actor: Actor, name: ModelName) -> int:
    permissions.require(tx, actor, Role.MAINTAINER, name.namespace)
    consistency.require_sound(tx)
    return models.lock(tx, name)


def change(tx: Connection, actor: str, model_id: int, chosen: Iterable[Status], state: str) -> None:
    """The caller holds the model's lock, and calls `write_marks` after the commit."""
    time = now()
    for status in chosen:
        trash.set_state(tx, status, state, time, status.mark + 1)
        events.record(tx, _EVENTS[state], actor, status.model, status.number)
    models.touch(tx, model_id)


def write_marks(ctx: Context, model_id: int | None = None) -> None:
    """Tell the store. A purged version keeps its chunks until its tombstone is durable."""
    with ctx.db.read() as db:
        waiting = trash.unmarked(db, model_id)

    def write(status: Status) -> None:
        record, mark = (
            keys.Record(status.model, status.number, status.mark),
            records.mark(status),
        )
        if not ctx.store.create(record.key, mark) and ctx.store.get(record.key) != mark:
            with ctx.db.write() as tx:
                mismatch = consistency.note_behind(tx, record)
            raise mismatch
        if status.state == PURGED:
            ctx.store.put(record._replace(mark=0).key, [records.VOID])
        with ctx.db.write() as tx:
            if trash.note_marked(tx, status) and status.state == PURGED:
                trash.empty(tx, status.id)

    if waiting:
        consistency.verify_store(ctx)
        with ctx.db.read() as db:
            consistency.require_sound(db)
        list(ctx.writers.ahead(write, waiting, 4))
