"""A push. The order: chunks durable, number reserved, manifest written, version visible."""

import secrets
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from modelyard.catalog import (
    aliases,
    chunks,
    gates,
    models,
    namespaces,
    reservations,
    trash,
    versions,
)
from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Reservation
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor, Namespace, Role
from modelyard.domain.clock import now
from modelyard.domain.description import OPAQUE
from modelyard.domain.names import ModelName, parse_version
from modelyard.domain.options import PushOptions
from modelyard.domain.states import LIVE, PENDING
from modelyard.domain.versions import Verdict, Version
from modelyard.errors import Conflict, ModelyardError, QuotaExceeded, Unavailable
from modelyard.formats import File, Inspection, cutting, inspect
from modelyard.formats.cutting import Plan
from modelyard.formats.inspection import check_choice
from modelyard.formats.verdict import conclude
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.access.namespaces import ensure_namespace
from modelyard.services.aliases import moves
from modelyard.services.push import chunking, drafts
from modelyard.services.push.drafts import Draft
from modelyard.services.push.reservations import complete
from modelyard.services.push.spool import Spool
from modelyard.services.upkeep import consistency
from modelyard.services.versions import queries
from modelyard.store import records


class Published(NamedTuple):
    version: Version
    created: bool  # False for a retry.


@dataclass(frozen=True)
class Push:
    """What is known of a push before its files arrive."""

    actor: Actor
    model: ModelName
    options: PushOptions
    key: str | None = None


def require_writer(ctx: Context, actor: Actor, model: ModelName) -> None:
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.WRITER, model.namespace)


def admit(ctx: Context, push: Push) -> None:
    """Refuse what can be refused before the body is read."""
    check_choice(push.options.format, push.options.primary, push.options.input_shapes)
    with ctx.db.read() as db:
        _authorize(db, push)
        consistency.require_sound(db)
        _parents(db, push)
        _check_names(db, models.find_id(db, push.model), push)
    consistency.verify_store(ctx)


def validate(spool: Spool, options: PushOptions) -> Verdict:
    files, inspection, _ = _examine(spool, options)
    return conclude(files, inspection, spool.sha256s())


def publish(ctx: Context, push: Push, spool: Spool, verified: Container[str] = ()) -> Published:
    """`verified` names chunks that were read back just now."""
    files, inspection, plan = _examine(spool, push.options)

    @cache
    def drafted() -> Draft:
        """Asked for as late as can be, since it waits for the SHA-256 of each file."""
        verdict = conclude(files, inspection, spool.sha256s())
        identity = push.actor.name, secrets.token_hex(20), now()
        return Draft.of(push.model, verdict, inspection.description, push.options, *identity)

    consistency.verify_store(ctx)
    _refuse_early(ctx, push, drafted)
    version_id, reservation, created = _store(ctx, push, drafted, plan, verified)
    if reservation:
        complete(ctx, reservation)
    with ctx.db.read() as db:
        return Published(versions.load_one(db, version_id), created)


def _examine(spool: Spool, options: PushOptions) -> tuple[list[File], Inspection, Plan]:
    files = spool.finish()
    inspection = inspect(files, options.input_shapes, options.format, options.primary)
    plan = cutting.plan(files, inspection)
    if options.format != OPAQUE:
        spool.verify()
    return files, inspection, plan


def _refuse_early(ctx: Context, push: Push, drafted: Callable[[], Draft]) -> None:
    """A push that its key, its label or a gate stops should store nothing."""
    alias = push.options.alias
    with ctx.db.read() as db:
        if not (
            push.key or push.options.label or (alias and gates.guarding(db, push.model, alias))
        ):
            return
    draft = drafted()
    with ctx.db.read() as db:
        _authorize(db, push)
        _find_retried(db, models.find_id(db, push.model), push, draft)


def _store(
    ctx: Context, push: Push, drafted: Callable[[], Draft], plan: Plan, verified: Container[str]
) -> tuple[int, Reservation | None, bool]:
    """Write the chunks and reserve a number. A retry writes too, which repairs damaged chunks."""
    with ctx.db.write() as tx:
        _authorize(tx, push)
        consistency.require_sound(tx)
        namespace_id, namespace = ensure_namespace(
            tx, push.actor, push.model.namespace, Role.WRITER
        )
        upload = chunks.begin_upload(tx, ctx.settings.upload_time)
        leased = lease(tx, upload, namespace_id, namespace, plan.layout.chunks)
    try:
        unsure = [chunk for chunk in leased if chunk.name not in verified]
        written = chunking.write(ctx, namespace.name, unsure, plan)
        draft = drafted()
        with ctx.db.write() as tx:
            consistency.require_sound(tx)
            model_id = models.lock_or_create(tx, namespace_id, push.model)
            # Others see the leases until the commit, and from then on the references.
            if not chunks.release(tx, upload):
                raise Unavailable("the push took so long that its chunks expired; try again")
            chunks.mark_stored(tx, written, plan.layout.chunks)
            if retried := _find_retried(tx, model_id, push, draft):
                version_id, reservation = retried, reservations.find(tx, retried)
            else:
                reservation = _reserve(tx, (namespace_id, model_id), push, draft, plan, leased)
                version_id = reservation.id
            if push.key:
                reservations.remember_key(tx, model_id, push.actor.id, push.key, version_id)
    except Exception:
        with suppress(ModelyardError), ctx.db.write() as tx:
            chunks.release(tx, upload)
        raise
    return version_id, reservation, retried is None


