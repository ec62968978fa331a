"""Checks an ONNX model, and puts it in format-neutral terms."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import onnx

from modelyard.domain.description import ROOT, Description, Layer, show_shape
from modelyard.errors import InvalidModel, sample
from modelyard.formats.base import InputShapes
from modelyard.formats.naming import printable
from modelyard.formats.onnx import checker, types
from modelyard.formats.onnx.layers import DEFAULT_DOMAINS, Layers
from modelyard.formats.onnx.structure import Structure, all_nodes

_MAX_METADATA = 100
_NEWEST_OPSETS: dict[str, int] = {
    domain or "ai.onnx": versions[1]
    for domain, versions in onnx.defs.C.schema_version_map().items()
}
# ONNX Runtime's optimizer writes these operators of its own into the default domain.
_RUNTIME_OPERATORS = {"SimplifiedLayerNormalization": 2**63, "LayerNormalization": 17}
_RUNTIME_DOMAIN = "com.microsoft"


def describe(structure: Structure, input_shapes: InputShapes = ()) -> Description:
    model, graph = structure.model, structure.model.graph
    opsets = {printable(each.domain) or "ai.onnx": each.version for each in model.opset_import}
    inputs = [types.port(each) for each in _inputs(graph)]
    outputs = [types.port(each) for each in graph.output]
    inferred, warnings = _check(model, opsets, input_shapes)

    declared = {"inputs": list(map(asdict, inputs)), "outputs": list(map(asdict, outputs))}
    root = Layer(ROOT, printable(graph.name), "Graph", attributes=declared | {"opsets": opsets})
    found = Layers(structure, inferred, root)
    metadata = model.metadata_props[:_MAX_METADATA]
    details: dict[str, Any] = {
        "ir_version": model.ir_version,
        "opsets": opsets,
        "producer": printable(f"{model.producer_name} {model.producer_version}".strip()) or None,
        "metadata": {printable(each.key): printable(each.value) for each in metadata},
    }
    return Description(
        format="onnx",
        files=structure.files,
        layers=found.layers,
        tensors=found.tensors,
        placements=found.placements,
        parameter_count=root.parameter_count,
        inputs=inputs,
        outputs=outputs,
        details=details,
        warnings=warnings,
        declared=True,
        ordered=False,
    )


def _inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Older exporters list the initializers as inputs too."""
    weights = {each.name for each in graph.initializer}
    weights |= {each.values.name for each in graph.sparse_initializer}
    return [each for each in graph.input if each.name not in weights]


def _check(
    original: onnx.ModelProto, opsets: dict[str, int], input_shapes: InputShapes
) -> tuple[onnx.GraphProto, list[str]]:
    """Run the checker and shape inference on a copy that they can judge."""
    model, warnings = onnx.ModelProto(), []
    model.CopyFrom(original)
    used = {node.domain or "ai.onnx" for node in _every_node(model)}
    newer = [f"{d} {v}" for d, v in opsets.items() if d in used and v > _NEWEST_OPSETS.get(d, v)]
    if model.ir_version > onnx.IR_VERSION:
        newer.append(f"IR version {model.ir_version}")
        model.ir_version = onnx.IR_VERSION
    if newer:
        warnings.append(f"uses {sample(newer)}, newer than onnx {onnx.__version__} knows")
    if custom := _custom_operators(model, opsets):
        warnings.append(f"operators outside the ONNX standard are not checked: {sample(custom)}")
    if input_shapes:
        _bind(_inputs(model.graph), input_shapes)

    error, complaint, inferred = checker.check(model.SerializeToString())
    if error and not (newer and opsets):
        raise InvalidModel(f"the ONNX checker refuses it: {error}")
    if error:
        warnings.append(f"the ONNX checker, which may be too old to tell, says: {error}")
    elif complaint and input_shapes and not _check(original, opsets, ())[1][len(warnings) :]:
        raise InvalidModel(f"input_shape does not fit: {complaint}")
    elif complaint:
        warnings.append(f"shape inference failed: {complaint}")
    return onnx.GraphProto.FromString(inferred), warnings


def _custom_operators(model: onnx.ModelProto, opsets: dict[str, int]) -> list[str]:
    """Also moves ONNX Runtime's operators to its own domain, where the checker lets them be."""
    defined = {(function.domain, function.name) for function in model.functions}
    found = set()
    for node in _every_node(model):
        default = node.domain in DEFAULT_DOMAINS
        if default and 0 < opsets.get("ai.onnx", 0) < _RUNTIME_OPERATORS.get(node.op_type, 0):
            node.domain, default = _RUNTIME_DOMAIN, False
            if all(each.domain != _RUNTIME_DOMAIN for each in model.opset_import):
                model.opset_import.add(domain=_RUNTIME_DOMAIN, version=1)
        if not (default or node.domain in _NEWEST_OPSETS or (node.domain, node.op_type) in defined):
            found.add(printable(f"{node.domain}.{node.op_type}"))
    return sorted(found)


def _every_node(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        yield from all_nodes(nodes)


def _bind(inputs: list[onnx.ValueInfoProto], input_shapes: InputShapes) -> None:
    if len(inputs) != len(input_shapes):
        names = sample([printable(each.name) for each in inputs])
        raise InvalidModel(
            f"give one input_shape for each of the model's {len(inputs)} inputs: {names}"
        )
    for value, given in zip(inputs, input_shapes, strict=True):
        declared = types.shape(value.type)
        if declared is None:
            continue
        if len(declared) != len(given) or any(
            isinstance(size, int) and wanted not in (None, size)
            for size, wanted in zip(declared, given, strict=True)
        ):
            raise InvalidModel(
                f"input_shape {show_shape(given)} does not fit: input {printable(value.name)!r} "
                f"takes {show_shape(declared)}"
            )
        for dimension, size in zip(value.type.tensor_type.shape.dim, given, strict=False):
            if size is not None:
                dimension.dim_value = size
