from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import Any

from modelyard.domain.description import ROOT, Layer, Port, Tensor
from modelyard.domain.diff import compatibility
from modelyard.domain.diff.alignment import Alignment
from modelyard.domain.diff.changes import (
    Change,
    Diff,
    Kind,
    LayerChange,
    PortChange,
    Snapshot,
    TensorChange,
)
from modelyard.domain.diff.properties import bears_on_use, properties

_SIGNATURE = ("inputs", "outputs")


def compare(old: Snapshot, new: Snapshot) -> Diff:
    a, b = old.verdict, new.verdict
    by_name = old.verdict.declared and new.verdict.declared
    layers: list[LayerChange] = []
    tensors: list[TensorChange] = []
    stated: list[Change] = []
    same = None
    if a.inspected and b.inspected:
        stated = _values(properties(a), properties(b))
        used = any(bears_on_use(each.name, each.change == "changed") for each in stated)
        same = a.fingerprint == b.fingerprint and not used
        alignment = Alignment(old, new)
        for change in _layers(old, new, alignment):
            if _is_graph(change):
                stated += _graph_properties(change)
            else:
                layers.append(change)
        tensors = list(_tensors(old, new, alignment))
    files = [
        {
            f.path: f.sha256
            for f in each.files
            if f.role != "model" or not (a.inspected and b.inspected)
        }
        for each in (a, b)
    ]
    return Diff(
        old.name,
        new.name,
        *compatibility.judge(old, new),
        same_model=same,
        inputs=_ports(a.inputs, b.inputs, by_name),
        outputs=_ports(a.outputs, b.outputs, by_name),
        layers=layers,
        tensors=tensors,
        files=_values(*files),
        metrics=_values(old.metrics, new.metrics),
        tags=_values(old.tags, new.tags),
        properties=stated,
    )


def _is_graph(change: LayerChange) -> bool:
    """The outermost layer of an ONNX model is no node, and only holds facts about the graph."""
    return change.type == "Graph" and any(
        each.name in (*_SIGNATURE, "opsets", "@outputs") for each in change.attributes
    )


def _graph_properties(change: LayerChange) -> Iterator[Change]:
    prefix = "" if change.path == ROOT else f"{change.path}/"
    for each in change.attributes:
        if each.name not in _SIGNATURE:  # Those are listed as ports.
            name = "sources of outputs" if each.name == "@outputs" else each.name
            yield replace(each, name=prefix + name)


def _kind(was: bool, now: bool) -> Kind:
    return "changed" if was and now else "removed" if was else "added"


def _values(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Change]:
    return [
        Change(name, _kind(name in old, name in new), old.get(name), new.get(name))
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]


def _ports(old: list[Port] | None, new: list[Port] | None, by_name: bool) -> list[PortChange]:
    if old is None or new is None:
        return []
    return [
        PortChange(port.name, _kind(bool(a), bool(b)), a, b)
        for a, b in compatibility.pair_ports(old, new, by_name)
        if (port := b or a) and not (a and b and replace(a, name=b.name) == b)
    ]


def _layers(old: Snapshot, new: Snapshot, alignment: Alignment) -> Iterator[LayerChange]:
    before = {
        alignment.paths[each.path]: each for each in old.layers if each.path in alignment.paths
    }
    yield from _unmatched(
        [each for each in old.layers if each.path not in alignment.paths], "removed"
    )
    yield from _unmatched([each for each in new.layers if each.path not in before], "added")
    orders = _orders(old, alignment.paths), _orders(new, before)
    for layer in new.layers:
        if earlier := before.get(layer.path):
            order = orders[0].get(earlier.path)
            if not alignment.renames and earlier == layer and order == orders[1].get(layer.path):
                continue
            was = _facts(earlier) | {"@order": order}
            facts = _facts(layer) | {"@order": orders[1].get(layer.path)}
            if changed := _values(alignment.translate(was), facts):
                changed = [replace(each, before=was.get(each.name)) for each in changed]
                yield LayerChange(layer.path, layer.type, "changed", changed)


def _orders(snapshot: Snapshot, common: Container[str]) -> dict[str | None, list[str]]:
    """The order of each layer's common children, where no edges say how they are joined."""
    joined = {
        each.parent for each in snapshot.layers if each.inputs or "@inputs" in each.attributes
    }
    orders: dict[str | None, list[str]] = {}
    for layer in snapshot.layers:
        if layer.path in common and layer.parent not in joined:
            orders.setdefault(layer.parent, []).append(layer.path)
    return orders


def _unmatched(layers: list[Layer], change: Kind) -> Iterator[LayerChange]:
    """What the framework built inside a layer comes and goes with that layer."""
    paths = {layer.path for layer in layers}
    for layer in layers:
        if not (layer.internal and layer.parent in paths):
            yield LayerChange(layer.path, layer.type, change)


def _facts(layer: Layer) -> dict[str, Any]:
    edges = [[edge.layer, edge.output] for edge in layer.inputs]
    return layer.attributes | {"@type": layer.type, "@edges": edges}


def _tensors(old: Snapshot, new: Snapshot, alignment: Alignment) -> Iterator[TensorChange]:
    before: dict[str, Tensor | None] = dict.fromkeys(tensor.key for tensor in new.tensors)
    for tensor in old.tensors:
        key, owner = alignment.translate(tensor.key), tensor.layer or ROOT
        # A name that starts with the path of a removed layer may be another layer's now.
        stale = owner not in alignment.paths and key.startswith(owner.partition("/")[0])
        if key in before and before[key] is None and not stale:
            before[key] = tensor
        else:
            yield TensorChange(tensor.name, "removed", tensor, None)
    for tensor in new.tensors:
        earlier = before[tensor.key]
        if earlier is None:
            yield TensorChange(tensor.name, "added", None, tensor)
        elif earlier.shape != tensor.shape:
            yield TensorChange(tensor.name, "reshaped", earlier, tensor)
        elif (earlier.dtype, earlier.digest) != (tensor.dtype, tensor.digest):
            yield TensorChange(tensor.name, "changed", earlier, tensor)