def lease(
    tx: Connection, upload: str, namespace_id: int, namespace: Namespace, sizes: dict[str, int]
) -> list[Chunk]:
    if namespace.quota is None:
        return chunks.lease(tx, upload, namespace_id, sizes)
    namespaces.lock(tx, namespace_id)
    before = namespaces.stored_bytes(tx, {namespace_id: namespace.name})
    leased = chunks.lease(tx, upload, namespace_id, sizes)
    after = namespaces.stored_bytes(tx, {namespace_id: namespace.name})
    if after > max(before, namespace.quota):
        raise QuotaExceeded(
            f"{namespace.name} would store {after:,} bytes, over its quota of {namespace.quota:,}; "
            "purged versions free theirs at the next collection"
        )
    return leased


def _authorize(db: Connection, push: Push) -> None:
    permissions.require(db, push.actor, Role.WRITER, push.model.namespace)
    if push.options.alias:
        moves.authorize(db, push.actor, push.model, moves.Request(push.options.alias))


def _parents(db: Connection, push: Push) -> list[Located]:
    named = [parse_version(text, push.model) for text in push.options.parents]
    if derivation := push.options.derivation:
        named.append((push.model, derivation.parent))
    return [queries.locate(db, push.actor, *each) for each in named]


def _check_names(db: Connection, model_id: int | None, push: Push) -> None:
    label, alias = push.options.label, push.options.alias
    if label and model_id and aliases.is_alias(db, model_id, label):
        raise Conflict(f"{label!r} is an alias of {push.model}, so it cannot be a label")
    if label and gates.guarding(db, push.model, label):  # It would be a way round the gate.
        raise Conflict(f"{label!r} is an alias with a gate, so it cannot be a label")
    if alias and model_id:
        moves.require_no_label(db, push.model, model_id, alias)


def _find_retried(db: Connection, model_id: int | None, push: Push, draft: Draft) -> int | None:
    """The version that this push repeats. If there is none, it must be fit to be a new one."""
    if model_id:
        if push.key and (earlier := reservations.by_key(db, model_id, push.actor.id, push.key)):
            if earlier.push_digest != draft.digest or earlier.state not in (PENDING, LIVE):
                how = (
                    "has other files or options"
                    if earlier.push_digest != draft.digest
                    else "was deleted"
                )
                raise Conflict(
                    f"this Idempotency-Key was used for {push.model}@{earlier.number}, which {how}"
                )
            return earlier.version_id
        # Looked up first: without the model's lock, a twin of this push may land in between.
        labelled = trash.find(db, model_id, push.options.label) if push.options.label else None
        earlier = reservations.newest(db, model_id)
        if earlier and earlier.push_digest == draft.digest and earlier.state in (PENDING, LIVE):
            return earlier.version_id
        if labelled and labelled.state == PENDING:
            raise Unavailable(
                f"another push with the label {labelled.label!r} has not ended; try again"
            )
        if labelled:
            raise Conflict(f"the label {labelled.label!r} is taken by {labelled}")
    _check_names(db, model_id, push)
    if push.options.alias:
        moves.check_gates(db, push.model, model_id, push.options.alias, draft.version, [])
    return None


def _reserve(
    tx: Connection,
    owners: tuple[int, int],
    push: Push,
    draft: Draft,
    plan: Plan,
    leased: list[Chunk],
) -> Reservation:
    draft = draft.numbered(models.take_number(tx, owners[1]), now())
    parents, extents = _parents(tx, push), chunking.named(plan.layout, leased)
    manifest = records.manifest(draft.version, push.options, list(map(str, parents)), extents)
    version_id = drafts.enter(tx, draft, PENDING, owners, extents, leased, [p.id for p in parents])
    version = draft.version
    reservation = Reservation(
        version_id, push.model, version.number, version.created_by, manifest, push.options.alias
    )
    reservations.reserve(tx, reservation)
    return reservation
