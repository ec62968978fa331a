"""Tells the store what has changed in the catalog: marks for the trash, and the journal.

A change is committed with a row that asks for this, so it needs no store, and is never forgotten.
Any number of servers may flush at once: they write the same records to the same keys.
"""

from modelyard.catalog import journal, store_link, subjects, trash
from modelyard.catalog.trash import Status
from modelyard.domain.clock import now
from modelyard.domain.states import PURGED
from modelyard.runtime.context import Context
from modelyard.services.upkeep import consistency
from modelyard.store import journal as segments
from modelyard.store import manifests

_MARKS_AT_ONCE = 100


def flush(ctx: Context) -> None:
    try:
        write_marks(ctx)
    finally:
        write_journal(ctx)


def write_marks(ctx: Context) -> None:
    """A purged version keeps its chunks until the store has its mark."""
    with ctx.db.read() as db:
        waiting = [status for status in trash.unmarked(db) if status.mark]

    def write(status: Status) -> bool:
        mark = manifests.Mark.model_validate(status._asdict() | {"id": status.public_id})
        return manifests.add_mark(ctx.store, status.model, status.number, status.mark, mark)

    for start in range(0, len(waiting), _MARKS_AT_ONCE):
        _require_own_store(ctx)
        batch, mismatch = waiting[start : start + _MARKS_AT_ONCE], None
        written = list(ctx.writers.ahead(write, batch, 4))
        for status, accepted in zip(batch, written, strict=True):
            with ctx.db.write() as tx:  # One each, since a purge deletes a row for every tensor.
                if not accepted:
                    mismatch = consistency.note_behind(tx, str(status))
                elif trash.note_marked(tx, status) and status.state == PURGED:
                    trash.empty(tx, status.id)
        if mismatch:
            raise mismatch
        write_journal(ctx)  # A rollback must not wait for the marks of a large model.


def write_journal(ctx: Context) -> None:
    while number := _next_segment(ctx):
        accepted = segments.append(ctx.store, compose_segment(ctx, number))
        with ctx.db.write() as tx:
            if accepted and store_link.lock(tx).journal_written < number:
                store_link.update(tx, journal_written=number)
            mismatch = None if accepted else consistency.note_stale(tx)
        if mismatch:
            raise mismatch


def _next_segment(ctx: Context) -> int | None:
    """One that was cut and not written, or else a new one."""
    with ctx.db.read() as db:
        link = store_link.find(db)
        if not link or (link.journal_cut == link.journal_written and not journal.any_waiting(db)):
            return None
    _require_own_store(ctx)
    with ctx.db.write() as tx:
        link = store_link.lock(tx)
        consistency.require_sound(tx)
        if link.journal_cut > link.journal_written:
            return link.journal_cut
        if not journal.cut(tx, link.journal_cut + 1):
            return None
        store_link.update(tx, journal_cut=link.journal_cut + 1)
        return link.journal_cut + 1


def compose_segment(ctx: Context, number: int) -> segments.Segment:
    """The states are the present ones. A change after these events is in a later segment too."""
    time = now()
    with ctx.db.snapshot() as db:
        events = journal.of_segment(db, number)
        states = {each: subjects.read(db, each) for each in dict.fromkeys(subjects.of(events))}
    return segments.Segment(number=number, time=time, events=events, states=states)


def _require_own_store(ctx: Context) -> None:
    consistency.verify_store(ctx)
    with ctx.db.read() as db:
        consistency.require_sound(db)
