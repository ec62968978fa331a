"""Re-reads the whole store at a bounded rate, so that rot is found while a good copy exists.

Replicas take turns. The catalog keeps the position, which is a part of the store and the last id
that was read in it.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

import prometheus_client as prometheus

from modelyard.catalog import chunks as chunk_rows
from modelyard.catalog import garbage, store_link, trash
from modelyard.domain.clock import now
from modelyard.errors import DamagedData
from modelyard.runtime.context import Context
from modelyard.services.upkeep import check, consistency
from modelyard.services.upkeep.damage import report_damage, report_problem
from modelyard.store import chunks, journal

TURN = timedelta(seconds=10)
_LEAST_COST = 256 << 10  # Of any object, which bounds the rate of requests too.
_SCRUBBED = prometheus.Counter("modelyard_scrubbed_bytes", "Bytes of chunks that were re-read")

Steps = Iterator[tuple[int, int]]
"""The id and the size of each thing, once it has been verified."""


def scrub(ctx: Context) -> None:
    """Take one turn, if it is due."""
    if (position := _claim_turn(ctx)) is None:
        return None
    consistency.verify_store(ctx)  # In another store, everything would be missing.
    (part, after), rate, started, spent = position, ctx.settings.scrub_rate, now(), 0
    while part < len(_PARTS):
        for last, size in _PARTS[part](ctx, after):
            spent += max(size, _LEAST_COST)
            if spent >= rate * TURN.total_seconds() or ctx.stopping.is_set():
                return _end_turn(ctx, started + timedelta(seconds=spent / rate), [part, last])
        part, after = part + 1, 0
    return _end_turn(ctx, now() + timedelta(days=ctx.settings.scrub_days), None)


def _claim_turn(ctx: Context) -> list[int] | None:
    with ctx.db.read() as db:
        due = store_link.get(db).scrub_at
    if due and due > now():
        return None
    with ctx.db.write() as tx:
        link = store_link.lock(tx)
        if link.scrub_at != due or link.fault:
            return None
        store_link.update(tx, scrub_at=now() + 30 * TURN)  # In case this server dies.
    return link.scrub_position or [0, 0]


def _end_turn(ctx: Context, next_turn: datetime, position: list[int] | None) -> None:
    with ctx.db.write() as tx:
        store_link.update(tx, scrub_at=next_turn, scrub_position=position)


def _chunks(ctx: Context, after: int) -> Steps:
    while True:
        with ctx.db.read() as db:
            rows = garbage.referenced(db, after)
        if not rows:
            return
        for row in rows:
            if fault := chunks.verify(ctx.store, row.namespace, row.name):
                report_damage(ctx, row.namespace, row.name, fault)
            elif not row.stored:
                with ctx.db.write() as tx:
                    chunk_rows.set_stored(tx, row.namespace, row.name, True)
            _SCRUBBED.inc(row.size)
            yield (after := row.id), row.size


def _manifests(ctx: Context, after: int) -> Steps:
    while True:
        with ctx.db.read() as db:
            batch = trash.kept_after(db, after, 100)
        if not batch:
            return
        for status in batch:
            if (found := check.compare(ctx, status)) and found.problem:
                kind = "catalog" if found.stored else "manifest"
                report_problem(ctx, kind, status.model.namespace, found.problem, [str(status)])
            yield (after := status.id), 0


def _journal(ctx: Context, after: int) -> Steps:
    with ctx.db.read() as db:
        written = store_link.get(db).journal_written
    for number in range(after + 1, written + 1):
        try:
            journal.read(ctx.store, number)
        except DamagedData as damage:
            report_problem(ctx, "journal", None, damage.detail, [])
        yield number, 0


_PARTS: list[Callable[[Context, int], Steps]] = [_chunks, _manifests, _journal]
