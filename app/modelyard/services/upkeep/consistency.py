"""Keeps a catalog from writing to a store that it does not describe."""

from modelyard.catalog import models, store_link, trash, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain.names import ModelName
from modelyard.domain.states import PENDING
from modelyard.errors import CatalogMismatch
from modelyard.runtime.context import Context
from modelyard.store import keys, records
from modelyard.store.keys import Record


def verify_store(ctx: Context, *, again: bool = False) -> None:
    """Check that the store is this catalog's, once per process. Claims an empty one."""
    if ctx.store_verified and not again:
        return
    with ctx.db.write() as tx:
        store_id = store_link.ensure(tx).store_id
        in_use = versions.any_exist(tx)
    found = store_id_of(ctx)
    if found is None and not in_use and not any(ctx.store.list(keys.VERSIONS)):
        ctx.store.create(keys.MARKER_KEY, records.marker(store_id))
        found = store_id_of(ctx)
    ctx.store_verified = found == store_id
    if found is None:
        raise _mismatch(f"the store has no {keys.MARKER_KEY}; check the storage URL")
    if found != store_id:
        raise _mismatch("the store was filled through another catalog; check the database URL")


def store_id_of(ctx: Context) -> str | None:
    data = ctx.store.get(keys.MARKER_KEY)
    return (data and str(records.parse(keys.MARKER_KEY, data).get("store"))) or None


def verify_current(ctx: Context) -> None:
    """Check that the catalog knows every record in the store. It is always told first."""
    verify_store(ctx, again=True)
    with ctx.db.read() as db:
        require_sound(db)
    model, known = None, {}
    for entry in ctx.store.list(keys.VERSIONS):
        if ctx.stopping.is_set():
            raise CatalogMismatch("the comparison of catalog and store was cut short")
        record = keys.parse_record_key(entry.key)
        if record and (record.model != model or not _knows(ctx, known, record)):
            model, known = record.model, _statuses(ctx, record.model)
            if not _knows(ctx, known, record):
                with ctx.db.write() as tx:
                    mismatch = note_behind(tx, record)
                raise mismatch


def _statuses(ctx: Context, model: ModelName) -> dict[int, Status]:
    with ctx.db.read() as db:
        return {each.number: each for each in trash.of_model(db, models.find_id(db, model) or 0)}


def _knows(ctx: Context, known: dict[int, Status], record: Record) -> bool:
    status = known.get(record.number)
    if status and status.state == PENDING and not record.mark:  # The number may be another's.
        found = records.parse(record.key, ctx.store.get(record.key) or records.VOID)
        return found.get("id") in (None, status.public_id)
    return status is not None and status.mark >= record.mark


def require_sound(db: Connection) -> None:
    if fault := store_link.get(db).fault:
        raise _mismatch(fault)


def note_behind(tx: Connection, record: Record) -> CatalogMismatch:
    """Stop all replicas from writing, and give the error to raise after the commit."""
    fault = (
        f"the catalog is older than the store, which knows more of {record.model}@{record.number}"
    )
    store_link.update(tx, fault=fault)
    return _mismatch(fault)


def _mismatch(fault: str) -> CatalogMismatch:
    return CatalogMismatch(
        f"writing is stopped to protect stored models: {fault}. `modelyard admin rebuild` brings "
        "a catalog up to its store"
    )
