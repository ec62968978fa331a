"""Checks an ONNX model, and puts it in format-neutral terms."""

import re
from dataclasses import asdict
from typing import Any

import onnx
from blake3 import blake3

from modelyard.domain.description import ROOT, Description, Layer, show_shape
from modelyard.errors import InvalidModel, sample
from modelyard.formats.base import InputShapes
from modelyard.formats.folders.folder import abridge
from modelyard.formats.naming import MAX_NAME_LENGTH, printable
from modelyard.formats.onnx import checker, repairs, types
from modelyard.formats.onnx.layers import Layers
from modelyard.formats.onnx.structure import Structure

_MAX_METADATA = 100
_MAX_LABELS_LENGTH = 1 << 20
_LABEL_KEYS = re.compile(
    r"(class|label)[-_ ]?(names|labels|map|list)|names|labels|classes|id2label"
)
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "BatchNormalization")
# The objections that ONNX Runtime shares, since it has the same code check each node.
_FATAL = re.compile(
    r"Bad node spec|No Op registered|is deprecated|single static assignment|opset_import|"
    r"ir_version|crashed|topologically sorted"
)


def describe(structure: Structure, input_shapes: InputShapes = ()) -> Description:
    model, graph = structure.model, structure.model.graph
    opsets = {printable(each.domain) or "ai.onnx": each.version for each in model.opset_import}
    inputs = [types.port(each) for each in _inputs(graph)]
    outputs = [types.port(each) for each in graph.output]
    disorder = list(repairs.sort_nodes(model))
    inferred, warnings = _check(model, opsets, input_shapes)
    if not (structure.tensors or _needs_no_tensors(model)):
        warnings.append("it has no weights, as when it is exported without its parameters")

    declared = {"inputs": list(map(asdict, inputs)), "outputs": list(map(asdict, outputs))}
    root = Layer(ROOT, printable(graph.name), "Graph", attributes=declared | {"opsets": opsets})
    found = Layers(structure, inferred, root)
    metadata = model.metadata_props[:_MAX_METADATA]
    details: dict[str, Any] = {
        "ir_version": model.ir_version,
        "opsets": opsets,
        "producer": printable(f"{model.producer_name} {model.producer_version}".strip()) or None,
        "metadata": {printable(each.key): _shown(each.value) for each in metadata},
    }
    if labels := [each.value for each in metadata if _LABEL_KEYS.fullmatch(str(each.key).lower())]:
        details["labels"] = _labels(str(labels[0][:_MAX_LABELS_LENGTH]))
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
        warnings=disorder + warnings,
        declared=True,
        ordered=False,
        shown_paths=found.shown_paths(),
    )


def _shown(value: str) -> str:
    """Two values that differ anywhere still differ."""
    digest = blake3(ascii(value).encode()).hexdigest(8)
    return printable(value) + (f"… ({digest})" if len(value) > MAX_NAME_LENGTH else "")


def _labels(value: str) -> list[str]:
    """From a list or a mapping by number, as JSON or Python writes it, or from plain words."""
    quoted = re.findall(r"""(?:"([^"]*)"|'([^']*)')(\s*:)?""", value)
    names = [a or b for a, b, is_key in quoted if not is_key]
    return abridge(names or [each.strip() for each in re.split(r"[,;\n]", value) if each.strip()])


def _needs_no_tensors(model: onnx.ModelProto) -> bool:
    return all(node.op_type not in _WEIGHTED for node in repairs.every_node(model))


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
    used = {node.domain or "ai.onnx" for node in repairs.every_node(model)}
    newer = [
        f"{d} {v}" for d, v in opsets.items() if d in used and v > repairs.NEWEST_OPSETS.get(d, v)
    ]
    if model.ir_version > onnx.IR_VERSION:
        newer.append(f"IR version {model.ir_version}")
        model.ir_version = onnx.IR_VERSION
    if newer:
        warnings.append(f"uses {sample(newer)}, newer than onnx {onnx.__version__} knows")
    warnings += [*repairs.settle_domains(model), *repairs.complete_graphs(model)]
    if input_shapes:
        _bind(_inputs(model.graph), input_shapes)

    error, complaint, inferred = checker.check(model.SerializeToString())
    if error and (completed := repairs.with_complete_ports(model)):
        error = checker.check(completed.SerializeToString()).error
    if error and _FATAL.search(error) and not (newer and opsets):
        raise InvalidModel(f"the ONNX checker refuses it: {error}")
    if error:
        doubt = ", which may be too old to tell," if newer else ""
        warnings.append(f"the ONNX checker{doubt} says: {error}")
    elif complaint and input_shapes and not _check(original, opsets, ())[1][len(warnings) :]:
        raise InvalidModel(f"input_shape does not fit: {complaint}")
    elif complaint:
        warnings.append(f"shape inference failed: {complaint}")
    return onnx.GraphProto.FromString(inferred), warnings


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
