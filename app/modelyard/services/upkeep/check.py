"""Verifies the store against the catalog."""

from collections.abc import Iterator
from functools import partial

from modelyard.catalog import chunks, contents, garbage, lineage, models, trash, versions
from modelyard.catalog.trash import Status
from modelyard.domain.options import PushOptions
from modelyard.domain.states import LIVE, TRASHED
from modelyard.domain.upkeep import Checked
from modelyard.errors import CatalogMismatch, DamagedData
from modelyard.runtime.context import Context
from modelyard.services.upkeep import consistency
from modelyard.store import chunks as store_chunks
from modelyard.store import keys, records


def check(ctx: Context, *, deep: bool = False, repair: bool = False) -> Checked:
    """`deep` reads every byte. `repair` writes lost manifests anew from the catalog."""
    report, affected = Checked(), set[str]()
    try:
        consistency.verify_current(ctx)
    except CatalogMismatch as mismatch:
        report.problems.append(mismatch.detail)
        return report

    for row, problem in _chunk_problems(ctx, deep, report):
        with ctx.db.write() as tx:
            users = list(garbage.users_of(tx, row.id))  # None if it was purged meanwhile.
            chunks.mark_damaged(tx, row.namespace, row.name)
        if users:
            report.problems.append(f"{keys.chunk_key(row.namespace, row.name)} is {problem}")
            affected.update(users)

    with ctx.db.read() as db:
        model_ids = list(models.all_ids(db).values())
    for model_id in model_ids:
        with ctx.db.read() as db:
            kept = [each for each in trash.of_model(db, model_id) if each.state in (LIVE, TRASHED)]
        report.versions += len(kept)
        for status, found in zip(
            kept, ctx.readers.ahead(partial(_manifest_problem, ctx), kept, 4), strict=True
        ):
            if found and repair:
                _rewrite_manifest(ctx, status)
                report.repaired.append(f"the manifest of {status}")
            elif found:
                report.problems.append(f"the manifest of {status} is {found}")
                affected.add(str(status))
    report.affected_versions = sorted(affected)
    return report


def _chunk_problems(ctx: Context, deep: bool, report: Checked) -> Iterator[tuple[garbage.Row, str]]:
    def examine(row: garbage.Row) -> str | None:
        key = keys.chunk_key(row.namespace, row.name)
        if deep or not row.stored:
            data = ctx.store.get(key)
            return (
                "missing"
                if data is None
                else None
                if store_chunks.matches(row.name, data)
                else "damaged"
            )
        size = ctx.store.size(key)
        return "missing" if size is None else None if size == row.size else "damaged"

    after = 0
    while True:
        with ctx.db.read() as db:
            rows = garbage.referenced(db, after)
        if not rows:
            return
        after = rows[-1].id
        report.chunks += len(rows)
        found = zip(rows, ctx.readers.ahead(examine, rows, 4), strict=True)
        yield from ((row, problem) for row, problem in found if problem)


def _manifest_problem(ctx: Context, status: Status) -> str | None:
    key = keys.Record(status.model, status.number).key
    data = ctx.store.get(key)
    with ctx.db.read() as db:
        files = {
            info.path: (info.size, info.sha256, extents)
            for info, extents in contents.all_files(db, status.id)
        }
        present = trash.find(db, models.find_id(db, status.model) or 0, status.number)
    if present is None or present.state not in (LIVE, TRASHED):
        return None
    if data is None:
        return "missing"
    try:
        manifest = records.parse_manifest(key, data)
    except DamagedData:
        manifest = None
    agrees = (
        manifest
        and manifest.id == status.public_id
        and {f.path: f[1:] for f in manifest.files} == files
    )
    return None if agrees else "damaged"


def _rewrite_manifest(ctx: Context, status: Status) -> None:
    with ctx.db.read() as db:
        version = versions.load_one(db, status.id)
        extents = {info.path: found for info, found in contents.all_files(db, status.id)}
        shapes, parents = versions.input_shapes(db, status.id), lineage.parent_names(db, status.id)
    said = ("label", "description", "tags", "metrics", "source", "derivation", "format")
    primary = next((file.path for file in version.files if file.role == "model"), None)
    options = PushOptions(
        **{name: getattr(version, name) for name in said}, input_shapes=shapes, primary=primary
    )
    manifest = records.manifest(version, options, parents, extents)
    ctx.store.put(keys.Record(status.model, status.number).key, [manifest])
