"""A model's layers as boxes within boxes, and how data flows between them.

An exporter lists a transformer's nodes flat, but their names say where they belong:
`/encoder/layer.4/attention/MatMul` is put in the blocks `encoder`, `layer.4` and `attention`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from typing import Any

from modelyard.domain.browsing import INPUTS, OUTPUTS
from modelyard.domain.description import ROOT, Layer, Port
from modelyard.domain.versions import Version
from modelyard.web import wording

CROWD, RUN = 64, 32
"""A box with more than a crowd in it has them in runs."""

MOST_EDGES = 100_000

_DEEPEST_NAME = 12
_SIDE_BY_SIDE = ("Concat", "ConcatTable", "ParallelTable", "MapTable")


@dataclass(slots=True, eq=False)
class Box:
    name: str
    """Within the box that holds it."""
    layer: Layer | None = None
    """None for a block that only names have made."""
    inside: list["Box"] = field(default_factory=list)
    id: int = 0
    holder: "Box | None" = None
    parameters: int = 0
    leaves: int = 1

    def holders(self) -> Iterator["Box"]:
        box = self
        while box.holder:
            yield (box := box.holder)

    @property
    def title(self) -> str:
        if self.layer and self.holder:
            return self.layer.path
        named = [box.name for box in (self, *self.holders()) if box.holder]
        return "/".join(reversed(named)) or "the model"


def fold(layers: list[Layer]) -> list[Box]:
    """Each box is at the index of its id, before those inside it. Constants would be clutter."""
    root = Box("", layers[0] if layers else None)
    by_path, blocks = {ROOT: root}, dict[tuple[Box, str], Box]()
    for layer in layers[1:]:
        holder = by_path.get(layer.parent or ROOT, root)
        if layer.internal or layer.type == "Constant":
            by_path[layer.path] = holder
            continue
        path = layer.path.removeprefix(f"{layer.parent}/").removeprefix(f"{layer.parent}.")
        *folders, last = path.strip("/").split("/", _DEEPEST_NAME)
        for name in folders:
            if (holder, name) not in blocks:
                holder.inside.append(blocks.setdefault((holder, name), Box(name)))
            holder = blocks[holder, name]
        by_path[layer.path] = Box(layer.name.rpartition("/")[2] or last, layer)
        holder.inside.append(by_path[layer.path])

    if blocks:
        root.inside = list(_without_chores(root.inside))
    boxes, waiting = [], [root]
    while waiting:
        boxes.append(box := waiting.pop())
        box.id = len(boxes) - 1
        if box.inside:
            box.inside = _in_runs(list(map(_unwrapped, box.inside)))
            for each in box.inside:
                each.holder = box
            waiting += reversed(box.inside)
    for box in reversed(boxes):
        if box.inside:
            box.leaves = sum(each.leaves for each in box.inside)
            box.parameters = sum(each.parameters for each in box.inside)
        if box.layer:
            box.parameters = box.layer.parameter_count
    return boxes


def _without_chores(boxes: list[Box]) -> Iterator[Box]:
    """Beside its blocks, a model has runs of steps with no weights, as for preparing a mask."""

    def is_chore(box: Box) -> bool:
        return box.layer is not None and not (box.inside or box.layer.parameter_count)

    for chores, group in groupby(boxes, is_chore):
        run = list(group)
        yield from [Box(_span(run), None, run)] if chores and run[3:] else run


def _unwrapped(box: Box) -> Box:
    """A block with one box in it would only be one more click."""
    while not box.layer and len(box.inside) == 1:
        box.inside[0].name = f"{box.name}/{box.inside[0].name}"
        box = box.inside[0]
    return box


def _in_runs(boxes: list[Box]) -> list[Box]:
    while len(boxes) > CROWD:
        runs = (boxes[start : start + RUN] for start in range(0, len(boxes), RUN))
        boxes = [Box(_span(run), None, run) if run[1:] else run[0] for run in runs]
    return boxes


def _span(run: list[Box]) -> str:
    return f"{run[0].name.partition(' … ')[0]} … {run[-1].name.rpartition(' … ')[2]}"


def first_opened(boxes: list[Box], room: int) -> set[int]:
    """The boxes to open so that about `room` are seen: the largest, and like ones all or none."""
    opened, seen = {0}, list(boxes[0].inside)
    while closed := [box for box in seen if box.inside]:
        largest = max(box.leaves for box in closed)
        chosen = [box for box in closed if box.leaves >= 0.8 * largest]
        if seen[1:] and len(seen) + sum(len(box.inside) - 1 for box in chosen) > room:
            break
        opened |= {box.id for box in chosen}
        seen = [each for box in seen for each in (box.inside if box.id in opened else [box])]
    return opened


def graph(version: Version, layers: list[Layer], room: int) -> dict[str, Any]:
    """What the graph's script draws. The model's inputs and outputs follow the boxes."""
    boxes = fold(layers)
    drawn = [_drawn(box) for box in boxes]
    flow = _Flow(boxes, chained=version.format == "bigdl")
    edges = set(islice(flow.edges(), MOST_EDGES))
    # In a folder of several models, the name of each one's input starts with that of the model.
    several = layers[0].type == "Folder"
    takers = defaultdict[str, list[int]](list)
    for layer in filter(None, (box.layer for box in boxes)):
        prefix = f"{layer.path.partition('/')[0]}/" if several else ""
        for name in filter(None, layer.attributes.get(INPUTS, ())):
            takers[f"{prefix}{name}"] += flow.first[layer.path]
    tops = [layer for layer in layers if layer.parent == ROOT] if several else layers[:1]
    givers = [giver for layer in tops for giver in layer.attributes.get(OUTPUTS, ())]
    inputs, outputs = version.inputs or [], version.outputs or []
    told = any(port.name in takers for port in inputs)
    for at, port in enumerate(inputs):
        ends = takers[port.name] if told else _share(flow.first[ROOT], at, len(inputs))
        edges |= {(len(drawn), end) for end in ends}
        drawn.append(_port("input", port))
    for at, port in enumerate(outputs):
        if len(givers) == len(outputs):
            ends = flow.last.get(givers[at][0], []) if isinstance(givers[at], list) else []
        else:
            ends = _share(flow.last[ROOT], at, len(outputs))
        edges |= {(end, len(drawn)) for end in ends}
        drawn.append(_port("output", port))
    return {"boxes": drawn, "edges": sorted(edges), "opened": sorted(first_opened(boxes, room))}


def _share(ends: list[int], at: int, ports: int) -> list[int]:
    return ends[at : at + 1] if len(ends) == ports else ends[:CROWD]


def _drawn(box: Box) -> dict[str, Any]:
    layer = box.layer
    return {
        "name": box.name,
        "holder": box.holder.id if box.holder else None,
        "parameters": box.parameters,
        "leaves": box.leaves if box.inside else None,
        "path": layer and layer.path,
        "type": layer and layer.type,
        "shape": wording.shape(layer.output_shape)
        if layer and layer.output_shape is not None
        else None,
    }


def _port(kind: str, port: Port) -> dict[str, Any]:
    return {"name": port.name or kind, "holder": 0, "port": kind, "shape": wording.typed(port)}


class _Flow:
    """Edges between the boxes that hold no others. One that meets a container goes on inside it."""

    def __init__(self, boxes: list[Box], *, chained: bool) -> None:
        """If `chained`, the layers of a container without edges run one after another."""
        layers = {box.layer.path: box.layer for box in boxes if box.layer}
        inside = defaultdict(list)
        for layer in layers.values():
            inside[layer.parent].append(layer)
        self.first = {box.layer.path: [box.id] for box in boxes if box.layer}
        self.last = dict(self.first)
        self._links: list[tuple[str, str]] = []
        for holder in reversed(layers.values()):  # Inner containers first.
            if not (held := inside.get(holder.path)):
                continue
            own = [(e.layer, each.path) for each in held for e in each.inputs if e.layer in layers]
            if chained and not own and holder.type not in _SIDE_BY_SIDE:
                own = [(a.path, b.path) for a, b in pairwise(held)]
            self._links += own
            feeding, fed = {a for a, _ in own}, {b for _, b in own}
            starts = (each.path for each in held if each.path not in fed)
            ends = (each.path for each in held if each.path not in feeding)
            self.first[holder.path] = [n for path in starts for n in self.first[path]]
            self.last[holder.path] = [n for path in ends for n in self.last[path]]

    def edges(self) -> Iterator[tuple[int, int]]:
        for source, target in self._links:
            yield from ((a, b) for a in self.last[source] for b in self.first[target] if a != b)
