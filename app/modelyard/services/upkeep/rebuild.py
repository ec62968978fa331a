"""Brings a catalog, empty or old, up to its store: first the versions, and then the journal."""

import hashlib
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta
from itertools import groupby

from modelyard.catalog import (
    aliases,
    events,
    garbage,
    integrity,
    journal,
    lineage,
    models,
    sign_ins,
    store_link,
    subjects,
    trash,
    versions,
)
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain.clock import now
from modelyard.domain.description import OPAQUE
from modelyard.domain.events import SYSTEM
from modelyard.domain.names import parse_version
from modelyard.domain.states import LIVE, PENDING, PURGED, TRASHED, VOID
from modelyard.domain.upkeep import Rebuilt
from modelyard.errors import CatalogMismatch, DamagedData, ModelyardError, sample
from modelyard.runtime.context import Context, log
from modelyard.runtime.jobs import repeat
from modelyard.services.aliases import moves
from modelyard.services.packing import packer
from modelyard.services.push import drafts
from modelyard.services.upkeep import consistency, outbox, reinspect
from modelyard.services.upkeep.journal import History, replay
from modelyard.store import journal as segments
from modelyard.store import manifests, records
from modelyard.store.manifests import Listed, Manifest, Mark

UNFINISHED = "a rebuild has not finished"
_CLAIM_TIME = timedelta(seconds=20)


def rebuild(ctx: Context) -> Rebuilt:
    """Safe to run again if it is cut short. Servers refuse to write until it has finished."""
    with ctx.db.read() as db:
        integrity.verify(db)
    while not _claim(ctx):
        time.sleep(1)
    return _rebuild_holding_claim(ctx)


def catch_up(ctx: Context) -> None:
    """For a server. A database that was set back would serve old aliases and revoked tokens."""
    consistency.verify_store(ctx)
    with suppress(CatalogMismatch):
        consistency.verify_journal(ctx)
    with ctx.db.read() as db:
        stale = store_link.get(db).fault == store_link.STALE
    if stale and _claim(ctx):
        log.warning("%s; catching up", store_link.STALE)
        report = _rebuild_holding_claim(ctx)
        for problem in (*report.problems, *report.lost):
            log.error("%s", problem)


def _claim(ctx: Context) -> bool:
    """One rebuild runs at a time."""
    with ctx.db.write() as tx:
        store_link.ensure(tx)
        until = store_link.lock(tx).rebuild_until
        if free := until is None or until < now():
            store_link.update(tx, rebuild_until=now() + _CLAIM_TIME)
    return free


def _rebuild_holding_claim(ctx: Context) -> Rebuilt:
    def hold(until: datetime | None) -> None:
        with ctx.db.write() as tx:
            store_link.update(tx, rebuild_until=until)

    done, seconds = threading.Event(), _CLAIM_TIME.total_seconds() / 4
    heartbeat = repeat(done, seconds, "holding a rebuild", lambda: hold(now() + _CLAIM_TIME))
    try:
        return _rebuild(ctx)
    finally:
        done.set()
        heartbeat.join()
        with suppress(ModelyardError):
            hold(None)


def _rebuild(ctx: Context) -> Rebuilt:
    last_segment = max(segments.numbers(ctx.store), default=0)
    resumed, report = _adopt_store(ctx, last_segment), Rebuilt()
    entered = _add_versions(ctx, report, resumed)
    with ctx.db.read() as db:
        used = {model.namespace for model in models.all_ids(db)}
    for namespace in sorted(used):
        packer.find_bases(ctx, namespace)
    history = replay(ctx, last_segment, report)
    _find_lost_records(ctx, history, report)
    _apply_formats(ctx, history, report)
    with ctx.db.write() as tx:
        _unset_dangling(tx, report)
        _report_losses(tx, history, entered, last_segment, report)
        if report.events:  # The journal does not know who has signed out.
            sign_ins.remove_all(tx)
        store_link.update(tx, fault=None)
        events.record(tx, "catalog.rebuilt", SYSTEM, **asdict(report))
    outbox.flush(ctx)
    return report


def _adopt_store(ctx: Context, last_segment: int) -> bool:
    """True if an earlier rebuild may have been cut short."""
    marker = records.read_marker(ctx.store)
    empty = not (marker or manifests.any_exist(ctx.store) or last_segment)
    with ctx.db.write() as tx:
        link, in_use = store_link.ensure(tx), versions.any_exist(tx)
        if empty and (in_use or not link.claimed):
            raise CatalogMismatch(
                "the store is empty, so there is nothing to rebuild from; check its URL"
            )
        store_id = marker.store if marker else secrets.token_hex(16) if empty else link.store_id
        if store_id != link.store_id:
            if in_use:
                raise CatalogMismatch(
                    "this catalog lists another store's models; rebuild into an empty one"
                )
            journal.reopen(tx, 0)
            store_link.update(tx, journal_cut=0, journal_written=0)
        stale = link.fault == store_link.STALE or (in_use and last_segment > link.journal_cut)
        fault = store_link.STALE if stale else UNFINISHED
        store_link.update(tx, store_id=store_id, claimed=True, fault=fault)
    records.create_marker(ctx.store, records.Marker(store=store_id))
    return link.fault is not None


