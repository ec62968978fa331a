"""Keeps a catalog from writing to a store that it does not describe."""

import secrets
from itertools import groupby

from modelyard.catalog import store_link, trash
from modelyard.catalog.database import Connection
from modelyard.catalog.store_link import Link
from modelyard.catalog.trash import Status
from modelyard.domain.states import PENDING
from modelyard.errors import CatalogMismatch
from modelyard.runtime.context import Context
from modelyard.store import journal, manifests, records


def verify_store(ctx: Context, *, again: bool = False) -> None:
    """Check that the store is this catalog's, once per process. A new catalog claims one."""
    if ctx.store_verified and not again:
        return
    with ctx.db.read(urgent=True) as db:  # The readiness check comes this way.
        link = store_link.find(db)
    if link is None or not link.claimed:
        link = _claim(ctx)
    marker = records.read_marker(ctx.store)
    if marker and marker.store == link.store_id:
        records.upgrade_marker(ctx.store, marker)
    ctx.store_verified = bool(marker and marker.store == link.store_id)
    if marker is None:
        raise _mismatch(
            "this server's store is not the one that the catalog began with; check "
            "MODELYARD_STORAGE_URL, which all replicas must share"
        )
    if not ctx.store_verified:
        raise _mismatch(
            "the store was filled through another catalog; check MODELYARD_DATABASE_URL, and "
            "that all replicas share one MODELYARD_STORAGE_URL"
        )


def _claim(ctx: Context) -> Link:
    """Replicas race twice: for the marker of the store that they see, and then for the catalog.

    If they see different stores, each store gets its own id, and only one of them is taken.
    """
    with ctx.db.write() as tx:
        link = store_link.ensure(tx)
    marker = records.read_marker(ctx.store)
    if marker is None and not link.claimed and not manifests.any_exist(ctx.store):
        proposed = records.Marker(store=secrets.token_hex(16), catalog=link.store_id)
        marker = records.create_marker(ctx.store, proposed)
    with ctx.db.write() as tx:
        link = store_link.lock(tx)
        if marker and not link.claimed and marker.catalog == link.store_id:
            store_link.update(tx, store_id=marker.store, claimed=True)
        return store_link.get(tx)


def verify_journal(ctx: Context, last: int | None = None) -> None:
    """Check that the catalog knows a segment; by default, that none follows its last."""
    with ctx.db.read() as db:
        cut = store_link.get(db).journal_cut
    last = last or (cut + 1 if journal.has(ctx.store, cut + 1) else cut)
    if last > cut:
        with ctx.db.write() as tx:  # Asked again, since another server may have just cut it.
            behind = last > store_link.lock(tx).journal_cut and note_stale(tx)
        if behind:
            raise behind


def verify_current(ctx: Context) -> None:
    """Check that the catalog knows every record in the store. It is always told first."""
    verify_store(ctx, again=True)
    with ctx.db.read() as db:
        require_sound(db)
    verify_journal(ctx, max(journal.numbers(ctx.store), default=None))
    for model, listed in groupby(manifests.list_all(ctx.store), lambda each: each.model):
        if ctx.stopping.is_set():
            raise CatalogMismatch("the comparison of catalog and store was cut short")
        with ctx.db.read() as db:
            known = trash.by_number(db, model)
        for each in listed:
            if not _knows(ctx, known.get(each.number), each):
                with ctx.db.write() as tx:
                    mismatch = note_behind(tx, f"{model}@{each.number}")
                raise mismatch


def _knows(ctx: Context, status: Status | None, listed: manifests.Listed) -> bool:
    if status and status.state == PENDING and not listed.mark:  # The number may be another's.
        found = manifests.read(ctx.store, listed.model, listed.number)
        return found is None or found.id == status.public_id
    return status is not None and status.mark >= listed.mark


def require_sound(db: Connection) -> None:
    if fault := store_link.get(db).fault:
        raise _mismatch(fault)


def note_behind(tx: Connection, what: str) -> CatalogMismatch:
    """Stop all replicas from writing, and give the error to raise after the commit."""
    fault = (
        store_link.lock(tx).fault
        or f"the catalog is older than the store, which knows more of {what}"
    )
    store_link.update(tx, fault=fault)
    return _mismatch(fault)


def note_stale(tx: Connection) -> CatalogMismatch:
    """Stop all replicas from answering until one of them has caught up."""
    store_link.update(tx, fault=store_link.STALE)
    return _mismatch(store_link.STALE)


def _mismatch(fault: str) -> CatalogMismatch:
    return CatalogMismatch(
        f"writing is stopped to protect stored models: {fault}. `modelyard admin rebuild` brings "
        "a catalog up to its store"
    )
