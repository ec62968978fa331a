"""Describes the parts of a folder as one model, each inside a layer of its own."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from blake3 import blake3

from modelyard.domain.description import ROOT, Description, Layer, Port, Tensor
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS
from modelyard.formats.folders.folder import MAX_LISTED
from modelyard.formats.naming import UniqueNames
from modelyard.formats.renaming import rename, show_paths

_SUFFIXES = re.compile(r"(-\d+-of-\d+)?\.\w+(\.index\.json)?$")
# Triton and TensorFlow Serving keep each version of a model in a numbered folder.
_NUMBERED = re.compile(r"(?:(.*)/)?([0-9]{1,18})(?:/model\.savedmodel)?")


def combine(parts: Sequence[Description], fingerprints: list[str]) -> tuple[Description, str]:
    for part in parts:
        show_paths(part)
    if not parts[1:]:
        return parts[0], fingerprints[0]
    labels, superseded = _labels([part.files[0] for part in parts])
    named = sorted(zip(labels, parts, strict=True), key=lambda pair: pair[0])
    paths, names = UniqueNames("layers", MAX_LAYERS), UniqueNames("tensors", MAX_TENSORS)
    counts = [part.parameter_count for part in parts if part.parameter_count is not None]
    root = Layer(paths.claim(ROOT), "", "Folder", parameter_count=sum(counts))
    served = [(label, part) for label, part in named if label not in superseded]
    whole = Description(
        format=parts[0].format,
        files=list(dict.fromkeys(path for part in parts for path in part.files)),
        layers=[root],
        tensors=[],
        placements={},
        parameter_count=sum(counts) if counts else None,
        inputs=_ports([(label, part.inputs) for label, part in served]),
        outputs=_ports([(label, part.outputs) for label, part in served]),
        details={"models": {label: _summary(part) for label, part in named[:MAX_LISTED]}},
        declared=all(part.declared for part in parts),
    )
    for label, part in named:
        _move(part, label, paths, names)
        whole.layers += part.layers
        whole.tensors += part.tensors
        whole.placements |= part.placements
    text = json.dumps(sorted(zip(labels, fingerprints, strict=True)))
    return whole, blake3(text.encode()).hexdigest()


def _labels(mains: list[str]) -> tuple[list[str], set[str]]:
    """A part is called as its folder if it is alone there. Also gives the outdated ones."""
    folders = [posixpath.dirname(path) for path in mains]
    sharing, newest = Counter(folders), dict[str, int]()
    for each in filter(None, map(_NUMBERED.fullmatch, folders)):
        newest[each[1]] = max(int(each[2]), newest.get(each[1], -1))
    labels, superseded, unique = [], set(), UniqueNames("models", MAX_LAYERS)
    for path, folder in zip(mains, folders, strict=True):
        alone, match = sharing[folder] == 1, _NUMBERED.fullmatch(folder)
        old = match and int(match[2]) < newest[match[1]]
        if match and not old:
            folder = match[1] or "latest"
        stem = _SUFFIXES.sub("", posixpath.basename(path))
        labels.append(unique.claim((folder if alone else posixpath.join(folder, stem)) or "model"))
        if old:
            superseded.add(labels[-1])
    return labels, superseded


def _ports(named: list[tuple[str, list[Port] | None]]) -> list[Port] | None:
    if not named[1:]:
        return named[0][1]
    if any(ports is None for _, ports in named):
        return None
    return [
        # Each model has symbols of its own.
        replace(
            port,
            name=f"{label}/{port.name}",
            shape=port.shape and [f"{label}/{n}" if isinstance(n, str) else n for n in port.shape],
        )
        for label, ports in named
        for port in ports or ()
    ]


def _summary(part: Description) -> dict[str, object]:
    kept = {k: value for k, value in part.details.items() if k in ("task", "labels", "metadata")}
    facts = {"file": part.files[0], "format": part.format, "parameter_count": part.parameter_count}
    return {**facts, **kept}


def _move(part: Description, label: str, paths: UniqueNames, names: UniqueNames) -> None:
    def tensor_label(tensor: Tensor) -> tuple[str, str]:
        name = names.claim(f"{label}/{tensor.name}")
        return name, name if tensor.key == tensor.name else f"{label}/{tensor.key}"

    part.layers = part.layers or [Layer(ROOT, "", part.format)]
    moved = {
        layer.path: paths.claim(label if layer.path == ROOT else f"{label}/{layer.path}")
        for layer in part.layers
    }
    for tensor in part.tensors:
        tensor.layer = tensor.layer or ROOT
    rename(part, moved, tensor_label)
    part.layers[0].name, part.layers[0].parent = label, ROOT