def _add_versions(ctx: Context, report: Rebuilt, resumed: bool) -> list[Manifest]:
    """Gives the manifests of those that were added, without their files."""
    absent, unlinked = [], []
    with ctx.db.read() as db:
        unmarked = {status.id for status in trash.unmarked(db)}
    for model, own in groupby(manifests.list_all(ctx.store), lambda each: each.model):
        with ctx.db.read() as db:
            known = trash.by_number(db, model)
        for listed in own:
            status = known.get(listed.number)
            if status is None or status.state in (PENDING, VOID):
                absent.append(listed)
            elif status.mark < listed.mark:
                _catch_up(ctx, listed, report)
            elif status.state == PURGED and status.id not in unmarked and not listed.void:
                absent.append(listed)  # This copy of the store was spared the purge.
            elif resumed and status.state != PURGED:  # The run before may not have linked it.
                with suppress(DamagedData):
                    unlinked.append(_without_files(_read_manifest(ctx, listed)))
    # Purges come first, and then the rows that they freed go: those chunks may have new keys now.
    with ctx.db.write() as tx:
        garbage.end_all_uploads(tx)
        for listed in absent:
            trash.forget(tx, listed.model, listed.number)
        while garbage.retire(tx):
            pass
    entered = list(filter(None, (_without_files(_enter(ctx, each, report)) for each in absent)))
    with ctx.db.write() as tx:
        for manifest in (*entered, *filter(None, unlinked)):
            named = (f"{manifest.model}@{manifest.number}", *manifest.parents)
            child, *parents = (trash.named(tx, *parse_version(text)) for text in named)
            if child:
                lineage.add(tx, child.id, [parent.id for parent in parents if parent])
    return entered


def _without_files(manifest: Manifest | None) -> Manifest | None:
    return manifest and manifest.model_copy(update={"files": []})


def _read_mark(ctx: Context, listed: Listed, report: Rebuilt) -> Mark | None:
    try:
        if listed.mark:
            return manifests.read_mark(ctx.store, listed.model, listed.number, listed.mark)
    except DamagedData as damage:  # Nothing is lost by taking the version for live.
        report.problems.append(damage.detail)
    return None


def _read_manifest(ctx: Context, listed: Listed) -> Manifest | None:
    try:
        return manifests.read(ctx.store, listed.model, listed.number)
    except DamagedData as damage:
        raise DamagedData(
            f"{damage}. Bring it back from a copy; or, to give that version up, write "
            f"{manifests.VOID.decode()} in its place"
        ) from None


def _catch_up(ctx: Context, listed: Listed, report: Rebuilt) -> None:
    mark = _read_mark(ctx, listed, report)
    with ctx.db.write() as tx:
        _set_state(
            ctx, tx, models.lock(tx, listed.model), listed, mark, PURGED if listed.void else LIVE
        )
    report.state_changes += 1


def _set_state(
    ctx: Context, tx: Connection, model_id: int, listed: Listed, mark: Mark | None, default: str
) -> None:
    status = trash.find(tx, model_id, listed.number)
    assert status
    status = status._replace(state=default, trashed_at=None, trashed_by=None, mark=listed.mark)
    if mark:
        # What is overdue stays for the whole time again: it may be what this rebuild is for.
        overdue = mark.trashed_at and mark.trashed_at < now() - ctx.settings.trash_time
        since = now() if overdue else mark.trashed_at
        status = status._replace(state=mark.state, trashed_at=since, trashed_by=mark.trashed_by)
    trash.set_states(tx, [status])
    if status.state != PURGED or listed.void:  # Or else the outbox finishes that purge.
        trash.note_marked(tx, status)
    if status.state in (PURGED, VOID):
        trash.empty(tx, status.id)
    models.touch(tx, model_id)


def _enter(ctx: Context, listed: Listed, report: Rebuilt) -> Manifest | None:
    """Add one version, or the row that keeps its number taken."""
    model, mark = listed.model, _read_mark(ctx, listed, report)
    found = None if mark and mark.state == PURGED else _read_manifest(ctx, listed)
    manifest = found or _tombstone(listed, mark)
    if found:
        draft, cause = reinspect.examine_or_keep(ctx, found, OPAQUE)
        if cause:
            report.problems.append(
                f"{model}@{listed.number} is entered as not inspected: {cause}. Once that is "
                "mended, run `modelyard admin reinspect`"
            )
    else:
        draft = reinspect.unread(manifest, "it was purged")
        if mark and mark.state != PURGED:
            report.problems.append(f"{model}@{listed.number} is lost: its manifest is void")
            mark = mark.model_copy(update={"state": PURGED, "trashed_at": None})
    with ctx.db.write() as tx:
        if versions.has_id(tx, manifest.id):
            raise CatalogMismatch(
                f"the catalog has {model}@{listed.number} under another name, so it is damaged; "
                "rebuild into an empty one"
            )
        namespace_id = subjects.adopt_namespace(tx, model.namespace)
        model_id = models.lock_or_create(tx, namespace_id, model)
        models.note_number_taken(tx, model_id, listed.number)
        models.note_created_at(tx, model_id, manifest.created_at)
        used = reinspect.adopt_chunks(tx, namespace_id, manifest)
        extents = {file.path: file.extents for file in manifest.files}
        drafts.enter(tx, draft, LIVE, (namespace_id, model_id), extents, used)
        _set_state(ctx, tx, model_id, listed, mark, LIVE if found else VOID)
    report.versions += bool(found)
    return found


