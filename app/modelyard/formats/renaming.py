"""Gives a description's layers and tensors other names, wherever they are referred to."""

from collections.abc import Callable, Mapping
from typing import Any

from modelyard.domain.description import Description, Tensor
from modelyard.formats.base import MAX_TENSORS
from modelyard.formats.naming import UniqueNames


def rename(
    model: Description, paths: Mapping[str, str], label: Callable[[Tensor], tuple[str, str]]
) -> None:
    """`paths` has the new path of each layer that moves; `label` gives a tensor's name and key."""
    names, keys, placements = {}, {}, {}
    unique = UniqueNames("tensors", MAX_TENSORS)
    for tensor in model.tensors:
        name, key = label(tensor)
        key, name = (unique.claim(name),) * 2 if key == name else (key, unique.claim(name))
        names[tensor.name], keys[tensor.key] = name, key
        placements[name] = model.placements[tensor.name]
        tensor.name, tensor.key = name, key
        tensor.layer = tensor.layer and paths.get(tensor.layer, tensor.layer)
    model.placements = placements

    def source(value: Any) -> Any:
        """A layer's output, a tensor's key, or the name of an input."""
        if isinstance(value, list):
            return [paths.get(value[0], value[0]), *value[1:]]
        return keys.get(value, value)

    for layer in model.layers:
        layer.path = paths.get(layer.path, layer.path)
        layer.parent = layer.parent and paths.get(layer.parent, layer.parent)
        for edge in layer.inputs:
            edge.layer = paths.get(edge.layer, edge.layer)
        for name, value in layer.attributes.items():
            if name.startswith(("@inputs", "@outputs")) and isinstance(value, list):
                layer.attributes[name] = list(map(source, value))
            elif isinstance(value, dict) and isinstance(value.get("tensor"), str):
                value["tensor"] = names.get(value["tensor"], value["tensor"])


def show_paths(model: Description) -> None:
    """Apply `shown_paths`, also to the tensors that are called after their layer."""
    paths, model.shown_paths = model.shown_paths, {}
    if not paths:
        return

    def label(tensor: Tensor) -> tuple[str, str]:
        old, name, key = tensor.layer, tensor.name, tensor.key
        if old and old in paths and key != name:
            key = paths[old] + key.removeprefix(old)
        elif old and old in paths and tensor.role == "constant" and name.startswith(f"{old}."):
            name = key = paths[old] + name.removeprefix(old)
        return name, key

    rename(model, paths, label)
