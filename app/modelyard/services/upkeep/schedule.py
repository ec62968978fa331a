"""The jobs that every worker runs in the background. Any number of workers may run them."""

import threading
from datetime import timedelta
from functools import partial

from modelyard.catalog import store_link, usage
from modelyard.runtime import tuning
from modelyard.runtime.context import Context, log
from modelyard.runtime.jobs import repeat
from modelyard.services.events.deliveries import Dispatcher
from modelyard.services.packing import packer
from modelyard.services.push import reservations
from modelyard.services.upkeep import gc, outbox, rebuild, scrub


def start_upkeep(ctx: Context) -> list[threading.Thread]:
    """The threads end after `ctx.stopping`."""
    tuning.share_heap()
    every = partial(repeat, ctx.stopping)
    threads = [
        every(0.5, "dispatching webhooks", Dispatcher(ctx).dispatch),
        every(0.5, "recording changes in the store", lambda: outbox.flush(ctx), at_end=True),
        every(2, "packing", lambda: packer.pack_in_background(ctx)),
        every(2, "returning memory", tuning.trim),
        every(5, "catching up with the journal", lambda: rebuild.catch_up(ctx)),
        every(10, "adding up usage", lambda: _fold_usage(ctx)),
        every(30, "ending abandoned pushes", lambda: reservations.settle_abandoned(ctx)),
    ]
    if ctx.settings.scrub_rate:
        threads.append(every(scrub.TURN.total_seconds(), "scrubbing", lambda: scrub.scrub(ctx)))
    if minutes := ctx.settings.gc_minutes:
        threads.append(every(min(60, 60 * minutes), "collecting garbage", lambda: _collect(ctx)))
    return threads


def _fold_usage(ctx: Context) -> None:
    with ctx.db.read() as db:
        namespace_ids = usage.unfolded(db)
    for namespace_id in namespace_ids:
        with ctx.db.write() as tx:
            usage.fold(tx, namespace_id)


def _collect(ctx: Context) -> None:
    with ctx.db.write() as tx:
        ours = store_link.claim_collection(tx, timedelta(minutes=ctx.settings.gc_minutes))
    if ours:
        report = gc.collect(ctx)
        log.info(
            "collected %d objects of %d bytes; trashed %d versions and purged %d",
            report.objects,
            report.bytes,
            len(report.expired_versions),
            len(report.purged_versions),
        )
        for problem in report.problems:
            log.error("%s", problem)
