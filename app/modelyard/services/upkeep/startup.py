"""Making a registry ready to serve."""

import threading

from modelyard.catalog import store_link
from modelyard.errors import CatalogMismatch, Unavailable
from modelyard.runtime.context import Context, log, logging_failure
from modelyard.services.access import tokens
from modelyard.services.upkeep import consistency, rebuild
from modelyard.store import manifests, records

_COMPARE_SECONDS = 10


def prepare(ctx: Context) -> bool:
    """Make the catalog and store ready. True if the admin's token is in the token file."""
    from modelyard.catalog.migrate import migrate  # Workers need not load Alembic.

    migrate(ctx.db)
    try:
        consistency.verify_store(ctx)
        with logging_failure("catching up with the journal"):  # Workers try again.
            rebuild.catch_up(ctx)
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
            consistency.verify_current(ctx)
        ctx.compared.set()

    threading.Thread(target=compare, daemon=True).start()
    ctx.compared.wait(_COMPARE_SECONDS)


def check_ready(ctx: Context) -> None:
    ctx.db.check_ready()
    with ctx.db.read(urgent=True) as db:
        if (link := store_link.find(db)) and link.fault == store_link.STALE:
            raise Unavailable(link.fault)
    try:
        consistency.verify_store(ctx, again=True)
    except CatalogMismatch:
        # A store that has only lost its marker can still serve pulls.
        if records.read_marker(ctx.store) or not manifests.any_exist(ctx.store):
            raise
