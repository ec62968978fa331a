"""An ONNX model's nodes as layers, and its initializers as tensors."""

import math
import re
from collections import ChainMap, Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from blake3 import blake3

from modelyard.domain.description import (
    ROOT,
    Edge,
    Layer,
    Placement,
    Tensor,
    TensorRole,
    is_numbered,
)
from modelyard.errors import InvalidModel
from modelyard.formats import values
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS
from modelyard.formats.naming import UniqueNames, number, printable
from modelyard.formats.onnx import types
from modelyard.formats.onnx.repairs import DEFAULT_DOMAINS
from modelyard.formats.onnx.structure import Structure, Values, subgraphs

_SHOWN_ELEMENTS = 64  # A larger tensor in an attribute is listed with the tensors.
_SHOWN_ITEMS = 1000
_NUMBERED_VALUE = re.compile(r"\d+|(onnx::\w+|val|_v|const\w*|Constant\w*)_+\d+(_\w+)?")


@dataclass(slots=True)
class _Value:
    """What a name in a graph stands for: a node's output, an initializer, or an input."""

    edge: Edge | None = None
    tensors: tuple[Tensor, ...] = ()
    input: str | None = None

    def show(self) -> Any:
        if self.edge:
            return [self.edge.layer, self.edge.output]
        return self.tensors[0].key if self.tensors else self.input


