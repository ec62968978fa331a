"""The jobs that every worker runs in the background."""

import threading
from collections.abc import Callable
from datetime import timedelta

from modelyard.catalog import store_link
from modelyard.runtime import tuning
from modelyard.runtime.context import Context, log, logging_failure
from modelyard.services.events.deliveries import Dispatcher
from modelyard.services.push import reservations
from modelyard.services.upkeep import gc
from modelyard.services.versions import trash


def start_upkeep(ctx: Context) -> list[threading.Thread]:
    """The background work of a worker, until `ctx.stopping`. Any number of them may run it."""

    def repeat(seconds: float, what: str, work: Callable[[], object]) -> threading.Thread:
        def loop() -> None:
            while True:
                with logging_failure(what):
                    work()
                if ctx.stopping.wait(seconds):
                    return

        thread = threading.Thread(target=loop, name=what, daemon=True)
        thread.start()
        return thread

    tuning.share_heap()
    threads = [
        repeat(0.5, "dispatching webhooks", Dispatcher(ctx).dispatch),
        repeat(2, "returning memory", tuning.trim),
        repeat(30, "settling dead pushes", lambda: reservations.settle_abandoned(ctx)),
        repeat(30, "writing trash marks", lambda: trash.write_marks(ctx)),
    ]
    if minutes := ctx.settings.gc_minutes:
        threads.append(repeat(min(60, 60 * minutes), "collecting garbage", lambda: _collect(ctx)))
    return threads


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
