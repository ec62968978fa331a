"""A GraphDef as layers: its nodes, and the functions that they call."""

import math
import re
import struct
from itertools import islice
from typing import Any

from blake3 import blake3

from modelyard.domain.description import ROOT, Edge, Layer, Placement, Tensor, TensorRole
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values
from modelyard.formats.allowed import allow_list
from modelyard.formats.base import MAX_LAYERS, File, blaming, check_shape
from modelyard.formats.naming import UniqueNames, number, printable
from modelyard.formats.tensorflow.messages import Message, dtype_of

_MAX_ITEMS = 64
_MAX_REPEATED = 4096  # A constant may give one value for all its elements.
_SERIAL = re.compile(r"(?<=.)_[0-9]+$")  # Functions are numbered as the process went along.
_BOOKKEEPING = re.compile(r"__inference__traced_(save|restore)")
_FIXED = {"float32": 5, "float64": 6, "complex64": 9, "complex128": 12}
_VARINTS = {"int64": 10, "bool": 11, "float16": 13, "bfloat16": 13, "uint32": 16, "uint64": 17}
_INT_VAL = 7


class Graph:
    def __init__(self, file: File, graph: Message, frozen: bool) -> None:
        self._file, self._frozen = file, frozen
        self._paths = UniqueNames("layers", MAX_LAYERS)
        self.root = Layer(self._paths.claim(ROOT), "", "Graph")
        self.layers, self.tensors = [self.root], list[Tensor]()
        self.placements: dict[str, Placement] = {}
        self._functions = {each.message(1).text(1): each for each in _functions(graph)}
        self._called: dict[str, Layer] = {}
        self._pending: list[str] = []
        self.nodes = self._add_nodes(self.root, graph, 1)
        """Those outside functions, by name."""
        for name in self._pending:
            self.layers.append(layer := self._called[name])
            if not layer.internal:
                self._add_nodes(layer, self._functions[name], 3)
            self.root.parameter_count += layer.parameter_count

    def _add_nodes(self, parent: Layer, holder: Message, field: int) -> dict[str, Layer]:
        prefix = "" if parent is self.root else f"{parent.path}/"
        nodes, sources = dict[str, Layer](), list[tuple[Layer, list[str]]]()
        for node in holder.messages(field):
            name, operator = node.text(1), node.text(2)
            if not (name and operator) or name in nodes:
                raise InvalidModel(f"it is damaged: node {name[:200]!r} repeats or has no operator")
            kind = self._call(operator) if operator in self._functions else operator
            nodes[name] = layer = Layer(
                self._paths.claim(printable(prefix + name)), name, kind, parent.path
            )
            self.layers.append(layer)
            sources.append((layer, node.texts(3)))
            with blaming(f"node {name[:200]!r}"):
                self._add_attributes(layer, node)
            parent.parameter_count += layer.parameter_count
        for layer, inputs in sources:
            for text in inputs:
                name, *rest = text.removeprefix("^").split(":")
                if name in nodes and text[0] != "^":
                    output = int(rest[-1][:9]) if rest and rest[-1].isdecimal() else 0
                    layer.inputs.append(Edge(nodes[name].path, output or None))
                elif name not in nodes and parent is self.root:
                    raise InvalidModel(
                        f"node {layer.name[:200]!r} needs {name[:200]!r}, which is missing"
                    )
        return nodes

    def _call(self, function: str) -> str:
        """The path of a function, which is listed from its first use on."""
        if function not in self._functions:
            return _SERIAL.sub("", function)
        if function not in self._called:
            name = _SERIAL.sub("", function)
            internal = bool(_BOOKKEEPING.match(name))
            self._called[function] = Layer(
                self._paths.claim(name), name, "Function", ROOT, internal=internal
            )
            self._pending.append(function)
        return self._called[function].path

    def _add_attributes(self, layer: Layer, node: Message) -> None:
        for key, value in node.entries(5):
            if key == "_output_shapes":
                shapes = [each.shape() for each in islice(value.message(1).messages(7), _MAX_ITEMS)]
                layer.output_shape = shapes[0] if len(shapes) == 1 else shapes or None
            elif key == "value" and 8 in value and self._add_constant(layer, value.message(8)):
                pass
            elif (
                not key.startswith("_") and key != "config_proto"
            ):  # That is of the saving machine.
                layer.attributes[key] = self._attribute(value)

    def _attribute(self, value: Message) -> Any:
        if 1 in value:  # A list, whose fields have the numbers of the single values.
            found = self._values(value.message(1), functions=9)
            return found if len(found) <= _MAX_ITEMS else _digest(value.data(1))
        return _digest(value.data(8)) if 8 in value else next(iter(self._values(value, 10)), None)

    def _values(self, holder: Message, functions: int) -> list[Any]:
        most = _MAX_ITEMS + 1
        floats = holder.data(4)[: 4 * most]
        return [
            *holder.texts(2)[:most],
            *islice(holder.integers(3), most),
            *map(number, struct.unpack_from(f"<{len(floats) // 4}f", floats)),
            *map(bool, islice(holder.integers(5), most)),
            *map(dtype_of, islice(holder.integers(6), most)),
            *(each.shape() for each in islice(holder.messages(7), most)),
            *(self._call(each.text(1)) for each in holder.messages(functions)),
        ]

    def _add_constant(self, layer: Layer, tensor: Message) -> bool:
        """Whether it is listed as a tensor. In a SavedModel, small ones are only attributes."""
        dtype, shape = tensor.dtype(1) or "", tensor.message(2).sizes()
        check_shape(shape)
        count, layer.output_shape = math.prod(shape), list(shape)
        numeric = dtype in dtypes.NAMES and dtype != "string" and dtype not in dtypes.PACKED_BITS
        at = self._place(tensor, dtype, shape) if numeric else None
        if at is None or not (self._frozen or count > _MAX_ITEMS):
            return False
        role: TensorRole = "constant"
        if shape and (dtypes.is_float(dtype) or dtype.endswith("int8")) and at.strides is None:
            role, layer.parameter_count = "parameter", count
        self.tensors.append(Tensor(layer.path, layer.path, role, dtype, shape))
        self.placements[layer.path] = at
        return True

    def _place(self, tensor: Message, dtype: str, shape: tuple[int, ...]) -> Placement | None:
        count = math.prod(shape)
        if content := tensor.data(4):
            if not tensor.spans(4) or len(content) != dtypes.byte_size(dtype, count):
                raise InvalidModel(f"its {len(content):,} bytes do not fit its shape {list(shape)}")
            return Placement(self._file.path, *tensor.spans(4)[-1])
        spans = tensor.spans(_FIXED.get(dtype) or _VARINTS.get(dtype, _INT_VAL))
        if len(spans) != 1:
            return None
        ((start, end),), fixed = spans, dtype in _FIXED
        at = Placement(self._file.path, start, end, "little" if fixed else "varint")
        data = self._file.data[start:end]
        given = len(data) / dtypes.byte_size(dtype, 1) if fixed else values.count_varints(data)
        if given == 1 < count <= _MAX_REPEATED:
            return at._replace(strides=(0,) * len(shape))
        return at if given == count else None


def code(graph: Message) -> set[str]:
    """The operators outside the allow-list, in every function, since loading runs some."""
    used, defined = {node.text(2) for node in graph.messages(1)}, set()
    for function in _functions(graph):
        defined.add(function.message(1).text(1))
        used |= {node.text(2) for node in function.messages(3)}
    # A function cannot take the name of an operator, and those start with a capital.
    own = {name for name in defined if not re.fullmatch(r"_?[A-Z][A-Za-z0-9]*", name)}
    return used - own - allow_list("tensorflow")


def _functions(graph: Message) -> list[Message]:
    return list(graph.message(2).messages(1))


def _digest(data: memoryview) -> dict[str, str]:
    return {"digest": blake3(data).hexdigest()[:32]}
