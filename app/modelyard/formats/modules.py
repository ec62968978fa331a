"""Layers for formats that only name their tensors: `a.b.weight` lies in `a.b`, inside `a`."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from modelyard.domain.description import ROOT, Layer, Placement, Tensor, TensorRole
from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS
from modelyard.formats.naming import UniqueNames, printable
from modelyard.formats.sorting import in_order

_MAX_DEPTH = 32
_DIGITS = re.compile(r"[0-9]+")


class Entry(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    placement: Placement
    role: TensorRole = "parameter"


class Modules(NamedTuple):
    layers: list[Layer]
    """The first is the root, which has the count of all parameters."""
    tensors: list[Tensor]
    placements: dict[str, Placement]


def join_shards(shards: Iterable[Mapping[str, Entry]]) -> Mapping[str, Entry]:
    first, *others = shards
    if not others:
        return first
    entries = dict(first)
    for shard in others:
        for name, entry in shard.items():
            if (earlier := entries.setdefault(name, entry)) is not entry:
                files = f"{earlier.placement.file} and {entry.placement.file}"
                raise InvalidModel(f"{name[:200]!r} is in both {files}")
    return entries


def from_names(entries: Mapping[str, Entry], separator: str = ".") -> Modules:
    """Values that several names share are counted for the first of them."""
    paths, names = UniqueNames("layers", MAX_LAYERS), UniqueNames("tensors", MAX_TENSORS)
    root = Layer(paths.claim(ROOT), "", "Module")
    layers, counted = {"": root}, set[Placement]()
    tensors, placements = [], {}
    for original in in_order(entries, _natural):
        dtype, shape, placement, role = entries[original]
        name = names.claim(printable(original))
        count, layer, prefix = 0, root, ""
        if role == "parameter" and placement not in counted and (count := math.prod(shape)):
            counted.add(placement)
        root.parameter_count += count
        for part in name.split(separator, _MAX_DEPTH)[:-1]:
            prefix += part + separator
            if prefix not in layers:
                layers[prefix] = Layer(paths.claim(prefix[:-1] or ROOT), part, "Module", layer.path)
            layer = layers[prefix]
            layer.parameter_count += count
        tensors.append(Tensor(name, layer.path, role, dtype, shape))
        placements[name] = placement
    return Modules(list(layers.values()), tensors, placements)


def _natural(name: str) -> tuple[str, str]:
    """An order that does not depend on how the tensors were sharded, with 2 before 10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name[:1000]), name
