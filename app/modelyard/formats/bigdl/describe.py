"""Puts a loaded model in format-neutral terms."""

import hashlib
from typing import Any

import numpy as np

from modelyard.domain.description import FIXED_BATCH, Description, Edge, Layer, Tensor
from modelyard.errors import sample
from modelyard.formats import dtypes, naming
from modelyard.formats.base import InputShapes
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl import classes
from modelyard.formats.bigdl.converters import INIT_ARGUMENTS
from modelyard.formats.bigdl.loader import Model
from modelyard.formats.bigdl.module import (
    Attribute,
    Custom,
    InitMethod,
    Module,
    NameList,
    Regularizer,
)
from modelyard.formats.bigdl.outline import Outline, Place, is_scratch
from modelyard.formats.bigdl.signature import infer_signature, numeric_type
from modelyard.formats.bigdl.tensors import View, count_elements
from modelyard.formats.bigdl.types import registry

_MARKERS = frozenset({"module_tags", "module_numerics", "is_keras_module", "is_cell_module"})
_DESCRIPTORS = ("ConvData", "ConvWeight", "LinearData", "LinearWeight")
_PLAIN = frozenset({int, bool, str, type(None)})


def describe(model: Model, input_shapes: InputShapes = ()) -> Description:
    outline = Outline(model.root)
    signature = infer_signature(outline, input_shapes)
    layers = {place: _layer(place, outline) for place in outline.places}
    for place, layer in layers.items():
        layer.output_shape = signature.layer_shapes[place.module]
        if place.module.graph and place.children:
            for child, sources in zip(place.children, place.module.graph.sources, strict=True):
                layers[child].inputs = [
                    Edge(place.children[node].path, at and at - 1) for node, at in sources
                ]
    unknown = [t for t in dict.fromkeys(m.type for m in outline.first) if t not in classes.SHIPPED]
    unknown = [naming.printable(name) for name in unknown if name not in registry]
    warnings = [*model.warnings, *signature.warnings]
    if unknown:
        warnings.append(
            f"not one of BigDL's classes: {sample(unknown)}; such a layer is checked only in "
            "general, and must be on the class path when the model is loaded"
        )
    root = outline.places[0]
    return Description(
        format="bigdl",
        files=model.files,
        layers=list(layers.values()),
        tensors=[
            Tensor(t.name, t.place.path, t.role, t.view.dtype, t.view.shape)
            for t in outline.tensors
        ],
        placements={each.name: each.view.placement(model.files[0]) for each in outline.tensors},
        parameter_count=layers[root].parameter_count,
        inputs=signature.inputs,
        outputs=signature.outputs,
        details=_details(model, list(root.parameters.values()))
        | {FIXED_BATCH: signature.fixed_batch},
        warnings=warnings,
    )


def _details(model: Model, parameters: list[View]) -> dict[str, Any]:
    by_dtype: dict[str, list[View]] = {}
    for view in parameters:
        by_dtype.setdefault(view.dtype, []).append(view)
    sizes = {
        dtype: count_elements(views) * dtypes.numpy(dtype).itemsize
        for dtype, views in by_dtype.items()
    }
    return {
        "bigdl_version": naming.printable(model.root.release),
        "root_class": naming.printable(model.root.class_name),
        "numeric_type": numeric_type(model.root),
        "separate_weights": len(model.files) > 1,
        "quantized": "int8" in sizes,
        "compacted": len({view.storage for view in parameters if view.size}) == 1,
        "weight_bytes": sum(sizes.values()),
        "gradient_bytes": sum(sizes.values()) - sizes.get("int8", 0),  # int8 is not trained.
    }


def _layer(place: Place, outline: Outline) -> Layer:
    module, first = place.module, outline.first[place.module]
    return Layer(
        path=place.path,
        name=naming.printable(module.name),
        type=naming.printable(module.type),
        parent=place.parent.path if place.parent else None,
        parameter_count=count_elements(place.parameters.values()),
        attributes=_attributes(place, outline) if first is place else {"same_as": first.path},
        internal=place.internal,
    )


def _attributes(place: Place, outline: Outline) -> dict[str, Any]:
    module = place.module
    shown = {
        name: each.value if type(each.value) in _PLAIN else _show(each.value, each, place, outline)
        for name, each in module.attributes.items()
        if name not in _MARKERS and not is_scratch(module, name)
    }
    if graph := module.graph:
        paths = [child.path for child in place.children]
        shown["inputs"] = [paths[node] for node in graph.inputs]
        shown["outputs"] = [paths[node] for node in graph.outputs]
        if stopped := module.array("stopGradientLayers", str, []):
            named = {child.module.name: child.path for child in place.children}
            shown["stopGradientLayers"] = sorted(named.get(name, name) for name in stopped)
    return shown


def _show(value: Any, attribute: Attribute, place: Place, outline: Outline) -> Any:
    """An attribute's value as JSON."""
    match value:
        case float():
            single = pb.FLOAT in (attribute.type, attribute.element_type)
            return naming.number(float(str(np.float32(value))) if single else value)
        case Regularizer(kind, l1, l2):
            return {"type": kind, "l1": naming.number(l1), "l2": naming.number(l2)}
        case InitMethod(kind, arguments):
            named = zip(INIT_ARGUMENTS.get(kind, ()), map(naming.number, arguments), strict=True)
            return {"method": kind, **dict(named)}
        case NameList(name, attributes):
            shown = {key: _show(a.value, a, place, outline) for key, a in attributes.items()}
            return {"name": name, "attributes": shown}
        case Custom(type_url, data):
            digest = hashlib.sha256(data).hexdigest()
            return {"custom": attribute.sub_type or type_url, "size": len(data), "sha256": digest}
        case Module():
            return {"layer": outline.first[value].path}
        case View():
            return _show_tensor(value, place)
        case list() | tuple():
            return [_show(item, attribute, place, outline) for item in value]
    return value


def _show_tensor(view: View, place: Place) -> dict[str, Any]:
    shown: dict[str, Any] = {"dtype": view.dtype, "shape": list(view.shape)}
    if name := place.tensor_names.get(view.key):
        shown["tensor"] = name
    if quantization := view.storage and view.storage.quantization:
        shown["descriptor"] = _DESCRIPTORS[quantization.descriptor]
        shown["descriptor_parameters"] = list(quantization.parameters)
    return shown
