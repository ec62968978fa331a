"""A push. The order: chunks durable, number reserved, manifest written, version visible."""

import secrets
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from modelyard.catalog import (
    aliases,
    chunks,
    gates,
    models,
    namespaces,
    reservations,
    sessions,
    trash,
    usage,
    versions,
)
from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Reservation
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor, Namespace, Role
from modelyard.domain.clock import now
from modelyard.domain.description import OPAQUE, Card
from modelyard.domain.names import LATEST, ModelName, parse_version
from modelyard.domain.options import PushOptions
from modelyard.domain.states import PENDING
from modelyard.domain.versions import Verdict, Version
from modelyard.errors import (
    Conflict,
    InvalidRequest,
    ModelyardError,
    NotFound,
    QuotaExceeded,
    StorageFull,
    Unavailable,
)
from modelyard.formats import Inspection, inspect
from modelyard.formats.cutting import Plan
from modelyard.formats.inspection import check_choice
from modelyard.formats.verdict import conclude
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.access import permissions, tokens
from modelyard.services.access.namespaces import ensure_namespace
from modelyard.services.aliases import moves
from modelyard.services.push import assembly, chunking, drafts, retries
from modelyard.services.push.drafts import Draft
from modelyard.services.push.reservations import await_rows, complete, enter_rows, is_staged
from modelyard.services.push.spool import Spool
from modelyard.services.upkeep import consistency
from modelyard.services.versions import queries
from modelyard.store.manifests import Manifest

IMPORTED = " (imported)"
"""Follows the name of an author in another registry. No user can have it in theirs."""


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
    precondition: Callable[[Connection, int], None] | None = None
    """Called with the model's id, under its lock, before a number is taken. It may refuse."""
    session: str | None = None
    """The upload session that brought the files."""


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


def validate(ctx: Context, actor: Actor, spool: Spool, options: PushOptions) -> Verdict:
    with _examined(ctx, actor, spool, options) as (verdict, _, _):
        return verdict


def publish(ctx: Context, push: Push, spool: Spool, verified: Container[str] = ()) -> Published:
    """`verified` names chunks that were read back just now."""
    with _examined(ctx, push.actor, spool, push.options) as (verdict, inspection, plan):
        imported = push.options.imported
        author = f"{imported.author}{IMPORTED}" if imported else push.actor.name
        identity = author, secrets.token_hex(20), now()
        draft = Draft.of(push.model, verdict, inspection, push.options, *identity)
        consistency.verify_store(ctx)
        _refuse_early(ctx, push, draft)
        version_id, reservation, created = _store(ctx, push, draft, plan, verified)
        if reservation and not created:
            await_rows(ctx, reservation, draft)
        elif reservation and is_staged(draft):
            enter_rows(ctx, reservation, draft)
        if reservation:
            complete(ctx, reservation)
    with ctx.db.read() as db:
        return Published(versions.load_one(db, version_id), created)


@contextmanager
def _examined(
    ctx: Context, actor: Actor, spool: Spool, options: PushOptions
) -> Iterator[tuple[Verdict, Inspection, Plan]]:
    """Claims the most that the files can need, and gives back the rest once they are described."""
    files = spool.finish()
    options.check_paths([file.path for file in files])
    most = costs.of_push(0) if options.format == OPAQUE else costs.of_inspecting(files)
    with ctx.memory.work.claim(actor.name, most, patient=True) as claim:
        inspection = inspect(
            files,
            options.input_shapes,
            options.format,
            options.primary,
            described=lambda rows: claim.shrink(costs.of_push(rows)),
        )
        claim.shrink(most)  # Below the least that is granted, since the rest may take long.
        plan = assembly.plan(files, inspection)
        if options.format != OPAQUE:
            spool.verify()
        yield conclude(files, inspection, spool.sha256s()), inspection, plan


def _refuse_early(ctx: Context, push: Push, draft: Draft) -> None:
    """A push that its key, its label or a gate stops should store nothing."""
    with ctx.db.read() as db:
        _authorize(db, push)
        _find_retried(db, models.find_id(db, push.model), push, draft)


