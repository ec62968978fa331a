"""Ends reservations. Whatever is first written under a manifest's key decides how."""

from datetime import timedelta

from modelyard.catalog import models, reservations
from modelyard.catalog.database import Connection
from modelyard.catalog.reservations import Reservation
from modelyard.catalog.tables import now
from modelyard.errors import Unavailable
from modelyard.services import binding, stored_format
from modelyard.services.context import Context

PATIENCE = timedelta(minutes=2)


def complete(ctx: Context, reservation: Reservation) -> None:
    """Write the manifest and make the version visible. Safe to repeat, also side by side."""
    if not _settle(ctx, reservation, reservation.manifest):
        raise Unavailable("the push stalled for so long that it was given up; try again")


def settle_abandoned(ctx: Context, patience: timedelta = PATIENCE) -> None:
    """Complete each push that died after writing its manifest, and drop the others."""
    with ctx.db.read() as db:
        abandoned = reservations.made_before(db, now() - patience)
    for reservation in abandoned:
        binding.verify_store(ctx)
        _settle(ctx, reservation, stored_format.VOID)


def _settle(ctx: Context, reservation: Reservation, proposal: bytes) -> bool:
    _, model, number, manifest, _ = reservation
    key = stored_format.manifest_key(model, number)
    outcome = proposal if ctx.store.create(key, proposal) else ctx.store.get(key)
    if outcome is None:
        raise Unavailable("the store refused a manifest, and then did not have it; try again")
    with ctx.db.write() as tx:
        model_id = models.lock(tx, model)
        if outcome != manifest:
            reservations.drop(tx, reservation)
        else:
            _show(tx, model_id, reservation)
    if outcome not in (manifest, stored_format.VOID):
        fault = f"the store already has {model}@{number}, so the catalog is older than the store"
        raise binding.report_fault(ctx, fault)
    return outcome == manifest


def _show(tx: Connection, model_id: int, reservation: Reservation) -> None:
    version_id, _, number, _, alias = reservation
    if not reservations.complete(tx, model_id, version_id):
        return
    # Pushes can finish out of order; the later version keeps the alias.
    if alias and (models.alias_number(tx, model_id, alias) or 0) < number:
        models.set_alias(tx, model_id, alias, version_id)
