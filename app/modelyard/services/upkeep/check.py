"""Verifies the catalog and the store, each against the other."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from modelyard.catalog import chunks as chunk_rows
from modelyard.catalog import (
    contents,
    integrity,
    lineage,
    models,
    packing,
    subjects,
    trash,
    versions,
)
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain.chunks import ChunkName
from modelyard.domain.description import OPAQUE
from modelyard.domain.options import PushOptions
from modelyard.domain.states import LIVE, PENDING, TRASHED
from modelyard.domain.upkeep import Checked
from modelyard.errors import CatalogMismatch, DamagedData, NotFound
from modelyard.runtime.context import Context
from modelyard.services.upkeep import consistency, journal, outbox, reinspect
from modelyard.services.upkeep.damage import report_damage
from modelyard.services.versions.extents import read_extents
from modelyard.store import chunks, manifests
from modelyard.store import journal as segments
from modelyard.store.manifests import Manifest

_BATCH = 200


@dataclass(frozen=True)
class Finding:
    """One version, as the store and the catalog each have it."""

    status: Status
    stored: Manifest | None
    """None if it is missing or damaged."""
    indexed: Manifest | None
    """The manifest that the catalog's rows make. None if they are damaged."""
    problem: str | None
    state_differs: bool = False


def check(
    ctx: Context, *, deep: bool = False, repair: bool = False, give_up: bool = False
) -> Checked:
    """`deep` reads every byte. `repair` mends either side from the other, once that is verified."""
    report, affected = Checked(), set[str]()
    try:
        with ctx.db.read() as db:
            integrity.verify(db)
        consistency.verify_current(ctx)
    except (CatalogMismatch, DamagedData) as error:
        report.problems.append(error.detail)
        return report
    _check_journal(ctx, repair, give_up, report)
    for status in _forgotten(ctx):
        if repair:
            report.repaired.append(_repair_state(ctx, status))
        else:
            report.problems.append(f"{status} is whole in the store, but not in the catalog")
            affected.add(str(status))
    faults: dict[tuple[str, str], str | None] = {}
    for finding in _findings(ctx):
        status, manifest = finding.status, finding.stored or finding.indexed
        report.versions += 1
        if finding.problem and repair and (mended := _repair(ctx, finding)):
            report.repaired.append(mended)
        elif finding.problem:
            report.problems.append(finding.problem)
            affected.add(str(status))
        if manifest and (found := _chunk_problems(ctx, status, manifest, deep, faults)):
            report.problems += [each for each in found if each not in report.problems]
            affected.add(str(status))
    report.chunks, report.affected_versions = len(faults), sorted(affected)
    return report


def _check_journal(ctx: Context, repair: bool, give_up: bool, report: Checked) -> None:
    found = journal.compare(ctx)
    for number, problem in found.history.damaged.items():
        segment = outbox.compose_segment(ctx, number)
        if repair and (segment.events or give_up):
            segments.replace(ctx.store, segment)
            report.repaired.append(f"segment {number} of the journal")
        elif segment.events:
            report.problems.append(problem)
        else:
            report.problems.append(
                f"{problem}, and the catalog never had it; bring it back from a copy, or accept "
                "the loss with --repair --give-up"
            )
    if not repair:
        report.problems += found.problems
        return
    journal.repair(ctx, found)
    report.repaired += [f"where {problem}" for problem in found.problems]


def _forgotten(ctx: Context) -> Iterator[Status]:
    """The versions that the catalog takes for gone, each with the store's last mark."""
    for model, listed in groupby(manifests.list_all(ctx.store), lambda each: each.model):
        with ctx.db.snapshot() as db:
            gone = {
                number: status
                for number, status in trash.by_number(db, model).items()
                if status.state not in (PENDING, LIVE, TRASHED)
                and not trash.is_unmarked(db, status)
            }
        for each in listed:
            with suppress(DamagedData):
                if (
                    each.number in gone
                    and not each.void
                    and manifests.read(ctx.store, model, each.number)
                ):
                    yield gone[each.number]._replace(mark=each.mark)


