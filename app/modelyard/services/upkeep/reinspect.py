"""Reads a stored version's files again, and has the catalog say what they hold."""

from collections.abc import Iterator
from dataclasses import replace

from modelyard import formats
from modelyard.catalog import chunks, edits, events, models, subjects, trash, versions
from modelyard.catalog.chunks import Chunk
from modelyard.catalog.database import Connection
from modelyard.catalog.trash import Status
from modelyard.domain.description import OPAQUE
from modelyard.domain.events import SYSTEM
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.options import PushOptions
from modelyard.domain.states import PURGED
from modelyard.domain.upkeep import Reinspected
from modelyard.domain.versions import FileInfo, Verdict
from modelyard.errors import DamagedData, InvalidModel
from modelyard.formats import Inspection
from modelyard.runtime.context import Context
from modelyard.services.push import drafts
from modelyard.services.push.drafts import Draft
from modelyard.services.upkeep import consistency
from modelyard.services.versions.extents import load_extents
from modelyard.store import manifests
from modelyard.store.manifests import Manifest


def reinspect(ctx: Context, model: ModelName | None, ref: Ref | None) -> Reinspected:
    """Without a ref, it takes the versions that are opaque, or that older readers read."""
    consistency.verify_store(ctx)
    report = Reinspected()
    for status in _chosen(ctx, model, ref):
        with ctx.db.read() as db:
            before = versions.load_one(db, status.id)
        try:
            if manifest := manifests.read(ctx.store, status.model, status.number):
                draft = examine(ctx, manifest, before.format if before.inspected else None)
                enter_again(ctx, status, manifest, draft)
                report.versions[str(status)] = draft.version.format
        except (DamagedData, InvalidModel) as error:
            report.problems.append(f"{status} stays as it was: {error}")
    return report


def _chosen(ctx: Context, model: ModelName | None, ref: Ref | None) -> Iterator[Status]:
    with ctx.db.read() as db:
        consistency.require_sound(db)
        if model and ref:
            found = [trash.named(db, model, versions.locate(db, model, ref).number)]
        else:
            found = list(trash.unread(db, models.visible_id(db, model) if model else None))
    return filter(None, found)


def examine(ctx: Context, manifest: Manifest, format: str | None) -> Draft:
    """Verify and inspect the files. `format` is for a version that was pushed as opaque.

    Any other is read as it was at its push.
    """
    listed = sorted(manifest.files, key=lambda file: file.path)
    extents = [extent for file in listed for extent in file.extents]
    data, files, end = load_extents(ctx, manifest.model.partition("/")[0], extents), [], 0
    for file in listed:
        files.append(formats.File(file.path, data[end : (end := end + file.size)]))
    options, chosen = manifest.push_options, manifest.chosen.models if manifest.chosen else []
    if options.format == OPAQUE:
        verdict, inspection = formats.examine(files, replace(options, format=format))
    else:
        verdict, inspection = formats.examine(files, options, stored=chosen)
    found = {file.path: file.sha256 for file in verdict.files}
    for file in listed:
        if found[file.path] != file.sha256:
            raise DamagedData(f"{file.path} does not match its SHA-256")
    return _draft(manifest, verdict, inspection)


def examine_or_keep(
    ctx: Context, manifest: Manifest, format: str | None
) -> tuple[Draft, str | None]:
    """A version that cannot be read now is entered all the same. Gives the cause in that case."""
    try:
        return examine(ctx, manifest, format), None
    except (DamagedData, InvalidModel) as error:
        return unread(manifest, error.detail), error.detail


def unread(manifest: Manifest, cause: str) -> Draft:
    files = [FileInfo(file.path, file.size, file.sha256, "uninspected") for file in manifest.files]
    verdict, inspection = formats.examine([], PushOptions(format=OPAQUE))
    warnings = [f"not inspected when the catalog was rebuilt: {cause}"]
    verdict = replace(verdict, files=files, size=sum(f.size for f in files), warnings=warnings)
    return _draft(manifest, verdict, inspection)


def _draft(manifest: Manifest, verdict: Verdict, inspection: Inspection) -> Draft:
    identity = manifest.created_by, manifest.id, manifest.created_at
    model = ModelName.parse(manifest.model)
    draft = Draft.of(model, verdict, inspection, manifest.push_options, *identity)
    return draft.numbered(manifest.number, manifest.created_at)


def adopt_chunks(tx: Connection, namespace_id: int, manifest: Manifest) -> list[Chunk]:
    named = sorted(manifest.chunks.items())
    return [chunks.adopt(tx, namespace_id, name, size) for name, size in named]


def enter_again(ctx: Context, status: Status, manifest: Manifest, draft: Draft) -> None:
    """Edits since the push stay."""
    with ctx.db.write() as tx:
        models.lock(tx, status.model)
        present, name = trash.named(tx, status.model, status.number), f"version:{status}"
        if present is None or present.state == PURGED or not (said := subjects.read(tx, name)):
            return
        edited = {key: said[key] for key in edits.FIELDS}
        draft = replace(draft, version=replace(draft.version, **edited))
        used = adopt_chunks(tx, subjects.adopt_namespace(tx, status.model.namespace), manifest)
        extents = {file.path: file.extents for file in manifest.files}
        drafts.enter_again(tx, status.id, draft, extents, used)
        if (format := draft.version.format) != said["format"]:
            change = {"before": said["format"], "after": format}
            events.record(
                tx, "version.inspected", SYSTEM, status.model, status.number, format=change
            )
