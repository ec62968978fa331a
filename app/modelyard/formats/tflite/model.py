"""A model's operators, constants and signature. Field numbers are those of its schema."""

import json
import math
from dataclasses import asdict, dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from blake3 import blake3

from modelyard.domain.description import (
    ROOT,
    Description,
    Dimension,
    Edge,
    Layer,
    Placement,
    Port,
    Tensor,
)
from modelyard.errors import InvalidModel
from modelyard.formats import allowed, dtypes
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS, File, blaming, check_shape
from modelyard.formats.naming import UniqueNames, number
from modelyard.formats.regions import Region
from modelyard.formats.tflite.flatbuffers import Buffer, Table

T = TypeVar("T")

_TYPES = (
    "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 "
    "resource variant uint32 uint16 int4 bfloat16 int2 uint4"
)
_DTYPES = dict(enumerate(_TYPES.split()))
_MAX_SHOWN = 64


@cache
def _schema() -> Any:
    """The names of the operators and their options, from tests/writers/allow_lists.py."""
    return json.loads(Path(__file__).with_name("schema.json").read_text())


@dataclass(slots=True)
class _Value:
    port: Port
    quantization: str | None
    """A digest of its scales and zero points."""
    tensor: Tensor | None = None
    source: Edge | None = None


class Reader:
    def __init__(self, file: File) -> None:
        self.buffer, self._region = Buffer(file.data), Region.whole(file)
        self._paths = UniqueNames("layers", MAX_LAYERS)
        self._names = UniqueNames("tensors", MAX_TENSORS)
        self._root = Layer(self._paths.claim(ROOT), "", "Graph")
        self._model = Description("tflite", [file.path], [self._root], [], {}, 0, declared=True)
        self._counted: set[Placement] = set()
        self._custom: set[str] = set()
        self._values = 0
        self._top = top = self.buffer.root()
        if (version := top.number(0, "I")) != 3:
            raise InvalidModel(f"its schema has version {version}, and only version 3 is read")
        self._operators = list(map(self._operator, _limited(top, 1)))
        self._buffers = list(map(self._span, _limited(top, 4)))

    def describe(self) -> Description:
        top, model, graphs = self._top, self._model, []
        for index, graph in enumerate(top.tables(2)):
            parent = self._root
            if index:
                parent = Layer(self._paths.claim(f"subgraph_{index}"), graph.text(4), "Graph", ROOT)
                model.layers.append(parent)
            graph.text(4)
            values = [self._value(each) for each in graph.tables(0)]
            inputs, outputs = ([_at(values, n) for n in graph.numbers(field)] for field in (1, 2))
            self._add_operators(parent, graph, values)
            self._root.parameter_count += parent.parameter_count if index else 0
            parent.attributes["@outputs"] = [
                each.source and [each.source.layer, each.source.output] for each in outputs
            ]
            graphs.append(values)
            if not index:
                model.inputs, model.outputs = ([e.port for e in ends] for ends in (inputs, outputs))
        if not graphs:
            raise InvalidModel("it has no graph")
        signatures = []
        for signature in islice(top.tables(7), _MAX_SHOWN):
            signatures.append(signature.text(2))
            values = _at(graphs, signature.number(4, "I"))
            named = [
                (each.text(0), _at(values, each.number(1, "I")))
                for field in (0, 1)
                for each in _limited(signature, field)
            ]
            if values is graphs[0] and not signatures[1:]:  # Callers use these names.
                self._rename({value.port.name: name for name, value in named})
        for key, ports in (("inputs", model.inputs), ("outputs", model.outputs)):
            self._root.attributes[key] = list(map(asdict, ports or ()))
        metadata = [each.text(0) for each in _limited(top, 6)][:_MAX_SHOWN]
        model.details = {"description": top.text(3), "signatures": signatures, "metadata": metadata}
        model.parameter_count, model.code = self._root.parameter_count, allowed.listed(self._custom)
        return model

    def _rename(self, names: dict[str, str]) -> None:
        ports = {
            id(port): port
            for ends in (self._model.inputs, self._model.outputs)
            for port in ends or ()
        }
        for port in ports.values():
            port.name = names.get(port.name, port.name)
        for layer in self._model.layers:
            if layer.parent == ROOT and "@inputs" in layer.attributes:
                layer.attributes["@inputs"] = [names.get(n, n) for n in layer.attributes["@inputs"]]

    def _operator(self, code: Table) -> str:
        builtin, custom = max(code.number(0, "b"), code.number(3, "i")), code.text(1)
        code.number(2, "i")
        name: str = _schema()["operators"].get(str(builtin), f"OPERATOR_{builtin}")
        if name != "CUSTOM":
            return name
        # A Flex operator is one of TensorFlow's, run by TensorFlow.
        flex = custom.startswith("Flex") and custom[4:] in allowed.allow_list("tensorflow")
        if not flex and custom != "TFLite_Detection_PostProcess":
            self._custom.add(custom)
        return custom

    def _span(self, buffer: Table) -> tuple[int, int]:
        """A model over 2 GiB has its values after the FlatBuffer."""
        start, size = buffer.number(1, "Q"), buffer.number(2, "Q")
        if start <= 1:
            return buffer.span(0)
        self.buffer.check(start, start + size)
        return start, start + size

    def _value(self, table: Table) -> _Value:
        self._values += 1
        if self._values > MAX_TENSORS:
            raise InvalidModel(f"it has more than {MAX_TENSORS:,} tensors")
        name, dtype, shape = table.text(3), _DTYPES.get(table.number(1, "b")), table.numbers(0)
        with blaming(f"tensor {name[:200]!r}"):
            sizes: list[Dimension] = [n if n >= 0 else None for n in table.numbers(7) or shape]
            check_shape([1] * len(sizes))
            value = _Value(Port(name, dtype, sizes), _quantization(table.table(4)))
            index = table.number(2, "I")
            start, end = _at(self._buffers, index) if index else (0, 0)
            if start == end:
                return value
            learnt = shape and dtype and (dtypes.is_float(dtype) or value.quantization)
            if table.table(6) or dtype not in dtypes.NAMES or dtype in (None, "string"):
                dtype, shape = "uint8", (end - start,)  # Sparse or text: listed as it is stored.
            assert dtype
            at = self._region.part(start, end).place(dtype, shape)
        name = self._names.claim(name or "tensor")
        value.tensor = Tensor(name, None, "parameter" if learnt else "constant", dtype, shape)
        self._model.tensors.append(value.tensor)
        self._model.placements[name] = at
        return value

    def _add_operators(self, parent: Layer, graph: Table, values: list[_Value]) -> None:
        prefix = "" if parent is self._root else f"{parent.path}/"
        for operator in graph.tables(3):
            kind = _at(self._operators, operator.number(0, "I"))
            inputs, outputs = (
                [_at(values, n) for n in operator.numbers(field) if n != -1] for field in (1, 2)
            )
            # An operator has no name, so it goes by that of its result.
            name = (outputs[0].port.name.partition(";")[0] if outputs else "") or kind
            layer = Layer(self._paths.claim(prefix + name), name, kind, parent.path)
            self._model.layers.append(layer)
            layer.attributes = self._options(operator)
            layer.inputs = [each.source for each in inputs if each.source]
            layer.attributes["@inputs"] = [
                None if each.source else (each.tensor or each.port).name for each in inputs
            ]
            if scales := "".join(each.quantization or "" for each in (*inputs, *outputs)):
                layer.attributes["quantization"] = _digest(scales.encode())
            shapes = [each.port.shape for each in outputs[:_MAX_SHOWN]]
            layer.output_shape = shapes[0] if len(shapes) == 1 else shapes
            for index, each in enumerate(outputs):
                each.source = Edge(layer.path, index if outputs[1:2] else None)
            for tensor in (each.tensor for each in inputs if each.tensor and not each.tensor.layer):
                tensor.layer, at = layer.path, self._model.placements[tensor.name]
                if tensor.role == "parameter" and at not in self._counted:
                    self._counted.add(at)
                    layer.parameter_count += math.prod(tensor.shape)
            parent.parameter_count += layer.parameter_count

    def _options(self, operator: Table) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for union, field in (("options", 3), ("options_2", 11)):
            table = operator.table(field + 1)
            fields = _schema()[union].get(str(operator.number(field, "B")), ())
            for index, each in enumerate(fields):
                if table and each and each[1][0] == "[":
                    short = len(data := table.data(index)) <= _MAX_SHOWN
                    found[each[0]] = (
                        list(map(number, table.numbers(index, each[1][1])))
                        if short
                        else _digest(data)
                    )
                elif table and each:
                    found[each[0]] = number(table.number(index, *each[1:]))
        if (start := operator.number(9, "Q")) > 1:
            self.buffer.check(start, start + operator.number(10, "Q"))
        if custom := operator.data(5):
            found["custom_options"] = _digest(custom)
        return found


def _quantization(table: Table | None) -> str | None:
    if table is None or not (scales := table.data(2, 4)):
        return None
    return _digest(bytes(scales) + table.data(3, 8) + str(table.number(6, "i")).encode())


def _limited(table: Table, field: int) -> list[Table]:
    start, end = table.span(field, 4)
    if (end - start) // 4 > MAX_TENSORS:
        raise InvalidModel(f"one of its lists has more than {MAX_TENSORS:,} items")
    return list(table.tables(field))


def _at(items: list[T], index: int) -> T:
    if not 0 <= index < len(items):
        raise InvalidModel(f"it is damaged: it refers to item {index:,} of {len(items):,}")
    return items[index]


def _digest(data: bytes | memoryview) -> str:
    return blake3(data).hexdigest()[:32]
