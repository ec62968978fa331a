"""Layers, edges, the signature and the code of a model, from the JSON that Keras saves."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from blake3 import blake3

from modelyard.domain.description import ROOT, Dimension, Edge, Layer, Port
from modelyard.errors import InvalidModel
from modelyard.formats.allowed import allow_list
from modelyard.formats.base import MAX_LAYERS, MAX_RANK
from modelyard.formats.naming import UniqueNames, number, printable

_LIBRARY = re.compile(r"(tf_)?keras(\.\w+)*|builtins")
_UNSHOWN = ("name", "layers", "input_layers", "output_layers", "shared_object_id", "trainable")
_POOLING = re.compile(r"Global(Average|Max)Pooling[123]D")
_SAME_SHAPE = ("Activation", "Add", "BatchNormalization", "Dropout", "ReLU", "Softmax")
_MAX_ATTRIBUTE = 2000
_MAX_DEPTH = 32


class Graph:
    def __init__(self, config: Any) -> None:
        self.paths = UniqueNames("layers", MAX_LAYERS)
        self.root = Layer(self.paths.claim(ROOT), "", "Model")
        self.layers = [self.root]
        self.stored = {"": self.root}
        """By the path under which Keras 3 stores each layer's weights."""
        self.inputs: list[Port] | None = None
        self.outputs: list[Port] | None = None
        if config is not None:
            self._fill(self.root, config, "", 0)

    def _fill(self, layer: Layer, node: Any, stored: str, depth: int) -> None:
        kind, settings = _get(node, "class_name"), _get(node, "config")
        if not isinstance(kind, str) or depth > _MAX_DEPTH:
            raise InvalidModel("its configuration has a layer without a class, or nests too deeply")
        layer.type, layer.name = printable(kind), _name(node)
        if isinstance(settings, dict):
            shown = (item for item in settings.items() if item[0] not in _UNSHOWN)
            layer.attributes = {printable(key): _attribute(value) for key, value in shown}
        # Before Keras 2.2.3, the settings of a Sequential were just its layers.
        members = settings if isinstance(settings, list) else _get(settings, "layers")
        if not (isinstance(members, list) and all(_get(each, "class_name") for each in members)):
            layer.attributes |= {"layers": _attribute(members)} if members else {}
            return
        inside, uses = list[Layer](), Counter[str]()
        for member in members:
            path = _name(member) if layer is self.root else f"{layer.path}/{_name(member)}"
            inside.append(child := Layer(self.paths.claim(printable(path)), "", "", layer.path))
            self.layers.append(child)
            key = _snake_case(printable(str(member["class_name"])))
            place = f"{stored}layers/{key}{f'_{uses[key]}' if uses[key] else ''}/"
            uses[key] += 1
            self.stored[place] = child
            self._fill(child, member, place, depth + 1)
        self._connect(layer, settings, list(zip(inside, members, strict=True)))

    def _connect(self, model: Layer, settings: Any, members: list[tuple[Layer, Any]]) -> None:
        by_name = {layer.name: layer for layer, _ in members}

        by_path = {layer.path: layer for layer, _ in members}

        def named(value: Any) -> list[tuple[Layer, int]]:
            found = []
            for name, output, shape in _references(value):
                if (source := by_name.get(printable(name))) is None:
                    raise InvalidModel(f"its configuration refers to no layer {name[:200]!r}")
                if not output:
                    source.output_shape = _shape(shape) or source.output_shape
                found.append((source, output))
            return found

        sequential, before = not _get(settings, "output_layers"), None
        for layer, node in members:
            given = _shape(_get(_get(node, "build_config"), "input_shape"))
            if layer.type == "InputLayer":
                layer.output_shape = _input_shape(layer)
            if sequential and before:
                layer.inputs = [Edge(before.path)]
                before.output_shape = given or before.output_shape
            elif isinstance(calls := node.get("inbound_nodes"), list) and calls:
                layer.inputs = [Edge(each.path, output or None) for each, output in named(calls[0])]
                named(calls[1:])
                if calls[1:] or _has_constants(calls[0]):  # What edges do not say.
                    layer.attributes["@calls"] = _attribute(calls)
            source = by_path.get(layer.inputs[0].layer) if layer.inputs else None
            given = given or (source and source.output_shape) or _input_shape(layer)
            layer.output_shape = layer.output_shape or _output_shape(layer, given)
            before = layer
        if model is not self.root or not members:
            return
        if sequential:
            first, last = [(members[0][0], 0)], [(members[-1][0], 0)]
        else:
            first, last = (named(settings.get(key)) for key in ("input_layers", "output_layers"))
        self.inputs = [Port(each.name, _dtype(each), _input_shape(each)) for each, _ in first]
        self.outputs = [Port(e.name, _dtype(e), None if n else e.output_shape) for e, n in last]
        for layer, _ in first:
            layer.attributes["@inputs"] = [layer.name]
        model.attributes["inputs"] = list(map(asdict, self.inputs))
        model.attributes["@outputs"] = [[each.path, output or None] for each, output in last]