def _findings(ctx: Context) -> Iterator[Finding]:
    after = 0
    while True:
        with ctx.db.read() as db:
            batch = trash.kept_after(db, after, _BATCH)
        if not batch:
            return
        after = batch[-1].id
        yield from filter(None, ctx.readers.ahead(partial(compare, ctx), batch, 4))


def compare(ctx: Context, status: Status) -> Finding | None:
    """None if the version was purged meanwhile."""
    stored, indexed, fault, linked = None, None, "damaged", {}
    try:
        stored = manifests.read(ctx.store, status.model, status.number)
    except DamagedData as damage:
        fault = damage.facts["fault"]
    with ctx.db.snapshot() as db:
        present = trash.named(db, status.model, status.number)
        if present is None or not _is_kept(present):
            return None
        status, marked = present, not trash.is_unmarked(db, present)
        with suppress(DamagedData, NotFound, KeyError, TypeError, ValueError):
            linked = chunk_rows.of_version(db, status.id)
            indexed = _indexed(db, status)
    problem = None
    if stored is None:
        problem = f"the manifest of {status} is {fault}"
    elif indexed is None or _facts(indexed) != _facts(stored):
        problem = f"the catalog's record of {status} differs from its manifest"
    elif _by_digest(linked.items()) != _by_digest(stored.chunks.items()) or any(
        chunks.verify_size(ctx.store, status.model.namespace, name, linked[name])
        for name in linked.keys() - stored.chunks.keys()
    ):
        problem = f"the catalog's list of the chunks of {status} is damaged"
    elif marked and (problem := _state_problem(ctx, status)):
        return Finding(status, stored, indexed, problem, state_differs=True)
    return Finding(status, stored, indexed, problem)


def _stored_state(ctx: Context, status: Status) -> Status:
    if not status.mark:
        return status._replace(state=LIVE, trashed_at=None)
    mark = manifests.read_mark(ctx.store, status.model, status.number, status.mark)
    return status._replace(state=mark.state, trashed_at=mark.trashed_at, trashed_by=mark.trashed_by)


def _state_problem(ctx: Context, status: Status) -> str | None:
    try:
        state = _stored_state(ctx, status).state
    except DamagedData as damage:
        return damage.detail
    return (
        None
        if state == status.state
        else f"{status} is {state} in the store, but not in the catalog"
    )


def _repair_state(ctx: Context, status: Status) -> str:
    """The catalog takes the store's state. A mark that cannot be read is followed by a new one."""
    try:
        changed = _stored_state(ctx, status)
    except DamagedData:
        changed = status._replace(mark=status.mark + 1)
    with ctx.db.write() as tx:
        model_id = models.lock(tx, status.model)
        present = trash.named(tx, status.model, status.number)
        if present and present._replace(mark=status.mark) == status:
            trash.set_states(tx, [changed] if changed.mark else [changed._replace(mark=1)])
            models.touch(tx, model_id)
    outbox.write_marks(ctx)
    return f"the state of {status}"


def _is_kept(status: Status | None) -> bool:
    return status is not None and status.state in (LIVE, TRASHED)


def _indexed(db: Connection, status: Status) -> Manifest:
    version, files = versions.load_one(db, status.id), contents.all_files(db, status.id)
    contents.all_tensors(db, status.id)  # Reading them verifies their seals.
    if set(version.files) != {file.info for file in files}:
        raise DamagedData("the version's two lists of files differ")
    said = ("label", "description", "tags", "metrics", "source", "derivation")
    options = PushOptions(
        **{name: getattr(version, name) for name in said},
        input_shapes=list(map(tuple, version.input_shapes)),
    )
    extents = {file.info.path: file.extents for file in files}
    return Manifest.of(
        version,
        options,
        list(filter(None, [version.primary])),
        lineage.parent_names(db, status.id),
        extents,
    )


