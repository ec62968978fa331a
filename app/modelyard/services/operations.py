"""Starting a server, and keeping it in order while it runs."""

import threading
from collections.abc import Callable
from datetime import timedelta

import sqlalchemy as sa

from modelyard.catalog import binding as binding_row
from modelyard.errors import CatalogMismatch
from modelyard.services import (
    binding,
    collecting,
    deleting,
    memory,
    settling,
    stored_format,
    tokens,
)
from modelyard.services.context import Context, log, logging_failure
from modelyard.services.deliveries import Dispatcher

_COMPARE_SECONDS = 10


def prepare(ctx: Context) -> bool:
    """Make the catalog and store ready. True if the admin's token is in the token file."""
    from modelyard.catalog.migrate import migrate  # Workers need not load Alembic.

    migrate(ctx.db)
    try:
        binding.verify_store(ctx)
    except CatalogMismatch as mismatch:
        log.error("%s", mismatch)  # Pulls may still work, so the server starts.
        ctx.compared.set()
    else:
        _compare(ctx)
    return tokens.ensure_admin_token(ctx)


def _compare(ctx: Context) -> None:
    """Find out whether the catalog is behind. With a very large store that ends after the start."""

    def compare() -> None:
        with logging_failure("comparing the catalog with the store"):
            binding.verify_current(ctx)
        ctx.compared.set()

    threading.Thread(target=compare, daemon=True).start()
    ctx.compared.wait(_COMPARE_SECONDS)


def check_ready(ctx: Context) -> None:
    with ctx.db.read() as db:
        db.execute(sa.select(1))
    ctx.store.get(stored_format.MARKER_KEY)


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

    memory.share_heap()
    threads = [
        repeat(0.5, "dispatching webhooks", Dispatcher(ctx).dispatch),
        repeat(2, "returning memory", memory.trim),
        repeat(30, "settling dead pushes", lambda: settling.settle_abandoned(ctx)),
        repeat(30, "writing trash marks", lambda: deleting.write_marks(ctx)),
    ]
    if minutes := ctx.settings.gc_minutes:
        threads.append(repeat(min(60, 60 * minutes), "collecting garbage", lambda: _collect(ctx)))
    return threads


def _collect(ctx: Context) -> None:
    with ctx.db.write() as tx:
        ours = binding_row.claim_collection(tx, timedelta(minutes=ctx.settings.gc_minutes))
    if ours:
        report = collecting.collect(ctx)
        log.info(
            "collected %d objects of %d bytes; trashed %d versions and purged %d",
            report.objects,
            report.bytes,
            len(report.expired_versions),
            len(report.purged_versions),
        )