def _store(
    ctx: Context, push: Push, draft: Draft, plan: Plan, verified: Container[str]
) -> tuple[int, Reservation | None, bool]:
    """Write the chunks and reserve a number. A retry writes too, which repairs damaged chunks."""
    with ctx.db.write() as tx:
        _authorize(tx, push)
        consistency.require_sound(tx)
        namespace_id, namespace = ensure_namespace(
            tx, push.actor, push.model.namespace, Role.WRITER
        )
        upload = chunks.begin_upload(tx, ctx.settings.upload_time)
        # A browser cuts the files elsewhere. Its chunks give way to these, so they do not count.
        sent = sessions.unused(tx, push.session) if push.session and namespace.quota else {}
        replaced = sum(size for digest, size in sent.items() if digest not in plan.layout.chunks)
        leased = lease(tx, upload, namespace_id, namespace, plan.layout.chunks, replaced)
    try:
        unsure = [chunk for chunk in leased if chunk.name not in verified]
        written = chunking.write(ctx, namespace.name, unsure, plan)
        with ctx.db.write() as tx:
            consistency.require_sound(tx)
            # The push may have taken hours, in which its author's access could end.
            push = replace(push, actor=tokens.refresh(ctx, tx, push.actor))
            _authorize(tx, push)
            model_id = models.lock_or_create(tx, namespace_id, push.model)
            # Others see the leases until the commit, and from then on the references.
            if not chunks.release(tx, upload):
                raise Unavailable("the push took so long that its chunks expired; try again")
            chunks.mark_stored(tx, written, plan.layout.chunks)
            if retried := _find_retried(tx, model_id, push, draft):
                version_id, reservation = retried, reservations.find(tx, retried)
            else:
                if push.precondition:
                    push.precondition(tx, model_id)
                reservation = _reserve(tx, (namespace_id, model_id), push, draft, plan, leased)
                version_id = reservation.id
            if push.key:
                reservations.remember_key(tx, model_id, push.actor.id, push.key, version_id)
    except Exception as error:
        with suppress(ModelyardError):
            chunking.give_up(ctx, upload, free=isinstance(error, StorageFull))
        raise
    return version_id, reservation, retried is None


def lease(
    tx: Connection,
    upload: str,
    namespace_id: int,
    namespace: Namespace,
    sizes: dict[str, int],
    replaced: int = 0,
) -> list[Chunk]:
    if namespace.quota is None:
        return chunks.lease(tx, upload, namespace_id, sizes)
    namespaces.lock(tx, namespace_id)
    before = usage.of(tx, {namespace_id: namespace.name}).quota_bytes
    leased = chunks.lease(tx, upload, namespace_id, sizes)
    after = usage.of(tx, {namespace_id: namespace.name}).quota_bytes - replaced
    if after > max(before - replaced, namespace.quota):
        raise QuotaExceeded(
            f"{namespace.name} would hold {after:,} bytes before packing, over its quota of "
            f"{namespace.quota:,}; purged versions free theirs at the next garbage collection"
        )
    return leased


def _authorize(db: Connection, push: Push) -> None:
    permissions.require(db, push.actor, Role.WRITER, push.model.namespace)
    if push.options.imported:
        permissions.require(db, push.actor, Role.MAINTAINER, push.model.namespace)
    if push.options.alias:
        moves.authorize(db, push.actor, push.model, moves.Request(push.options.alias))


def _parents(db: Connection, push: Push) -> list[Located]:
    named = [parse_version(text, push.model) for text in push.options.parents]
    if derivation := push.options.derivation:
        named.append((push.model, derivation.parent))
    return [queries.locate(db, push.actor, *each) for each in named]


def _base(db: Connection, push: Push, card: Card | None) -> list[Located]:
    """The version that an adapter was trained on, if it is here."""
    if card and card.adapter and card.base_models:
        revision = LATEST if card.base_revision in (None, "main") else card.base_revision
        with suppress(InvalidRequest, NotFound):
            named = parse_version(f"{card.base_models[0]}@{revision}")
            return [queries.locate(db, push.actor, *named)]
    return []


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
        # Looked up first: without the model's lock, a twin of this push may land in between.
        labelled = trash.find(db, model_id, push.options.label) if push.options.label else None
        if earlier := retries.find(db, model_id, draft, push.actor.id, push.key):
            return earlier
        if labelled and labelled.state == PENDING:
            raise Unavailable(
                f"another push with the label {labelled.label!r} has not ended; try again"
            )
        if labelled:
            raise Conflict(f"the label {labelled.label!r} is taken by {labelled}")
    _check_names(db, model_id, push)
    if push.options.alias:
        moves.check_gates(db, push.model, model_id, push.options.alias, draft.version)
    return None


def _reserve(
    tx: Connection,
    owners: tuple[int, int],
    push: Push,
    draft: Draft,
    plan: Plan,
    leased: list[Chunk],
) -> Reservation:
    _, model_id = owners
    imported = push.options.imported
    number = (imported and imported.number) or models.take_number(tx, model_id)
    draft = draft.numbered(number, imported.created_at if imported else now())
    if imported:
        models.note_number_taken(tx, model_id, number)
        models.note_created_at(tx, model_id, imported.created_at)
    parents = list(dict.fromkeys(_parents(tx, push) + _base(tx, push, draft.version.card)))
    extents = chunking.named(plan.layout, leased)
    manifest = Manifest.of(
        draft.version, push.options, draft.chosen, list(map(str, parents)), extents
    ).dump()
    parent_ids, staged = [parent.id for parent in parents], is_staged(draft)
    version_id = drafts.enter(
        tx, draft, PENDING, owners, extents, leased, parent_ids, staged=staged
    )
    reservation = Reservation(
        version_id, push.model, number, draft.version.created_by, manifest, push.options.alias
    )
    reservations.reserve(tx, reservation)
    return reservation