def _facts(manifest: Manifest) -> object:
    """What never changes after a push."""
    files = {file.path: file for file in manifest.files}
    return manifest.id, manifest.options.label, files, manifest.empty_folders, manifest.executables


def _by_digest(sizes: Iterable[tuple[str, int]]) -> dict[str, int]:
    """A row stands for all generations of a chunk."""
    return {ChunkName.parse(name).digest: size for name, size in sizes}


def _repair(ctx: Context, finding: Finding) -> str | None:
    """The side whose extents give the files' SHA-256 is right. The store's is tried first."""
    status, stored, indexed = finding.status, finding.stored, finding.indexed
    if finding.state_differs:
        return _repair_state(ctx, status)
    if stored and _gives_its_files(ctx, status, stored):
        with ctx.db.read() as db:  # One that was pushed as opaque may have been inspected since.
            said = subjects.read(db, f"version:{status}")
        draft, _ = reinspect.examine_or_keep(ctx, stored, said["format"] if said else OPAQUE)
        reinspect.enter_again(ctx, status, stored, draft)
        with ctx.db.write() as tx:
            namespace_id = subjects.adopt_namespace(tx, status.model.namespace)
            for name, size in sorted(stored.chunks.items()):
                chunk_rows.correct(
                    tx, chunk_rows.adopt(tx, namespace_id, name, size).id, name, size
                )
        return f"the catalog's record of {status}"
    if (
        indexed
        and _facts(indexed) != (stored and _facts(stored))
        and _gives_its_files(ctx, status, indexed)
    ):
        manifests.replace(ctx.store, indexed)
        return f"the manifest of {status}"
    return None


def _gives_its_files(ctx: Context, status: Status, manifest: Manifest) -> bool:
    with suppress(DamagedData):
        for file in manifest.files:
            digest, size = hashlib.sha256(), 0
            for piece in read_extents(ctx, status.model.namespace, file.extents):
                digest.update(piece)
                size += len(piece)
            if (digest.hexdigest(), size) != (file.sha256, file.size):
                return False
        return True
    return False


def _verify_sizes(
    ctx: Context, namespace: str, name: str, size: int, row: packing.Row | None
) -> str | None:
    """Of a chunk's object and of its bases', as far as the catalog knows them."""
    sizes = {name: (row and row.packed_size) or size}
    with ctx.db.read() as db:
        while row and row.base_digest and row.base not in sizes:
            if row := packing.find(db, namespace, row.base_digest):
                sizes[row.name] = row.packed_size or row.size
    if any(chunks.verify_size(ctx.store, namespace, *each) for each in sizes.items()):
        return chunks.verify(ctx.store, namespace, name)
    return None


def _chunk_problems(
    ctx: Context,
    status: Status,
    manifest: Manifest,
    deep: bool,
    faults: dict[tuple[str, str], str | None],
) -> list[str]:
    """`faults` has the chunks that were examined for other versions."""
    namespace, sizes = status.model.namespace, manifest.chunks
    new = [name for name in sizes if (namespace, name) not in faults]
    with ctx.db.read() as db:
        rows = {row.name: row for row in packing.of_version(db, status.id)}
    suspect = {name for name, row in rows.items() if not row.stored}

    def examine(name: str) -> str | None:
        if deep or name in suspect:
            return chunks.verify(ctx.store, namespace, name)
        return _verify_sizes(ctx, namespace, name, sizes[name], rows.get(name))

    for name, fault in zip(new, ctx.readers.ahead(examine, new, 4), strict=True):
        faults[namespace, name] = fault
        if fault:
            report_damage(ctx, namespace, name, fault)
        elif name in suspect:
            with ctx.db.write() as tx:
                chunk_rows.set_stored(tx, namespace, name, True)
    problems = [
        f"{chunks.describe(namespace, name)} is {fault}"
        for name in sizes
        if (fault := faults[namespace, name])
    ]
    with ctx.db.read() as db:
        return (
            problems if problems and _is_kept(trash.named(db, status.model, status.number)) else []
        )