class Layers:
    def __init__(self, structure: Structure, inferred: onnx.GraphProto, root: Layer) -> None:
        self.layers = [root]
        self.tensors: list[Tensor] = []
        self.placements: dict[str, Placement] = {}
        self._structure = structure
        self._numbered: dict[str, str] = {}  # What precedes the name in each such path.
        self._paths = UniqueNames("nodes", MAX_LAYERS)
        self._names = UniqueNames("tensors", MAX_TENSORS)
        self._paths.claim(ROOT)
        self._graph(structure.model.graph, inferred, root, "", ChainMap())
        for function in structure.model.functions:
            name = printable(f"{function.domain}.{function.name}")
            layer = Layer(self._paths.claim(f"functions/{name}"), name, "Function", ROOT)
            self.layers.append(layer)
            scope = ChainMap(
                {each: _Value(input=f"#{at}") for at, each in enumerate(function.input)}
            )
            self._nodes(function.node, {}, layer, f"{layer.path}/", scope)
            layer.attributes["@outputs"] = _outputs(function.output, scope)
            for default in function.attribute_proto:
                layer.attributes[printable(default.name)] = self._attribute(default, layer)
        self._count_parameters()

    def shown_paths(self) -> dict[str, str]:
        """Paths with the names that the file has, for nodes that an exporter only numbered."""
        if not self._numbered:
            return {}
        unique, shown = UniqueNames("nodes", MAX_LAYERS), {ROOT: ROOT}
        unique.claim(ROOT)
        # A node without a name is numbered too, and gives way to those that have one.
        named = {each.name for each in self.layers if each.parent == ROOT}
        for layer in self.layers[1:]:
            path, parent = layer.path, layer.parent or ROOT
            if layer.path in self._numbered:
                path = self._numbered[path] + layer.name
            elif not layer.name and path in named:
                path = f"unnamed/{path}"
            if parent != ROOT:
                path = shown[parent] + path.removeprefix(parent)
            shown[layer.path] = unique.claim(path)
        return {old: new for old, new in shown.items() if old != new}

    def _graph(
        self,
        graph: onnx.GraphProto,
        inferred: onnx.GraphProto,
        parent: Layer,
        prefix: str,
        outer: ChainMap[str, _Value],
    ) -> None:
        # Only the outermost graph's inputs have names that matter.
        formal = (
            f"#{len(outer.maps) - 1}.{at}" if prefix else printable(each.name)
            for at, each in enumerate(graph.input)
        )
        scope = outer.new_child(
            {
                each.name: _Value(input=label)
                for each, label in zip(graph.input, formal, strict=True)
            }
        )
        where = prefix.removeprefix(parent.path).rstrip("/")
        for each in graph.initializer:
            scope[each.name] = _Value(tensors=(self._tensor(each.name, each, "parameter"),))
        for sparse in graph.sparse_initializer:
            name = sparse.values.name
            parent.attributes[f"@shape{where}/{printable(name)}"] = list(sparse.dims)
            indices = self._tensor(f"{name}:indices", sparse.indices, "constant")
            scope[name] = _Value(tensors=(self._tensor(name, sparse.values, "parameter"), indices))
        known = types.most_specific((*inferred.value_info, *inferred.output))
        twins = list(inferred.node) if len(inferred.node) == len(graph.node) else []
        self._nodes(graph.node, known, parent, prefix, scope, twins)
        parent.attributes[f"@outputs{where}"] = _outputs(
            [each.name for each in graph.output], scope
        )

    def _nodes(
        self,
        nodes: Iterable[onnx.NodeProto],
        known: dict[str, onnx.TypeProto],
        parent: Layer,
        prefix: str,
        scope: ChainMap[str, _Value],
        twins: list[onnx.NodeProto] | None = None,
    ) -> None:
        """`twins` are the same nodes after shape inference."""
        counts = Counter[str]()
        for index, node in enumerate(nodes):
            operator, name = printable(node.op_type), printable(node.name)
            segment = name
            if not name or is_numbered(name, operator):
                counts[operator] += 1
                segment = f"{operator}_{counts[operator]}"
            domain = "" if node.domain in DEFAULT_DOMAINS else f"{printable(node.domain)}."
            layer = Layer(self._paths.claim(prefix + segment), name, domain + operator, parent.path)
            self.layers.append(layer)
            if name and name != segment:
                self._numbered[layer.path] = prefix
            self._connect(layer, node, scope)
            for attribute in node.attribute:
                layer.attributes[printable(attribute.name)] = self._attribute(attribute, layer)
            inferred = dict(subgraphs(twins[index])) if twins else {}
            for key, graph in subgraphs(node):
                inner = f"{layer.path}/{printable(key)}/"
                self._graph(graph, inferred.get(key, graph), layer, inner, scope)

            outputs = [each for each in node.output if each]
            shapes = [types.shape(known[o], inferred=True) if o in known else None for o in outputs]
            if shapes and None not in shapes:
                layer.output_shape = shapes[0] if len(shapes) == 1 else shapes
            for position, output in enumerate(node.output):
                scope[output] = _Value(Edge(layer.path, position if len(node.output) > 1 else None))

    def _connect(self, layer: Layer, node: onnx.NodeProto, scope: ChainMap[str, _Value]) -> None:
        """Edges are for other nodes' outputs; `@inputs` tells of the rest."""
        others: list[str | None] = []
        for position, name in enumerate(node.input):
            if name and name not in scope:
                raise InvalidModel(
                    f"node {layer.path!r} uses {name[:200]!r}, which nothing before it gives"
                )
            value = scope[name] if name else _Value()
            for tensor in value.tensors:
                if tensor.layer is None:
                    tensor.layer = layer.path
                    if _NUMBERED_VALUE.fullmatch(tensor.name):
                        tensor.key = f"{layer.path}:{position}"
            if value.edge:
                layer.inputs.append(value.edge)
            others.append(None if value.edge else value.show())
        if any(others):
            layer.attributes["@inputs"] = others

    def _tensor(self, name: str, message: onnx.TensorProto, role: TensorRole) -> Tensor:
        found = self._structure.values(message)
        tensor = Tensor(self._names.claim(printable(name)), None, role, found.dtype, found.shape)
        self.tensors.append(tensor)
        self.placements[tensor.name] = found.placement
        return tensor

    def _attribute(self, attribute: onnx.AttributeProto, layer: Layer) -> Any:
        if attribute.ref_attr_name:
            return {"reference": printable(attribute.ref_attr_name)}
        value = onnx.helper.get_attribute_value(attribute)
        name = f"{layer.path}.{attribute.name}"
        if not isinstance(value, list):
            return self._show(value, name, layer)
        if len(value) > _SHOWN_ITEMS and isinstance(value[0], int | float | bytes):
            # Such as the nodes of a tree ensemble.
            return {"count": len(value), "digest": blake3(repr(value).encode()).hexdigest()}
        return [self._show(item, name, layer) for item in value]

    def _show(self, value: Any, name: str, layer: Layer) -> Any:
        match value:
            case float():
                return number(float(str(np.float32(value))))
            case bytes():
                return value.decode(errors="backslashreplace")
            case onnx.TensorProto():
                found = self._structure.values(value)
                shown: dict[str, Any] = {"dtype": found.dtype, "shape": list(found.shape)}
                if math.prod(found.shape) <= _SHOWN_ELEMENTS:
                    return shown | {"values": _listed(found)}
                tensor = self._tensor(name, value, "constant")
                tensor.layer = layer.path
                return shown | {"tensor": tensor.name}
            case onnx.SparseTensorProto():
                parts = {key: getattr(value, key) for key in ("values", "indices")}
                shown = {
                    key: self._show(part, f"{name}:{key}", layer) for key, part in parts.items()
                }
                return {"shape": list(value.dims), **shown}
            case onnx.GraphProto():
                return {"graph": {"inputs": len(value.input), "outputs": len(value.output)}}
            case onnx.TypeProto():
                return {"dtype": types.dtype(value), "shape": types.shape(value)}
        return value

    def _count_parameters(self) -> None:
        """An initializer counts for the first node that uses it."""
        by_path = {layer.path: layer for layer in self.layers}
        for tensor in self.tensors:
            path: str | None = tensor.layer or ROOT
            while path and tensor.role == "parameter":
                by_path[path].parameter_count += math.prod(tensor.shape)
                path = by_path[path].parent


def _outputs(names: Iterable[str], scope: ChainMap[str, _Value]) -> list[Any]:
    if missing := [name for name in names if name not in scope]:
        raise InvalidModel(f"nothing produces the output {missing[0][:200]!r}")
    return [scope[name].show() for name in names]


def _listed(found: Values) -> list[Any]:
    flat = values.block(found.array(), 0) if math.prod(found.shape) else np.empty(0)
    if flat.dtype.kind in "Oc":
        return [
            item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)
            for item in flat
        ]
    return [number(item) if isinstance(item, float) else item for item in flat.tolist()]
