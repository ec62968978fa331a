"""Ends reservations. Whatever is first written under a manifest's key decides how."""

import time
from contextlib import suppress
from datetime import timedelta

from modelyard.catalog import (
    aliases,
    events,
    inventory,
    models,
    reservations,
    staging,
    trash,
    versions,
)
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Reservation
from modelyard.domain import clock, states
from modelyard.errors import GateFailed, ModelyardError, Unavailable
from modelyard.runtime.context import Context
from modelyard.services.aliases import moves
from modelyard.services.push.drafts import Draft
from modelyard.services.upkeep import consistency
from modelyard.store import manifests

PATIENCE = timedelta(minutes=2)

_GIVEN_UP = "the push stalled for so long that it was given up; try again"


def is_staged(draft: Draft) -> bool:
    """Whether its layers and tensors are too many for the transaction that reserves its number."""
    return draft.rows > staging.BATCH


def enter_rows(ctx: Context, reservation: Reservation, draft: Draft) -> None:
    """Other writers get their turns in between. No one sees a pending version."""
    with ctx.db.read() as db:
        version = versions.load_one(db, reservation.id)
    try:
        for batch in staging.batches(reservation.id, version, draft.description):
            with ctx.db.write() as tx:
                if not staging.add(tx, reservation.id, batch):
                    raise Unavailable(_GIVEN_UP)
    except ModelyardError:
        with suppress(ModelyardError):  # Or a retry would wait until it counts as abandoned.
            _settle(ctx, reservation, manifests.VOID)
        raise


def await_rows(ctx: Context, reservation: Reservation, draft: Draft) -> None:
    """A retry may complete the push that it repeats, but only once that has all of its rows."""
    deadline = time.monotonic() + 2 * ctx.settings.backend_timeout
    while time.monotonic() < deadline:
        with ctx.db.read() as db:
            entered = inventory.count(db, reservation.id) == draft.rows
            if entered or not reservations.find(db, reservation.id):
                return
        time.sleep(0.2)
    raise Unavailable("another push of the same files has not ended; try again")


def complete(ctx: Context, reservation: Reservation) -> None:
    """Write the manifest and make the version visible. Safe to repeat, also side by side."""
    if not _settle(ctx, reservation, reservation.manifest):
        raise Unavailable(_GIVEN_UP)


def settle_abandoned(ctx: Context, patience: timedelta = PATIENCE) -> None:
    """Complete each push that died after writing its manifest, and drop the others."""
    with ctx.db.read() as db:
        abandoned = reservations.made_before(db, clock.now() - patience)
    for reservation in abandoned:
        consistency.verify_store(ctx)
        with suppress(GateFailed):
            _settle(ctx, reservation, manifests.VOID)


def _settle(ctx: Context, reservation: Reservation, proposal: bytes) -> bool:
    at = reservation.model, reservation.number
    written, void = proposal != manifests.VOID, proposal == manifests.VOID
    if not manifests.create(ctx.store, *at, proposal):
        found = manifests.read(ctx.store, *at)
        written, void = found == manifests.parse(*at, reservation.manifest), found is None
    error: ModelyardError | None = None
    with ctx.db.write() as tx:
        model_id = models.lock(tx, reservation.model)
        if reservations.end(tx, reservation.id, states.LIVE if written else states.VOID):
            if written:
                error = _announce(tx, model_id, reservation)
            else:
                reservations.void(tx, reservation.id)
                trash.empty(tx, reservation.id)
                error = None if void else consistency.note_behind(tx, "{}@{}".format(*at))
    if error:
        raise error
    return written


def _announce(tx: Connection, model_id: int, reservation: Reservation) -> GateFailed | None:
    _, model, number, author, _, alias = reservation
    models.touch(tx, model_id)
    events.record(tx, "version.created", author, model, number)
    last = aliases.last_step(tx, model_id, alias) if alias else None
    # Pushes can finish out of order; the later version keeps the alias.
    if alias and not (last and last.version and last.version > number):
        try:
            moves.move(
                tx, author, model, model_id, reservation, moves.Request(alias, reason="pushed")
            )
        except GateFailed as failure:  # The alias or its gate changed in the last moment.
            detail = f"{model}@{number} was stored, but {failure}"
            return GateFailed(detail, **failure.facts, version=number)
    return None
