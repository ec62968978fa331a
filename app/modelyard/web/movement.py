"""Where in a model the weights moved: the movement of tensors, gathered by block."""

import math
from collections import defaultdict
from typing import NamedTuple

from modelyard.domain.diff.changes import TensorChange
from modelyard.web.outline import Box, first_opened

BLOCKS = 24


class Moved(NamedTuple):
    box: Box
    change: float
    """The mean relative change of its changed tensors, weighted by their sizes."""
    tensors: int


def measured(changes: list[TensorChange]) -> list[tuple[float, TensorChange]]:
    """The furthest first."""
    found = [
        (each.movement.relative_change, each)
        for each in changes
        if each.movement and each.movement.relative_change is not None
    ]
    return sorted(found, key=lambda pair: -pair[0])


def by_block(boxes: list[Box], changes: list[TensorChange]) -> list[Moved]:
    """In the model's own order."""
    opened = first_opened(boxes, BLOCKS)
    by_path = {box.layer.path: box for box in boxes if box.layer}
    shares = defaultdict(list)
    for change, each in measured(changes):
        if each.after:
            box = by_path.get(each.after.layer or "", boxes[0])
            block = next((up for up in reversed([*box.holders()]) if up.id not in opened), box)
            shares[block].append((change, max(1, math.prod(each.after.shape))))
    return [
        Moved(block, sum(c * n for c, n in found) / sum(n for _, n in found), len(found))
        for block, found in sorted(shares.items(), key=lambda pair: pair[0].id)
    ]
