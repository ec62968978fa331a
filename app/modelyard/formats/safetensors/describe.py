"""The format has no structure, so layers are made from the dotted names of the tensors."""

import math
import re
from collections.abc import Mapping
from itertools import islice

from modelyard.domain.description import ROOT, Description, Layer, Tensor
from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS, InputShapes
from modelyard.formats.naming import UniqueNames, printable
from modelyard.formats.safetensors.layout import Entry, Header

_MAX_METADATA = 100
_MAX_DEPTH = 32
_DIGITS = re.compile(r"[0-9]+")


def describe(
    files: list[str], headers: Mapping[str, Header], input_shapes: InputShapes
) -> Description:
    entries: dict[str, Entry] = {}
    for path, header in headers.items():
        for name, entry in header.entries.items():
            if (first := entries.setdefault(name, entry)) is not entry:
                raise InvalidModel(f"{name[:200]!r} is in both {first.placement.file} and {path}")

    paths, names = UniqueNames("layers", MAX_LAYERS), UniqueNames("tensors", MAX_TENSORS)
    root = Layer(paths.claim(ROOT), "", "Module")
    layers = {"": root}
    tensors, placements = [], {}
    # In an order that does not depend on how the tensors were sharded: 2 before 10.
    for original in sorted(
        entries, key=lambda n: (_DIGITS.sub(lambda m: m[0].zfill(20), n[:1000]), n)
    ):
        dtype, shape, placement = entries[original]
        name = names.claim(printable(original))
        count, layer, prefix = math.prod(shape), root, ""
        root.parameter_count += count
        for part in name.split(".", _MAX_DEPTH)[:-1]:
            prefix += f"{part}."
            if prefix not in layers:
                layers[prefix] = Layer(paths.claim(prefix[:-1] or ROOT), part, "Module", layer.path)
            layer = layers[prefix]
            layer.parameter_count += count
        tensors.append(Tensor(name, layer.path, "parameter", dtype, shape))
        placements[name] = placement

    metadata = {key: text for header in headers.values() for key, text in header.metadata.items()}
    shown = islice(sorted(metadata.items()), _MAX_METADATA)
    return Description(
        format="safetensors",
        files=files,
        layers=list(layers.values()),
        tensors=tensors,
        placements=placements,
        parameter_count=root.parameter_count,
        details={
            "shards": len(headers),
            "metadata": {printable(k): printable(v) for k, v in shown},
        },
        warnings=["input_shape is not used: safetensors records no inputs"] if input_shapes else [],
    )
