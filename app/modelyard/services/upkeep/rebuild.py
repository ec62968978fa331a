"""Brings a catalog, empty or old, up to its store: every version, with its number and state."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from modelyard import formats
from modelyard.catalog import (
    aliases,
    chunks,
    events,
    garbage,
    lineage,
    models,
    namespaces,
    store_link,
    trash,
    versions,
)
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain import clock
from modelyard.domain.description import OPAQUE, Description
from modelyard.domain.events import SYSTEM
from modelyard.domain.names import ModelName, parse_version
from modelyard.domain.options import PushOptions
from modelyard.domain.states import LIVE, PENDING, PURGED, VOID
from modelyard.domain.upkeep import Rebuilt
from modelyard.domain.versions import FileInfo, Verdict
from modelyard.errors import CatalogMismatch, DamagedData, InvalidModel
from modelyard.runtime.context import Context
from modelyard.services.aliases import moves
from modelyard.services.push import drafts
from modelyard.services.push.drafts import Draft
from modelyard.services.upkeep import consistency
from modelyard.services.versions.extents import load_extents
from modelyard.store import keys, records
from modelyard.store.keys import Record
from modelyard.store.records import Manifest

_UNFINISHED = "a rebuild has not finished"


def rebuild(ctx: Context) -> Rebuilt:
    """Safe to run again if it is cut short. Servers refuse to write until it has finished."""
    resumed = _adopt_store(ctx)
    marks: dict[ModelName, dict[int, int]] = defaultdict(dict)
    for entry in ctx.store.list(keys.VERSIONS):
        if record := keys.parse_record_key(entry.key):
            found = marks[record.model]
            found[record.number] = max(record.mark, found.get(record.number, 0))

    report, absent, parents = Rebuilt(), [], {}
    for model, numbers in marks.items():
        with ctx.db.read() as db:
            known = {
                each.number: each for each in trash.of_model(db, models.find_id(db, model) or 0)
            }
        for number, mark in sorted(numbers.items()):
            record, status = Record(model, number, mark), known.get(number)
            if status is None or status.state in (PENDING, VOID):
                absent.append(record)
                continue
            if status.mark < mark:
                _catch_up(ctx, record, report)
            elif resumed and status.state != PURGED:  # The run before may not have linked it.
                with suppress(DamagedData):
                    parents[record] = (
                        _read_manifest(ctx, record) or _tombstone(record, {})
                    ).parents
    # Purges come first, and then the rows that they freed go: those chunks may have new keys now.
    with ctx.db.write() as tx:
        garbage.end_all_uploads(tx)
        for record in absent:
            trash.forget(tx, models.find_id(tx, record.model) or 0, record.number)
        while garbage.retire(tx):
            pass

    parents |= {record: _enter(ctx, record, report) for record in absent}
    with ctx.db.write() as tx:
        for record, named in parents.items():
            child = _status(tx, record.model, record.number)
            related = (_status(tx, *parse_version(text)) for text in named)
            lineage.add(tx, child.id if child else 0, [each.id for each in related if each])
        store_link.update(tx, fault=None)
        events.record(tx, "catalog.rebuilt", SYSTEM, **asdict(report))
    return report


def _adopt_store(ctx: Context) -> bool:
    """True if an earlier rebuild was cut short."""
    store_id = consistency.store_id_of(ctx)
    if store_id is None and not any(ctx.store.list(keys.VERSIONS)):
        raise CatalogMismatch(
            "the store is empty, so there is nothing to rebuild from; check its URL"
        )
    with ctx.db.write() as tx:
        own, fault, _ = store_link.ensure(tx)
        if store_id not in (None, own) and versions.any_exist(tx):
            raise CatalogMismatch(
                "this catalog lists another store's models; rebuild into an empty one"
            )
        store_link.update(tx, store_id=store_id or own, fault=_UNFINISHED)
    ctx.store.create(keys.MARKER_KEY, records.marker(store_id or own))
    return fault == _UNFINISHED


def _status(db: Connection, model: ModelName, ref: int | str) -> Status | None:
    return trash.find(db, models.find_id(db, model) or 0, ref)


def _read_mark(ctx: Context, record: Record, report: Rebuilt) -> dict[str, Any]:
    try:
        return records.parse(record.key, ctx.store.get(record.key) or b"") if record.mark else {}
    except DamagedData as damage:  # Nothing is lost by taking the version for live.
        report.problems.append(damage.detail)
        return {}


def _catch_up(ctx: Context, record: Record, report: Rebuilt) -> None:
    mark = _read_mark(ctx, record, report)
    with ctx.db.write() as tx:
        model_id = models.lock(tx, record.model)
        _apply(tx, model_id, record, mark, LIVE)
        for alias, number in aliases.of_model(tx, model_id).items():
            if number == record.number and mark.get("state", LIVE) != LIVE:
                reason = f"version {number} was deleted after the backup"
                moves.unset(tx, SYSTEM, record.model, model_id, alias, reason)
                report.problems.append(f"{record.model}@{alias} is no longer set: {reason}")
    report.state_changes += 1


def _apply(
    tx: Connection, model_id: int, record: Record, mark: dict[str, Any], default: str
) -> None:
    status, state = trash.find(tx, model_id, record.number), mark.get("state", default)
    assert status
    time = datetime.fromisoformat(mark["trashed_at"]) if mark.get("trashed_at") else None
    trash.set_state(tx, status, state, time, record.mark)
    trash.note_marked(tx, status._replace(mark=record.mark))
    if state in (PURGED, VOID):
        trash.empty(tx, status.id)
    models.touch(tx, model_id)


def _read_manifest(ctx: Context, record: Record) -> Manifest | None:
    key = record._replace(mark=0).key
    try:
        return records.parse_manifest(key, ctx.store.get(key) or b"")
    except DamagedData:
        raise DamagedData(
            f"{key} in the store is missing or damaged. Restore it from a copy; or, to give that "
            f"version up, write {records.VOID.decode()} in its place"
        ) from None


def _enter(ctx: Context, record: Record, report: Rebuilt) -> list[str]:
    """Add one version. Gives the names of its parents."""
    model, mark = record.model, _read_mark(ctx, record, report)
    manifest = None if mark.get("state") == PURGED else _read_manifest(ctx, record)
    exists = manifest is not None
    manifest = manifest or _tombstone(record, mark)
    verdict, description = (
        _examine(ctx, record, manifest, report) if exists else _uninspected(manifest, "")
    )
    identity = manifest.created_by, manifest.id, manifest.created_at
    draft = Draft.of(model, verdict, description, manifest.options, *identity)
    sizes: dict[str, int] = defaultdict(int)
    for name, offset, length in (extent for file in manifest.files for extent in file.extents):
        sizes[name] = max(sizes[name], offset + length)

    with ctx.db.write() as tx:
        namespaces.create(tx, model.namespace)
        namespace_id, _ = namespaces.find(tx, model.namespace) or (0, None)
        model_id = models.lock_or_create(tx, namespace_id, model)
        models.note_number_taken(tx, model_id, record.number)
        used = [chunks.adopt(tx, namespace_id, name, size) for name, size in sorted(sizes.items())]
        if [chunk.name for chunk in used] != sorted(sizes):
            raise CatalogMismatch(
                "the catalog has chunks that the store gave up; rebuild into an empty one"
            )
        extents = {file.path: file.extents for file in manifest.files}
        draft = draft.numbered(record.number, manifest.created_at)
        drafts.enter(tx, draft, LIVE, (namespace_id, model_id), extents, used)
        _apply(tx, model_id, record, mark, LIVE if exists else VOID)
    report.versions += exists
    return manifest.parents


def _tombstone(record: Record, mark: dict[str, Any]) -> Manifest:
    public_id = mark.get("id") or hashlib.sha256(record.key.encode()).hexdigest()[:40]
    time = datetime.fromisoformat(mark["created_at"]) if mark else clock.now()
    return Manifest(public_id, time, SYSTEM, PushOptions(label=mark.get("label")), [], [])


def _examine(
    ctx: Context, record: Record, manifest: Manifest, report: Rebuilt
) -> tuple[Verdict, Description]:
    """A version that cannot be read now is entered all the same, so that its files are kept."""
    extents = [extent for file in sorted(manifest.files) for extent in file.extents]
    try:
        data, files, position = load_extents(ctx, record.model.namespace, extents), [], 0
        for path, size, *_ in sorted(manifest.files):
            files.append(formats.File(path, data[position : (position := position + size)]))
        verdict, inspection = formats.examine(files, manifest.options)
        found = {file.path: file.sha256 for file in verdict.files}
        for file in manifest.files:
            if found[file.path] != file.sha256:
                raise DamagedData(f"{file.path} does not match its SHA-256")
    except (DamagedData, InvalidModel) as error:
        report.problems.append(
            f"{record.model}@{record.number} is entered as not inspected: {error}"
        )
        return _uninspected(manifest, error.detail)
    return verdict, inspection.description


def _uninspected(manifest: Manifest, cause: str) -> tuple[Verdict, Description]:
    files = [FileInfo(*file[:3], "uninspected") for file in manifest.files]
    verdict, inspection = formats.examine([], PushOptions(format=OPAQUE))
    warnings = [f"not inspected when the catalog was rebuilt: {cause}"]
    return replace(
        verdict, files=files, size=sum(f.size for f in files), warnings=warnings
    ), inspection.description
