"""Moves aliases. Every path that moves one goes through `move`, and so through the gates."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from types import EllipsisType

from modelyard.catalog import aliases, events, gates, models, trash, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Reservation
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor, Role
from modelyard.domain.clock import now
from modelyard.domain.diff import Snapshot
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.promotion import Check, Move, Promotion, evaluate
from modelyard.domain.states import LIVE
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, Forbidden, GateFailed, InvalidRequest, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions


@dataclass(frozen=True, slots=True)
class Request:
    alias: str
    expected: int | EllipsisType | None = ...
    """Where the alias must be now: None for not set, and ... for anywhere."""
    reason: str = ""
    override: bool = False
    dry_run: bool = False


def promote(ctx: Context, actor: Actor, name: ModelName, ref: Ref, request: Request) -> Promotion:
    with ctx.db.write() as tx:
        authorize(tx, actor, name, request)
        model_id = models.lock(tx, name)
        return move(tx, actor.name, name, model_id, versions.locate(tx, name, ref), request)


def roll_back(ctx: Context, actor: Actor, name: ModelName, request: Request) -> Promotion:
    """Undo the last move. Another rollback goes further back; it does not undo this one."""
    with ctx.db.write() as tx:
        authorize(tx, actor, name, request)
        model_id = models.lock(tx, name)
        last = aliases.last_step(tx, model_id, request.alias)
        _expect(name, request, last)
        earlier = aliases.step_back(tx, model_id, last) if last else None
        if earlier is None or earlier.version is None:
            raise Conflict(f"{name}@{request.alias} has no earlier version to return to")
        target = versions.locate(tx, name, earlier.version)
        return move(tx, actor.name, name, model_id, target, request, earlier)


def remove(ctx: Context, actor: Actor, name: ModelName, request: Request) -> None:
    with ctx.db.write() as tx:
        permissions.require(tx, actor, Role.WRITER, name.namespace)
        if gates.guarding(tx, name, request.alias):
            permissions.require(tx, actor, Role.MAINTAINER, name.namespace)
        model_id = models.lock(tx, name)
        last = aliases.last_step(tx, model_id, request.alias)
        if last is None or last.version is None:
            raise NotFound(f"{name} has no alias {request.alias!r}", missing="alias")
        _expect(name, request, last)
        unset(tx, actor.name, name, model_id, request.alias, request.reason)


def unset(
    tx: Connection, actor: str, name: ModelName, model_id: int, alias: str, reason: str
) -> None:
    if last := aliases.last_step(tx, model_id, alias):
        aliases.apply(
            tx, model_id, Move(alias, last.version, None, actor, reason, now()), None, last.id
        )
        models.touch(tx, model_id)
        events.record(tx, "alias.removed", actor, name, last.version, alias=alias, reason=reason)


def authorize(db: Connection, actor: Actor, name: ModelName, request: Request) -> None:
    permissions.require(db, actor, Role.WRITER, name.namespace)
    if not actor.has(Role.MAINTAINER, name.namespace):
        if request.override:
            raise Forbidden("only a maintainer can override a gate")
        if any(rules.protected for rules in gates.guarding(db, name, request.alias)):
            raise Forbidden(f"{name}@{request.alias} is protected: only a maintainer can move it")
    if request.override and not request.reason:
        raise InvalidRequest("an override needs a reason")


def move(
    tx: Connection,
    actor: str,
    name: ModelName,
    model_id: int,
    version: Located | Reservation,
    request: Request,
    returning_to: aliases.Step | None = None,
) -> Promotion:
    """The caller holds the model's lock. Nothing is written before the last check."""
    alias = request.alias
    require_no_label(tx, name, model_id, alias)
    last = aliases.last_step(tx, model_id, alias)
    previous = _expect(name, request, last)
    if previous == version.number and not returning_to:
        return Promotion(alias, previous, version.number, False, [])
    checks = []
    if gates.guarding(tx, name, alias):
        whole = versions.load_one(tx, version.id)
        approvers = [each.user for each in gates.approvals_of(tx, version.id)]
        checks = check_gates(tx, name, model_id, alias, whole, approvers, waived=request.override)
    result = Promotion(alias, previous, version.number, False, checks)
    if request.dry_run:
        return result

    failed = [check for check in checks if not check.passed]
    made = Move(
        alias, previous, version.number, actor, request.reason, now(), bool(returning_to), failed
    )
    undo_to = last and (last.id if last.version else last.undo_to)
    aliases.apply(tx, model_id, made, version.id, returning_to.undo_to if returning_to else undo_to)
    models.touch(tx, model_id)
    details = {k: v for k, v in asdict(made).items() if k not in ("version", "actor", "time")}
    events.record(tx, "alias.moved", actor, name, version.number, **details)
    return replace(result, moved=True)


def require_no_label(db: Connection, name: ModelName, model_id: int, alias: str) -> None:
    if versions.label_number(db, model_id, alias):
        raise Conflict(f"{alias!r} is a label of {name}, so it cannot be an alias")


def check_gates(
    db: Connection,
    name: ModelName,
    model_id: int | None,
    alias: str,
    version: Version,
    approvers: list[str],
    *,
    waived: bool = False,
) -> list[Check]:
    guards = gates.guarding(db, name, alias)
    holder = _holder(db, model_id, alias) if guards and model_id else None
    checks = [
        check
        for rules in guards
        for check in evaluate(rules, _snapshot(version), holder, approvers)
    ]
    failed = [f"{check.rule}: {check.detail}" for check in checks if not check.passed]
    if failed and not waived:
        raise GateFailed(
            f"the gate on {name}@{alias} refuses this version ({'; '.join(failed)})",
            checks=list(map(asdict, checks)),
            candidate=version.number or None,
        )
    return checks


def _holder(db: Connection, model_id: int, alias: str) -> Snapshot | None:
    """The version that has the alias, or had it last: removing an alias is no way round a gate."""
    last = aliases.last_step(db, model_id, alias)
    status = trash.find(db, model_id, last.version or last.previous or 0) if last else None
    return _snapshot(versions.load_one(db, status.id)) if status and status.state == LIVE else None


def _snapshot(version: Version) -> Snapshot:
    name = f"{version.model}@{version.number}" if version.number else "this push"
    return Snapshot(name, version, [], [], version.metrics, version.tags)


def _expect(name: ModelName, request: Request, last: aliases.Step | None) -> int | None:
    current = last.version if last else None
    if request.expected not in (..., current):
        found, wanted = (f"at {n}" if n else "not set" for n in (current, request.expected))
        raise Conflict(
            f"{name}@{request.alias} is {found}; you expected it {wanted}", current=current
        )
    return current


def history(
    ctx: Context, actor: Actor, name: ModelName, alias: str | None, window: Window
) -> Page[Move]:
    with ctx.db.read() as db:
        return aliases.history(db, _model_id(db, actor, name), alias, window)


def look_up(ctx: Context, actor: Actor, name: ModelName, alias: str, time: datetime | None) -> Move:
    """The move that put the alias where it is, or where it was at a time."""
    with ctx.db.read() as db:
        found = aliases.move_at(db, _model_id(db, actor, name), alias, time)
    if found is None or found.version is None:
        when = f"was not set at {time.isoformat()}" if time else "is not set"
        raise NotFound(f"{name}@{alias} {when}", missing="alias")
    return found


def _model_id(db: Connection, actor: Actor, name: ModelName) -> int:
    permissions.require(db, actor, Role.READER, name.namespace)
    if (model_id := models.find_id(db, name)) is None:
        raise models.missing(name)
    return model_id
