"""A push. The order: chunks durable, number reserved, manifest written, version visible."""

import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_json

from modelyard.catalog import chunks, contents, models, reservations, versions
from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Reservation
from modelyard.catalog.tables import now
from modelyard.domain.access import Actor
from modelyard.domain.description import Description
from modelyard.domain.names import ModelName
from modelyard.domain.options import PushOptions
from modelyard.domain.versions import Verdict, Version
from modelyard.errors import Conflict, ModelyardError, Unavailable
from modelyard.services import binding, chunking, settling, stored_format, validation
from modelyard.services.context import Context
from modelyard.services.spool import Spool


class Published(NamedTuple):
    version: Version
    created: bool  # False for a retry.


@dataclass(frozen=True)
class _Push:
    actor: Actor
    model: ModelName
    options: PushOptions
    key: str | None
    verdict: Verdict
    description: Description
    plan: chunking.Plan

    @cached_property
    def digest(self) -> str:
        files = [(file.path, file.sha256) for file in self.verdict.files]
        return hashlib.sha256(to_json([files, self.options])).hexdigest()


def admit(ctx: Context, actor: Actor, model: ModelName) -> None:
    """Refuse what can be refused before the body is read."""
    actor.require_admin()
    binding.verify_store(ctx)


def publish(
    ctx: Context,
    actor: Actor,
    model: ModelName,
    spool: Spool,
    options: PushOptions,
    idempotency_key: str | None = None,
) -> Published:
    admit(ctx, actor, model)
    received = spool.finish()
    verdict, inspection = validation.examine(received, options)
    plan = chunking.plan(ctx, received.files, inspection)
    push = _Push(actor, model, options, idempotency_key, verdict, inspection.description, plan)

    version_id, reservation, created = _store(ctx, push)
    if reservation:
        settling.complete(ctx, reservation)
    with ctx.db.read() as db:
        return Published(versions.load(db, [version_id])[0], created)


def _store(ctx: Context, push: _Push) -> tuple[int, Reservation | None, bool]:
    """Write the chunks and reserve a number. A retry writes too, which repairs damaged chunks."""
    with ctx.db.write() as tx:
        binding.require_sound(tx)
        if model_id := models.find_id(tx, push.model):
            _find_retried(tx, model_id, push)  # Refuses a conflict before any byte is stored.
        namespace_id = models.ensure_namespace(tx, push.model.namespace)
        upload = chunks.begin_upload(tx)
        leased = chunks.lease(tx, upload, namespace_id, push.plan.sizes())
    try:
        missing = [chunk for chunk in leased if not chunk.stored]
        chunking.write(ctx, push.model.namespace, missing, push.plan.parts)
        with ctx.db.write() as tx:
            model_id = models.lock_or_create(tx, namespace_id, push.model)
            chunks.mark_stored(tx, missing)
            if retried := _find_retried(tx, model_id, push):
                version_id, reservation = retried, reservations.find(tx, retried)
            else:
                reservation = _reserve(tx, model_id, push, leased)
                version_id = reservation.version_id
            if push.key:
                reservations.remember_key(tx, model_id, push.actor.id, push.key, version_id)
            if not chunks.release(tx, upload):
                raise Unavailable("the push took so long that its chunks expired; try again")
    except Exception:
        with suppress(ModelyardError), ctx.db.write() as tx:
            chunks.release(tx, upload)
        raise
    return version_id, reservation, retried is None


def _find_retried(db: Connection, model_id: int, push: _Push) -> int | None:
    """The version that this push repeats. If there is none, its names must be free."""
    if push.key and (earlier := reservations.by_key(db, model_id, push.actor.id, push.key)):
        if earlier.push_digest != push.digest:
            raise Conflict(
                f"this Idempotency-Key was used for {push.model}@{earlier.number}, which has "
                "other files or options"
            )
        return earlier.version_id
    label, alias = push.options.label, push.options.alias
    # Looked up first: without the model's lock, a twin of this push may land in between.
    labelled = label and versions.label_number(db, model_id, label)
    if (earlier := reservations.newest(db, model_id)) and earlier.push_digest == push.digest:
        return earlier.version_id
    if labelled:
        raise Conflict(f"the label {label!r} is taken by {push.model}@{labelled}")
    if label and models.is_alias(db, model_id, label):
        raise Conflict(f"{label!r} is an alias of {push.model}, so it cannot be a label")
    if alias and versions.label_number(db, model_id, alias):
        raise Conflict(f"{alias!r} is a label of {push.model}, so it cannot be an alias")
    return None


def _reserve(tx: Connection, model_id: int, push: _Push, leased: list[Chunk]) -> Reservation:
    extents = push.plan.extents(leased)
    identity: dict[str, Any] = {
        "number": models.take_number(tx, model_id),
        "public_id": secrets.token_hex(20),
        "created_at": now(),
        "created_by": push.actor.name,
    }
    manifest = stored_format.manifest(push.model, push.verdict, push.options, extents, **identity)
    version_id = reservations.insert(
        tx,
        push.verdict,
        push.options,
        manifest,
        model_id=model_id,
        push_digest=push.digest,
        **identity,
    )
    contents.insert(tx, version_id, push.verdict.files, extents, push.description)
    chunks.link(tx, version_id, leased)
    return Reservation(version_id, push.model, identity["number"], manifest, push.options.alias)