def code(*configs: Any) -> set[str]:
    found, allowed = set(), allow_list("keras")
    for node in _values(list(configs)):
        if not isinstance(name := _get(node, "class_name"), str):
            continue
        module, settings = node.get("module") or "keras", node.get("config")
        if name == "function":
            name = settings if isinstance(settings, str) else name
        if not (isinstance(module, str) and _LIBRARY.fullmatch(module)):
            found.add(f"{module}.{name}")
        elif name not in allowed:
            found.add("Lambda" if name == "__lambda__" else name)
        elif ">" in (registered := str(node.get("registered_name"))) and registered not in allowed:
            found.add(registered)
        elif isinstance(_get(settings, "vocabulary"), str):
            found.add(f"{name}, which reads a file")
    return found


def _get(node: Any, key: str) -> Any:
    return node.get(key) if isinstance(node, dict) else None


def _name(node: Any) -> str:
    name = _get(node, "name") or _get(_get(node, "config"), "name") or _get(node, "class_name")
    return printable(str(name))


def _values(document: Any) -> Iterator[Any]:
    pending = [document]
    while pending:
        yield (value := pending.pop())
        if isinstance(value, list | dict):
            pending += reversed(value.values() if isinstance(value, dict) else value)


def _references(document: Any) -> Iterator[tuple[str, int, Any]]:
    """Each tensor that is named: its layer, which output of that, and its shape if given."""
    shape = None
    for value in _values(document):
        match value:
            case {"keras_history": _}:
                shape = value.get("shape")
            case [str(name), int(), int(output), *_] if 0 <= output < MAX_LAYERS:
                yield name, output, shape


def _has_constants(call: Any) -> bool:
    args = _get(call, "args")
    plain = isinstance(args, list) and any(isinstance(each, int | float | str) for each in args)
    return plain or bool(_get(call, "kwargs"))


def _shape(value: Any) -> list[Dimension] | None:
    value = _get(value, "items") or value
    sizes = isinstance(value, list) and len(value) <= MAX_RANK
    return (
        value
        if sizes and all(n is None or (type(n) is int and 0 <= n < 2**63) for n in value)
        else None
    )


def _input_shape(layer: Layer) -> list[Dimension] | None:
    return _shape(layer.attributes.get("batch_shape") or layer.attributes.get("batch_input_shape"))


def _output_shape(layer: Layer, given: list[Dimension] | None) -> list[Dimension] | None:
    """Keras records only the shapes that layers take. These are the layers that models end in."""
    if layer.type == "Flatten" or (
        _POOLING.fullmatch(layer.type) and not layer.attributes.get("keepdims")
    ):
        return [None, None]
    if given and layer.type == "Dense":
        return _shape([*given[:-1], layer.attributes.get("units")])
    return given if layer.type in _SAME_SHAPE else None


def _dtype(layer: Layer) -> str | None:
    dtype = layer.attributes.get("dtype")
    return dtype.removeprefix("mixed_") if isinstance(dtype, str) else None


def _snake_case(name: str) -> str:
    """As Keras spells a class in the paths of weights: `Conv2D` is `conv2d`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _attribute(value: Any) -> Any:
    """A long one, such as a vocabulary, is given as its digest."""
    text = json.dumps(value := _plain(value, 0), sort_keys=True)
    return value if len(text) <= _MAX_ATTRIBUTE else {"digest": blake3(text.encode()).hexdigest()}


def _plain(value: Any, depth: int) -> Any:
    """Without what differs from save to save."""
    if depth > 3 * _MAX_DEPTH:
        raise InvalidModel("its configuration nests too deeply")
    match value:
        case {
            "class_name": "DTypePolicy" | "FloatDTypePolicy" | "Policy",
            "config": {"name": name},
        }:
            return _plain(name, depth + 1)
        case dict():
            hidden = ("module", "registered_name", "shared_object_id")
            return {printable(k): _plain(v, depth + 1) for k, v in value.items() if k not in hidden}
        case list():
            return [_plain(each, depth + 1) for each in value]
        case str() if len(value) > 1000:
            return blake3(value.encode(errors="replace")).hexdigest()
        case str():
            return printable(value)
    return number(value) if isinstance(value, float) else value
