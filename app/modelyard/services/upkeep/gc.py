"""Garbage collection. It runs beside pushes and pulls, on any number of replicas at once.

A chunk's row is retired only with no reference and no lease, and its object is deleted after
that. If the same bytes come again they get a new key, so even a very late delete does no harm.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby, islice

from modelyard.catalog import garbage, models, trash, trust, users, webhooks
from modelyard.domain.clock import now
from modelyard.domain.events import SYSTEM
from modelyard.domain.states import PURGED, TRASHED
from modelyard.domain.upkeep import Collected
from modelyard.runtime.context import Context
from modelyard.services.push import reservations
from modelyard.services.upkeep import consistency
from modelyard.services.versions import retention
from modelyard.services.versions.trash import change, write_marks
from modelyard.store import keys
from modelyard.store.blobs import TEMPORARY, Entry

KEEP_RECORDS = timedelta(days=30)  # Of deliveries, and of tokens that have expired.


def collect(ctx: Context, *, dry_run: bool = False) -> Collected:
    consistency.verify_current(ctx)
    report = Collected(retention.apply_rules(ctx, dry_run))
    cutoff = now() - ctx.settings.trash_time
    if dry_run:
        with ctx.db.read() as db:
            report.purged_versions = list(map(str, trash.trashed_before(db, cutoff)))
            report.dead_uploads, report.objects, report.bytes = garbage.preview(db, cutoff)
    else:
        report.purged_versions = _purge(ctx, cutoff)
        reservations.settle_abandoned(ctx, min(reservations.PATIENCE, ctx.settings.upload_time))
        write_marks(ctx)
        with ctx.db.write() as tx:
            report.dead_uploads = garbage.expire_uploads(tx)
            trust.forget_expired(tx)
            users.remove_tokens_expired_before(tx, now() - KEEP_RECORDS)
            webhooks.forget_deliveries_before(tx, now() - KEEP_RECORDS)
    for batch in (*([] if dry_run else [_retired(ctx)]), _strays(ctx)):
        for entries in batch:
            report.objects += len(entries)
            report.bytes += sum(entry.size for entry in entries)
            if not dry_run:
                list(ctx.writers.ahead(ctx.store.delete, [entry.key for entry in entries], 4))
            if ctx.stopping.is_set():
                return report
    return report


def _purge(ctx: Context, cutoff: datetime) -> list[str]:
    with ctx.db.read() as db:
        names = dict.fromkeys(status.model for status in trash.trashed_before(db, cutoff))
    purged: list[str] = []
    for name in names:
        with ctx.db.write() as tx:
            model_id = models.lock(tx, name)  # Asked again under the lock that a restore takes.
            due = [
                s
                for s in trash.of_model(tx, model_id, TRASHED)
                if s.trashed_at and s.trashed_at <= cutoff
            ]
            change(tx, SYSTEM, model_id, due, PURGED)
        purged += map(str, due)
    return purged


def _retired(ctx: Context) -> Iterator[list[Entry]]:
    after = 0
    while True:
        with ctx.db.write() as tx:
            consistency.require_sound(tx)
            rows = garbage.retire(tx, after)
        if not rows:
            return
        after = rows[-1].id
        yield [Entry(keys.chunk_key(row.namespace, row.name), row.size, now()) for row in rows]


def _strays(ctx: Context) -> Iterator[list[Entry]]:
    """What dead pushes and dead collectors left. A live chunk has its row before its object."""
    cutoff = now() - ctx.settings.upload_time
    yield [entry for entry in ctx.store.list(TEMPORARY) if entry.modified < cutoff]
    old = (
        (parsed, entry)
        for entry in ctx.store.list(keys.CHUNKS)
        if entry.modified < cutoff and (parsed := keys.parse_chunk_key(entry.key))
    )
    for namespace, found in groupby(old, lambda each: each[0][0]):
        while batch := {name: entry for (_, name), entry in islice(found, garbage.BATCH)}:
            with ctx.db.read() as db:
                known = garbage.known(db, namespace, batch)
                consistency.require_sound(db)
            yield [entry for name, entry in batch.items() if name not in known]
