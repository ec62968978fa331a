"""Other forms of a stored model, and new versions made from it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from modelyard import __version__
from modelyard.catalog import contents, inventory, versions
from modelyard.catalog.contents import StoredFile
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.derivation import Derivation, QuantizationReport
from modelyard.domain.names import ModelName, Ref
from modelyard.errors import InvalidModel, NotFound, Unsupported
from modelyard.formats import File, hadoop
from modelyard.formats.base import Stream, WritableFormat, blaming
from modelyard.formats.registry import FORMATS
from modelyard.formats.safetensors import layout
from modelyard.formats.values import Array
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.push import publish
from modelyard.services.push.publish import Published, Push
from modelyard.services.push.spool import Spool
from modelyard.services.versions import queries
from modelyard.services.versions.downloads import Download
from modelyard.services.versions.extents import load_extents, read_extents


class _Source(NamedTuple):
    version: Located
    format: WritableFormat
    files: list[StoredFile]
    cost: int
    """Of loading the model, and of inspecting what is made from it."""

    def load(self, ctx: Context) -> list[File]:
        namespace = self.version.model.namespace
        return [
            File(info.path, load_extents(ctx, namespace, extents), verified=True)
            for info, extents in self.files
            if info.role == "model"
        ]


def convert(ctx: Context, actor: Actor, name: ModelName, ref: Ref, form: str) -> Download:
    source = _find(ctx, actor, name, ref)
    version, forms = source.version, source.format.forms
    if form not in forms:
        raise NotFound(
            f"{version} has no form {form[:100]!r}, only {', '.join(forms)}", missing="file"
        )
    with ctx.memory.work.claim(actor.name, source.cost):
        stream = source.format.convert(source.load(ctx), form)
    filename = f"{name.name}-{version.number}-{form}"
    return Download(version, filename, f"{version.public_id}-{form}-{__version__}", [stream])


def reweight(ctx: Context, push: Push, ref: Ref, body: Spool) -> Published:
    """A new version with the tensors of a safetensors file in place of those of the same name."""
    source, files = _find(ctx, push.actor, push.model, ref), body.finish()
    cost = source.cost + costs.of_inspecting(files)
    with ctx.memory.work.claim(push.actor.name, cost, patient=True) as claim:
        arrays = _read_arrays(files)
        claim.shrink(source.cost + costs.of_rows(len(arrays)))
        written = source.format.replace_tensors(source.load(ctx), arrays)
        derivation = Derivation(source.version.number, "reweight", len(arrays))
        return _publish(ctx, push, source, written, derivation)


def _read_arrays(files: list[File]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for file in files:
        with blaming(file.path):
            found = layout.read_arrays(file)
            if repeated := next((each for each in found if each in arrays), None):
                raise InvalidModel(f"{repeated[:200]!r} is in another of the files too")
        arrays |= found
    if not arrays:
        raise InvalidModel("the safetensors file has no tensors")
    return arrays


def quantize(ctx: Context, push: Push, ref: Ref) -> tuple[Published, QuantizationReport]:
    publish.admit(ctx, push)
    source = _find(ctx, push.actor, push.model, ref)
    with ctx.memory.work.claim(push.actor.name, source.cost):
        files = source.load(ctx)
        written, layers = source.format.quantize(files)
        before, after = sum(len(f.data) for f in files), sum(s.length for s in written.values())
        changed = sum(layer.kept_dense is None for layer in layers)
        derivation = Derivation(source.version.number, "quantize", changed)
        published = _publish(ctx, push, source, written, derivation)
    return published, QuantizationReport(before, after, before - after, layers)


def _find(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> _Source:
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        files, rows = contents.all_files(db, version.id), inventory.count(db, version.id)
    format = FORMATS.get(version.format)
    if not isinstance(format, WritableFormat):
        raise Unsupported(
            f"{version} is in the format {version.format}, which Modelyard does not write"
        )
    return _Source(version, format, files, costs.of_rows(3 * rows) + costs.of_values())


def _publish(
    ctx: Context, push: Push, source: _Source, written: Mapping[str, Stream], derivation: Derivation
) -> Published:
    """The new model files and the parent's other files go through the checks of any push."""
    model, options = push.model, replace(push.options, derivation=derivation)
    if not options.input_shapes:
        with ctx.db.read() as db:
            options = replace(options, input_shapes=versions.input_shapes(db, source.version.id))
    options = replace(options, primary=next(iter(written)))
    old = [info.path for info, _ in source.files if info.role == "model"]
    outdated = {*old, *map(hadoop.checksum_path, old)}
    with Spool(ctx) as spool:
        for path, stream in written.items():
            spool.write(path, stream.produce())
        for info, extents in source.files:
            if info.path not in outdated:
                spool.write(info.path, read_extents(ctx, model.namespace, extents))
        return publish.publish(ctx, replace(push, options=options), spool)
