"""Looking into a version: layers and tensors by name, text files, and its family."""

import codecs
from collections.abc import Iterator
from contextlib import closing, contextmanager

from modelyard.catalog import browsing, inventory, lineage, models, namespaces
from modelyard.domain.access import Actor, Role
from modelyard.domain.browsing import INPUTS, Family, Footprint, Preview, Wiring
from modelyard.domain.description import Layer, Port, Tensor
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.versions import Relative
from modelyard.errors import NotFound
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.versions import downloads, queries

MOST_LAYERS = 20_000
MOST_INPUTS = 100
PREVIEW_BYTES = 256 << 10


@contextmanager
def all_layers(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Iterator[list[Layer]]:
    """With room to work on them. A model with too many to hold at once gives none."""
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        rows = min(inventory.count(db, version.id), MOST_LAYERS)
    with ctx.memory.work.claim(actor.name, costs.of_rows(rows)):
        with ctx.db.read() as db:
            layers = browsing.all_layers(db, version.id, MOST_LAYERS)
        yield layers


def find_layers(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, words: list[str], window: Window
) -> Page[Layer]:
    with ctx.db.read() as db:
        return browsing.find_layers(db, queries.locate(db, actor, name, ref).id, words, window)


def find_tensors(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, words: list[str], window: Window
) -> Page[Tensor]:
    with ctx.db.read() as db:
        return browsing.find_tensors(db, queries.locate(db, actor, name, ref).id, words, window)


def wiring(ctx: Context, actor: Actor, name: ModelName, ref: Ref, path: str) -> Wiring:
    """A layer with what it takes in, in order, and its tensors."""
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        layer = browsing.layers_at(db, version.id, [path]).get(path)
        if layer is None:
            raise NotFound(f"{version} has no layer {path[:200]!r}", missing="layer")
        edges = [edge.layer for edge in layer.inputs[:MOST_INPUTS]]
        slots = layer.attributes.get(INPUTS, [None] * len(edges))[:MOST_INPUTS]
        sources = browsing.layers_at(db, version.id, edges)
        tensors = browsing.tensors_of(
            db, version.id, path, list(filter(None, slots)), 2 * MOST_INPUTS
        )
    feeding = (sources[each] for each in edges if each in sources)
    by_key = {tensor.key: tensor for tensor in tensors}
    inputs: list[Layer | Tensor | Port | None] = [
        next(feeding, None) if slot is None else by_key.get(slot) or Port(slot, None, None)
        for slot in slots
    ]
    return Wiring(layer, list(filter(None, inputs)), tensors)


def preview(ctx: Context, actor: Actor, name: ModelName, ref: Ref, path: str) -> Preview:
    """The start of a file, if it is UTF-8."""
    download = downloads.file(ctx, actor, name, ref, path)
    with (
        ctx.memory.work.claim(actor.name, costs.of_values()),
        closing(downloads.read(ctx, download, 0, PREVIEW_BYTES)) as pieces,
    ):
        start = b"".join(pieces)
    whole = len(start) == download.size
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(start, final=whole)
    except UnicodeDecodeError:
        return Preview(None, whole)
    return Preview(None if "\0" in text else text, whole)


def footprint(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Footprint:
    with ctx.db.read() as db:
        return browsing.footprint(db, queries.locate(db, actor, name, ref).id)


def family(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Family:
    with ctx.db.read() as db:
        version = queries.locate(db, actor, name, ref)
        own = Relative(str(name), version.number)
        return lineage.family(db, version.id, own, namespaces.scope(db, actor))


def recent_metrics(
    ctx: Context, actor: Actor, name: ModelName, last: int, count: int
) -> dict[int, dict[str, float]]:
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        return browsing.recent_metrics(db, models.visible_id(db, name), last, count)
