"""Makes the int8 model that BigDL's `quantize()` would, without the bugs of that method."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from modelyard.domain.derivation import QuantizedLayer
from modelyard.errors import Unsupported
from modelyard.formats import values
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.module import Attribute, Module
from modelyard.formats.bigdl.outline import Outline
from modelyard.formats.bigdl.saver import trim_storages
from modelyard.formats.bigdl.tensors import Quantization, Storage, View, row_major
from modelyard.formats.bigdl.types import registry

_CONV_WEIGHT, _LINEAR_WEIGHT = 1, 3
_VALUES_AT_ONCE = 1 << 17
_GIVE_VIEWS = ("SplitTable", "Transpose", "Replicate")
_PASS_VIEWS = (
    *("Identity", "Input", "Echo", "SelectTable", "NarrowTable", "FlattenTable"),
    *("Squeeze", "Unsqueeze", "Reverse", "Dropout"),
)
_PLANES = {name: name for name in ("nInputPlane", "nOutputPlane", "padH", "padW")}

# For each type that has an int8 form: that form's attributes, and what they are called before.
_ATTRIBUTES = {
    "Linear": {"inputSize": "inputSize", "outputSize": "outputSize"},
    "SpatialConvolution": _PLANES
    | {name: name for name in ("kernelH", "kernelW", "strideH", "strideW", "nGroup")},
    "SpatialDilatedConvolution": _PLANES
    | {"kernelH": "kH", "kernelW": "kW", "strideH": "dH", "strideW": "dW"}
    | {"dilationH": "dilationH", "dilationW": "dilationW"},
}


def quantize(root: Module) -> list[QuantizedLayer]:
    """Change the model in place, and say what became of each layer that has an int8 form."""
    outline = Outline(root)
    taken = {module.id for module in outline.first}
    for view in (view for module in outline.first for view in module.views()):
        taken |= {view.id, view.storage.id if view.storage else -1}
    ids = (number for number in itertools.count(1) if number not in taken)

    reachable, strided = set(_reachable(root)), set[Module]()
    _pass_strided(root, False, strided)
    report, converted = [], set()
    for module, place in outline.first.items():
        if place.module is module and module.type in _ATTRIBUTES and not place.fixed:
            if reason := _obstacle(module, module in reachable, module in strided):
                report.append(QuantizedLayer(place.path, kept_dense=reason))
            else:
                report.append(QuantizedLayer(place.path, *_convert(module, place.path, ids)))
                converted.add(module)
    if not converted:
        reasons = "; ".join(dict.fromkeys(layer.kept_dense or "" for layer in report))
        raise Unsupported(
            f"no layer can be quantized: {reasons or 'no float Linear or convolution'}"
        )

    names = {module.name for module in converted}
    for module, place in outline.first.items():
        if module not in converted and not converted.isdisjoint(module.walk()):
            if place.internal and module.weight and module.name in names:
                # BigDL 0.5 names a Keras wrapper after its layer, and loads weights by name.
                module.given_name = ""
            # Its list of descendants' tensors is out of date, and BigDL can do without one.
            listed = [*(module.parameters or ()), module.weight, module.bias]
            own = [view if view and view.key in place.tensor_names else None for view in listed]
            module.parameters = [view for view in own[:-2] if view] or None
            module.weight, module.bias = own[-2:]
    _separate_repeats(outline, converted, ids)
    trim_storages(root)
    return report


def _separate_repeats(outline: Outline, converted: set[Module], ids: Iterator[int]) -> None:
    """BigDL frees an int8 layer's weights when it meets that layer's id a second time."""
    seen = set()

    def separate(module: Module) -> Module:
        if module in seen:
            return replace(module, id=next(ids))
        seen.update({module} & converted)
        return module

    for module in outline.first:
        if not converted.isdisjoint(module.parts()):
            module.replace_each(Module, separate)


def _pass_strided(module: Module, given: bool, fed: set[Module]) -> bool:
    """Whether the output may be a strided view. Collects the layers that may be fed one."""
    if given:
        fed.add(module)
    nodes, graph = module.children, module.graph
    if graph:
        outputs: dict[int, bool] = {}
        for node in graph.order:
            sources = [outputs.get(source.node, True) for source in graph.sources[node]]
            outputs[node] = _pass_strided(nodes[node], any(sources or [given]), fed)
        return any(outputs[node] for node in graph.outputs)
    if module.type in ("ConcatTable", "Concat", "ParallelTable", "MapTable"):
        return sum(_pass_strided(node, given, fed) for node in nodes) > 0
    for child in nodes:
        given = _pass_strided(child, given, fed)
    if isinstance(cell := module.value("topology") or module.value("cell"), Module):
        _pass_strided(cell, False, fed)
    if module.type in _GIVE_VIEWS:
        return not module.value("contiguousOutput")
    in_place = module.value("inplace") or module.value("ip")
    return given and bool(nodes or in_place or module.type in _PASS_VIEWS)


def _reachable(module: Module) -> Iterator[Module]:
    """BigDL runs int8 layers in containers, graphs and cells, but not inside other layers."""
    yield module
    held = (module.value(name) for name in ("topology", "cell"))
    for part in (*module.children, *(each for each in held if isinstance(each, Module))):
        yield from _reachable(part)


def _obstacle(module: Module, reachable: bool, strided: bool) -> str | None:
    if not reachable:
        return "it is a part of another layer"
    if strided:
        return "its input is not contiguous, which BigDL's int8 layers misread"
    if registry.of(module).listed(module)[0].dtype != "float32":
        return "only float32 has an int8 form"
    if module.get("nGroup", int, 1) > 1:
        return "BigDL loses the bias of a grouped int8 convolution"
    if module.value("format") == "NHWC":
        return "BigDL cannot quantize a convolution in NHWC"
    names = _ATTRIBUTES[module.type]
    for axis in "HW" if "padH" in names else ():
        kernel, stride, pad = module.ints(
            *(names[each + axis] for each in ("kernel", "stride", "pad"))
        )
        even = kernel == 1 or (stride == 1 and kernel % 2)
        if pad >= kernel or (pad == -1 and not even):
            return "its padding can be uneven, which BigDL's int8 convolution gets wrong"
    return None


def _convert(module: Module, path: str, ids: Iterator[int]) -> tuple[float, float]:
    numbers = {new: module.get(old, int) for new, old in _ATTRIBUTES[module.type].items()}
    linear = module.type == "Linear"
    sizes = (
        ("outputSize", "inputSize")
        if linear
        else ("nOutputPlane", "nInputPlane", "kernelH", "kernelW")
    )
    shape = tuple(numbers[name] for name in sizes)
    dense = registry.of(module).named(module)
    if not math.prod(shape):
        raise Unsupported(f"layer {path!r} has no weights")
    codes, statistics, errors = _quantize_rows(dense["weight"].array().reshape(shape[0], -1), path)

    storage = Storage.holding(next(ids), "int8", codes)
    storage.quantization = Quantization(
        Storage.holding(storage.id, "float32", statistics),
        _LINEAR_WEIGHT if linear else _CONV_WEIGHT,
        shape if linear else (*shape, pb.NCHW),
    )
    weight = View(next(ids), "int8", shape, row_major(shape), 0, storage)
    bias = dense.get("bias")
    if bias is None or not bias.contiguous:
        floats = (bias.array() if bias else np.zeros(shape[0])).astype(np.float32).reshape(-1)
        bias = View(
            next(ids), "float32", shape[:1], (1,), 0, Storage.holding(next(ids), "float32", floats)
        )

    attributes = {name: Attribute(pb.INT32, number) for name, number in numbers.items()}
    attributes |= {
        name: module.attributes[name]
        for name in ("module_tags", "module_numerics")
        if name in module.attributes
    }
    if linear:
        attributes |= {"withBias": Attribute(pb.BOOL, True), "weight": Attribute(pb.TENSOR, weight)}
    else:
        attributes["format"] = Attribute(pb.DATA_FORMAT, "NCHW")
        attributes["weights"] = Attribute(pb.ARRAY_VALUE, [weight], pb.TENSOR)

    module.given_name = module.name
    module.class_name = module.class_name.removesuffix(module.type) + f"quantized.{module.type}"
    module.type = f"quantized.{module.type}"
    module.attributes, module.mkl_scales = attributes, b""
    module.parameters, module.weight, module.bias = None, None, bias
    return errors


def _quantize_rows(
    weight: values.Array, path: str
) -> tuple[values.Array, values.Array, tuple[float, float]]:
    """The codes, the row statistics, and the largest and the relative error."""
    rows, width = weight.shape
    codes = values.scratch(weight.size, np.dtype(np.int8)).reshape(rows, width)
    statistics = np.empty((3, rows), np.float32)
    step = max(1, _VALUES_AT_ONCE // width)

    def quantize_some(first: int) -> tuple[float, float, float]:
        some = slice(first, first + step)
        floats = weight[some].astype(np.float32)
        if not np.isfinite(floats).all():
            raise Unsupported(f"layer {path!r} has NaN or infinite weights, which int8 cannot hold")
        # BigDL adds up a row from left to right in float32; np.sum would round differently.
        statistics[:, some] = floats.max(1), floats.min(1), floats.cumsum(1)[:, -1]
        bounds = np.abs(statistics[:2, some]).max(0)[:, None].astype(np.float64)
        # In float64 and in this order, with ties going up, as Java's Math.round has them.
        rounded = np.floor(floats / np.where(bounds, bounds, 1) * 127 + 0.5)
        codes[some] = rounded
        error = np.abs(rounded * (bounds / 127) - floats)
        return error.max(), np.square(error).sum(), np.square(floats, dtype=np.float64).sum()

    starts = range(0, rows, step)
    parts = values.pool.map(quantize_some, starts) if starts[1:] else [quantize_some(0)]
    largest, noise, signal = zip(*parts, strict=True)
    relative = math.sqrt(sum(noise) / sum(signal)) if sum(signal) else 0.0
    return codes.reshape(-1), statistics.reshape(-1), (float(max(largest)), relative)
