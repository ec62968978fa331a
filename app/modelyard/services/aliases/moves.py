"""Moves aliases. Every path that moves one goes through `move`, and so through the gates."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from types import EllipsisType

from modelyard.catalog import aliases, events, gates, models, trash, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Reservation
from modelyard.catalog.trash import Status
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor, Role
from modelyard.domain.aliases import Move, Promotion
from modelyard.domain.clock import now
from modelyard.domain.diff import Snapshot
from modelyard.domain.gates import Check, evaluate
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition, revision
from modelyard.domain.states import LIVE
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, Forbidden, GateFailed, InvalidRequest, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.aliases import approvals


@dataclass(frozen=True, slots=True)
class Request:
    alias: str
    expected: int | EllipsisType | None = ...
    """Where the alias must be now: None for not set, and ... for anywhere."""
    reason: str = ""
    override: bool = False
    dry_run: bool = False
    precondition: Precondition = UNCONDITIONAL


def promote(ctx: Context, actor: Actor, name: ModelName, ref: Ref, request: Request) -> Promotion:
    with ctx.db.write(urgent=True) as tx:
        authorize(tx, actor, name, request)
        model_id = models.lock(tx, name)
        return move(tx, actor.name, name, model_id, versions.locate(tx, name, ref), request)


def roll_back(ctx: Context, actor: Actor, name: ModelName, request: Request) -> Promotion:
    """Undo the last move. Another rollback goes further back; it does not undo this one."""
    with ctx.db.write(urgent=True) as tx:
        authorize(tx, actor, name, request)
        model_id = models.lock(tx, name)
        last = aliases.last_step(tx, model_id, request.alias)
        _expect(name, request, last)
        target = aliases.rollback_target(tx, model_id, last) if last else None
        if target is None:
            raise Conflict(f"{name}@{request.alias} has no earlier version to return to")
        if target.state != LIVE:
            raise Conflict(
                f"a rollback returns to {target}, which is in the trash; restore it first",
                trashed=target.number,
            )
        return move(tx, actor.name, name, model_id, target, request, rollback=True)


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
        present = aliases.move_at(tx, model_id, request.alias, None)
        request.precondition.check(f"{name}@{request.alias}", present)
        unset(tx, actor.name, name, model_id, request.alias, request.reason)


def unset(
    tx: Connection, actor: str, name: ModelName, model_id: int, alias: str, reason: str
) -> None:
    if last := aliases.last_step(tx, model_id, alias):
        time = events.record(
            tx, "alias.removed", actor, name, last.version, alias=alias, reason=reason
        )
        aliases.apply(tx, name, model_id, Move(alias, last.version, None, actor, reason, time))
        models.touch(tx, model_id)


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
    version: Located | Reservation | Status,
    request: Request,
    *,
    rollback: bool = False,
) -> Promotion:
    """The caller holds the model's lock. Nothing is written before the last check."""
    alias, number = request.alias, version.number
    require_no_label(tx, name, model_id, alias)
    last = aliases.move_at(tx, model_id, alias, None)
    previous = _expect(name, request, last)
    approvers, checks = [], []
    if previous != number:
        approvers = approvals.counting(tx, name, version.id, number)
        if gates.guarding(tx, name, alias):
            checks = _evaluate(
                tx, name, model_id, alias, versions.load_one(tx, version.id), approvers
            )
    plan = last, number, checks
    request.precondition.check(
        f"{name}@{alias}, or what its gate finds,", last if previous else None, plan
    )
    if not request.override:
        _require_passed(name, alias, checks, candidate=number, revision=revision(plan))
    moved = previous != number and not request.dry_run
    if moved:
        failed = [check for check in checks if not check.passed]
        made = Move(
            alias, previous, number, actor, request.reason, now(), rollback, failed, approvers
        )
        details = {k: v for k, v in asdict(made).items() if k not in ("version", "actor", "time")}
        time = events.record(tx, "alias.moved", actor, name, number, **details)
        aliases.apply(tx, name, model_id, replace(made, time=time))
        models.touch(tx, model_id)
    return Promotion(alias, previous, number, moved, checks, revision(plan))


def require_no_label(db: Connection, name: ModelName, model_id: int, alias: str) -> None:
    if versions.label_number(db, model_id, alias):
        raise Conflict(f"{alias!r} is a label of {name}, so it cannot be an alias")


def check_gates(
    db: Connection, name: ModelName, model_id: int | None, alias: str, version: Version
) -> None:
    """For a version that is being pushed, and so has no approvals."""
    _require_passed(name, alias, _evaluate(db, name, model_id, alias, version, []), candidate=None)


def _evaluate(
    db: Connection,
    name: ModelName,
    model_id: int | None,
    alias: str,
    version: Version,
    approvers: list[str],
) -> list[Check]:
    guards = gates.guarding(db, name, alias)
    holder = _holder(db, model_id, alias) if guards and model_id else None
    return [
        check
        for rules in guards
        for check in evaluate(rules, _snapshot(version), holder, approvers)
    ]


def _require_passed(name: ModelName, alias: str, checks: list[Check], **facts: object) -> None:
    if failed := [f"{check.rule}: {check.detail}" for check in checks if not check.passed]:
        raise GateFailed(
            f"the gate on {name}@{alias} refuses this version ({'; '.join(failed)})",
            checks=list(map(asdict, checks)),
            **facts,
        )


def _holder(db: Connection, model_id: int, alias: str) -> Snapshot | None:
    """The version that has the alias, or had it last: removing an alias is no way round a gate."""
    last = aliases.last_step(db, model_id, alias)
    number = last and (last.version or last.previous)
    status = trash.find(db, model_id, number) if number else None
    return _snapshot(versions.load_one(db, status.id)) if status and status.state == LIVE else None


def _snapshot(version: Version) -> Snapshot:
    name = f"{version.model}@{version.number}" if version.number else "this push"
    return Snapshot(name, version, [], [], version.metrics, version.tags)


def _expect(name: ModelName, request: Request, last: aliases.Step | Move | None) -> int | None:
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
    with ctx.db.read(urgent=True) as db:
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