def _tombstone(listed: Listed, mark: Mark | None) -> Manifest:
    made_up = hashlib.sha256(f"{listed.model}@{listed.number}".encode()).hexdigest()[:40]
    return Manifest(
        id=mark.id if mark else made_up,
        model=str(listed.model),
        number=listed.number,
        created_at=mark.created_at if mark else now(),
        created_by=SYSTEM,
        options=manifests.Options(label=mark.label if mark else None),
        parents=[],
        files=[],
    )


def _find_lost_records(ctx: Context, history: History, report: Rebuilt) -> None:
    """The journal is a second witness to manifests and marks."""
    for name in sorted(history.pushed | history.deleted):
        model, number = parse_version(name)
        with ctx.db.read() as db:
            status = trash.named(db, model, number)
        if status is None:
            assert isinstance(number, int)
            manifests.create(ctx.store, model, number, manifests.VOID)  # The number stays taken.
            _enter(ctx, Listed(model, number, 0, True), report)
            report.problems.append(
                f"{name} was pushed, but the store has lost its manifest. If a copy has it, run "
                "`modelyard admin copy-store` from there, and rebuild again"
            )
        elif name in history.deleted and status.state in (LIVE, TRASHED):
            with ctx.db.write() as tx:
                _apply_lost_marks(tx, status, report)


def _apply_lost_marks(tx: Connection, status: Status, report: Rebuilt) -> None:
    """Each deletion and each restoring has a mark. A purge is not repeated without its own."""
    model_id, at = models.lock(tx, status.model), (str(status.model), status.number)
    deleted = events.of_version(tx, *at, "version.trashed")
    restored = events.of_version(tx, *at, "version.restored")
    if (count := len(deleted) + len(restored)) > status.mark:
        gone = len(deleted) > len(restored)
        by, since = (deleted[-1].actor, now()) if gone else (None, None)
        state = TRASHED if gone else LIVE
        trash.set_states(
            tx, [status._replace(state=state, trashed_at=since, trashed_by=by, mark=count)]
        )
        models.touch(tx, model_id)
        report.state_changes += 1


def _apply_formats(ctx: Context, history: History, report: Rebuilt) -> None:
    """A version that was pushed as opaque may have been inspected later."""
    for subject, (state, _) in history.states.items():
        kind, _, name = subject.partition(":")
        if kind != "version" or state is None or state["format"] == OPAQUE:
            continue
        with ctx.db.read() as db:
            status, present = trash.named(db, *parse_version(name)), subjects.read(db, subject)
        if status and present and present["format"] == OPAQUE:
            manifest = manifests.read(ctx.store, status.model, status.number)
            if manifest and manifest.options.format == OPAQUE:
                draft, cause = reinspect.examine_or_keep(ctx, manifest, state["format"])
                reinspect.enter_again(ctx, status, manifest, draft)
                if cause:
                    report.problems.append(f"{name} is entered as not inspected: {cause}")


def _unset_dangling(tx: Connection, report: Rebuilt) -> None:
    for model, alias in aliases.dangling(tx):
        reason = "the store no longer has its version, or has it in the trash"
        moves.unset(tx, SYSTEM, model, models.lock(tx, model), alias, reason)
        report.problems.append(f"{model}@{alias} is no longer set: {reason}")


def _report_losses(
    tx: Connection, history: History, entered: list[Manifest], last_segment: int, report: Rebuilt
) -> None:
    report.problems += [
        f"{each}, so the changes in it are lost. "
        "If a copy has it, bring it back, and run `modelyard admin check --repair`"
        for each in history.damaged.values()
    ]
    if entered and not last_segment:
        report.problems.append(
            "the store has no journal, so aliases, edits, approvals, rules, users and revocations "
            "are as the catalog had them; any later change to them is lost"
        )
    for manifest in entered if last_segment else ():
        name, alias = f"{manifest.model}@{manifest.number}", manifest.options.alias
        if alias and name not in history.pushed:
            report.problems.append(
                f"{name} was pushed to {alias} after the journal's last entry; check that alias"
            )
    for secret in subjects.SECRETS:
        owners = [
            subject.partition(":")[2]
            for subject, (state, _) in history.states.items()
            if state
            and set(state.get(secret, ())) - set((subjects.read(tx, subject) or {}).get(secret, ()))
        ]
        if owners:
            report.lost.append(
                f"{secret} of {sample(owners, 20)} cannot be brought back, since the store holds "
                "no secrets; make new ones"
            )
