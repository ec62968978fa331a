"""Keeps a catalog from writing to a store that it does not describe."""

from modelyard.catalog import binding, chunks
from modelyard.catalog.database import Connection
from modelyard.errors import CatalogMismatch
from modelyard.services import stored_format
from modelyard.services.context import Context


def verify_store(ctx: Context) -> None:
    """Check, once per process, that the store is this catalog's. Claims an empty one."""
    if ctx.store_verified:
        return
    with ctx.db.write() as tx:
        store_id = binding.ensure(tx).store_id
        in_use = chunks.any_stored(tx)
    key = stored_format.MARKER_KEY
    found = ctx.store.get(key)
    if found is None and not in_use:
        ctx.store.create(key, stored_format.marker(store_id))
        found = ctx.store.get(key)
    if found is None:
        raise _mismatch("the catalog lists models, but the store is empty; check the storage URL")
    if stored_format.parse(key, found).get("store") != store_id:
        raise _mismatch("the store was filled through another catalog; check the database URL")
    ctx.store_verified = True


def require_sound(db: Connection) -> None:
    if fault := binding.get(db).fault:
        raise _mismatch(fault)


def report_fault(ctx: Context, fault: str) -> CatalogMismatch:
    """Stop all replicas from writing, and give the error to raise."""
    with ctx.db.write() as tx:
        binding.set_fault(tx, fault)
    return _mismatch(fault)


def _mismatch(fault: str) -> CatalogMismatch:
    return CatalogMismatch(f"writing is stopped to protect stored models: {fault}")
