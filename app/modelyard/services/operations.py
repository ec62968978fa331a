"""Starting a server, and keeping it in order while it runs."""

import logging
import threading

import sqlalchemy as sa

from modelyard.errors import CatalogMismatch, ModelyardError
from modelyard.services import access, binding, settling, stored_format
from modelyard.services.context import Context

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 30


def prepare(ctx: Context) -> bool:
    """Make the catalog and store ready. True if the admin's token is in the token file."""
    from modelyard.catalog.migrate import migrate  # Workers need not load Alembic.

    migrate(ctx.db)
    try:
        binding.verify_store(ctx)
    except CatalogMismatch as mismatch:
        log.error("%s", mismatch)  # Pulls may still work, so the server starts.
    return access.ensure_admin_token(ctx)


def check_ready(ctx: Context) -> None:
    with ctx.db.read() as db:
        db.execute(sa.select(1))
    ctx.store.get(stored_format.MARKER_KEY)


def keep_up(ctx: Context, stopping: threading.Event) -> None:
    """The background work of a worker. Any number of them may run it at once."""
    while True:
        try:
            settling.settle_abandoned(ctx)
        except ModelyardError as error:
            log.warning("upkeep failed: %s", error)
        except Exception:
            log.exception("upkeep failed")
        if stopping.wait(UPKEEP_SECONDS):
            return
