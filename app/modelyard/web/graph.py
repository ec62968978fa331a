"""A picture of how data flows between layers. Containers are opened; a library does the layout."""

from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

from modelyard.domain.description import Layer

WIDTH, HEIGHT = 190, 44

_COLUMN, _ROW, _SPACING = 215, 72, 100
_SIDE_BY_SIDE = ("Concat", "ConcatTable", "ParallelTable", "MapTable", "If")
_MAX_SPAN = 4000  # The layout's time grows with the rows that all edges cross.


class Picture(NamedTuple):
    width: float
    height: float
    boxes: list[tuple[float, float, Layer]]
    paths: list[str]
    omitted: int
    """How many of the longest edges are left out."""


def flow(layers: list[Layer]) -> tuple[list[Layer], set[tuple[int, int]]]:
    """The layers that hold no others, and the edges between them. Constants would be clutter."""
    shown = {
        layer.path: layer for layer in layers if not layer.internal and layer.type != "Constant"
    }
    children: dict[str | None, list[Layer]] = defaultdict(list)
    for layer in shown.values():
        children[layer.parent if layer.parent in shown else None].append(layer)
    leaves = [layer for layer in shown.values() if not children[layer.path]]
    position = {layer.path: index for index, layer in enumerate(leaves)}
    links: list[tuple[str, str]] = []
    first = {path: {index} for path, index in position.items()}
    last = dict(first)
    # Inner containers come later in the list, so going backwards meets them first.
    for holder in (*reversed(shown.values()), None):
        inside = children[holder.path if holder else None]
        own = [(edge.layer, each.path) for each in inside for edge in each.inputs]
        if not own and not (holder and holder.type in _SIDE_BY_SIDE):
            own = [(a.path, b.path) for a, b in pairwise(inside)]
        links += own
        if holder and inside:
            feeding, fed = {a for a, _ in own}, {b for _, b in own}
            first[holder.path] = {n for e in inside if e.path not in fed for n in first[e.path]}
            last[holder.path] = {n for e in inside if e.path not in feeding for n in last[e.path]}
    edges = {(a, b) for source, to in links for a in last.get(source, ()) for b in first[to]}
    return leaves, {(a, b) for a, b in edges if a != b}


def draw(layers: list[Layer]) -> Picture | None:
    leaves, edges = flow(layers)
    if not leaves:
        return None
    ordered = sorted(edges, key=lambda edge: (abs(edge[0] - edge[1]), edge))
    spans = accumulate(abs(a - b) for a, b in ordered)
    kept = [edge for edge, span in zip(ordered, spans, strict=True) if span <= _MAX_SPAN]
    places, segments = _place(len(leaves), kept)
    paths = []
    for a, b in segments:
        (x1, y1), (x2, y2) = places[a], places[b]
        y1, y2 = y1 + HEIGHT / 2, y2 - HEIGHT / 2
        through = f"v{HEIGHT}" if b >= len(leaves) else ""  # A bend in a long edge, not a layer.
        paths.append(f"M{x1},{y1}C{x1},{y2} {x2},{y1} {x2},{y2}{through}")
    boxes = [
        (places[n][0] - WIDTH / 2, places[n][1] - HEIGHT / 2, layer)
        for n, layer in enumerate(leaves)
    ]
    width, height = (max(axis) for axis in zip(*places.values(), strict=True))
    return Picture(width + _COLUMN / 2, height + _ROW / 2, boxes, paths, len(edges) - len(kept))


def _place(
    count: int, edges: list[tuple[int, int]]
) -> tuple[dict[int, tuple[float, float]], list[tuple[int, int]]]:
    """The centre of each layer and bend, and the segments between them."""
    from fast_sugiyama import from_edges

    # A start above all sources joins the graph's parts, and gives lone layers a place.
    sources = sorted(set(range(count)) - {b for _, b in edges})
    joined = [*edges, *((count, source) for source in sources)]
    parts = from_edges(joined, vertex_spacing=_SPACING, dummy_vertices=True)
    places: dict[int, tuple[float, float]] = {}
    segments, left = [], _COLUMN / 2
    for positions, width, _, drawn in parts:
        lines = [(int(a), int(b)) for a, b in drawn or ()]
        hidden = {count} | _bends_below(count, lines)
        visible = {int(n): at for n, at in positions if n not in hidden}
        low, top = min(x for x, _ in visible.values()), max(y for _, y in visible.values())
        for node, (x, y) in visible.items():
            across, down = (x - low) / _SPACING * _COLUMN, (top - y) / _SPACING * _ROW
            places[node] = round(left + across), round(_ROW / 2 + down)
        segments += [(a, b) for a, b in lines if a not in hidden]
        left += (width / _SPACING + 1) * _COLUMN
    return places, segments


def _bends_below(start: int, segments: list[tuple[int, int]]) -> set[int]:
    bends, after = set(), dict(segments)
    for node in (b for a, b in segments if a == start):
        while node > start:
            bends.add(node)
            node = after[node]
    return bends
