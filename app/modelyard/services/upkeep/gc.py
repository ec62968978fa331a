"""Garbage collection. It runs beside pushes and pulls, on any number of replicas at once."""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import compress, groupby

from modelyard.catalog import garbage, models, trash, trust, users, webhooks
from modelyard.catalog.trash import Status
from modelyard.domain.clock import now
from modelyard.domain.events import SYSTEM
from modelyard.domain.states import PURGED, TRASHED
from modelyard.domain.upkeep import Collected
from modelyard.errors import DamagedData
from modelyard.runtime.context import Context
from modelyard.services.packing import packer
from modelyard.services.push import reservations
from modelyard.services.upkeep import consistency, journal, outbox, sweep
from modelyard.services.versions import retention
from modelyard.services.versions.trash import change
from modelyard.store import manifests

KEEP_RECORDS = timedelta(days=30)  # Of deliveries, and of tokens that have expired.


def collect(ctx: Context, *, dry_run: bool = False, pack: bool = False) -> Collected:
    """`pack` also finishes the packing that servers do in the background."""
    consistency.verify_current(ctx)
    report = Collected()
    _apply_retention(ctx, report, dry_run)
    cutoff = now() - ctx.settings.trash_time
    if dry_run:
        with ctx.db.read() as db:
            report.purged_versions = list(map(str, trash.trashed_before(db, cutoff)))
            report.dead_uploads, report.objects, report.bytes = garbage.preview(db, cutoff)
    else:
        outbox.flush(ctx)
        _purge(ctx, cutoff, report)
        reservations.settle_abandoned(ctx, min(reservations.PATIENCE, ctx.settings.upload_time))
        outbox.flush(ctx)
        packer.free_bases(ctx)
        with ctx.db.write() as tx:
            report.dead_uploads = garbage.expire_uploads(tx)
            trust.forget_expired(tx)
            users.remove_tokens_expired_before(tx, now() - KEEP_RECORDS)
            webhooks.forget_deliveries_before(tx, now() - KEEP_RECORDS)
    sweep.sweep(ctx, report, dry_run=dry_run)
    if pack and not dry_run:
        packer.finish(ctx)
    return report


def _apply_retention(ctx: Context, report: Collected, dry_run: bool) -> None:
    """Only if the journal agrees with the catalog, whose rules and aliases decide what goes."""
    expiring = retention.apply_rules(ctx, dry_run=True)
    found = journal.compare(ctx) if expiring else None
    if problems := found and [*found.history.damaged.values(), *found.problems]:
        report.problems += [f"retention was not applied: {problem}" for problem in problems]
    elif expiring:
        report.expired_versions = expiring if dry_run else retention.apply_rules(ctx, dry_run=False)


def _purge(ctx: Context, cutoff: datetime, report: Collected) -> None:
    """Only what the store, too, has had in the trash since before the cutoff."""

    def is_confirmed(status: Status) -> bool:
        with suppress(DamagedData):
            mark = manifests.read_mark(ctx.store, status.model, status.number, status.mark)
            return mark.id == status.public_id and (mark.trashed_at or now()) <= cutoff
        return False

    with ctx.db.read() as db:
        due = trash.trashed_before(db, cutoff)
    confirmed = list(compress(due, ctx.readers.ahead(is_confirmed, due, 4)))
    for name, own in groupby(confirmed, lambda status: status.model):
        with ctx.db.write() as tx:
            model_id = models.lock(tx, name)  # Asked again under the lock that a restore takes.
            chosen = sorted(set(own).intersection(trash.of_model(tx, model_id, TRASHED)))
            change(tx, SYSTEM, model_id, chosen, PURGED)
        report.purged_versions += map(str, chosen)
