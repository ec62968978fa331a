"""Fully connected layers and embeddings."""

from collections.abc import Callable
from dataclasses import replace

from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import Serializer, Shapes, registry
from modelyard.formats.bigdl.shapes import Activity, Dims, Run, expect, rank, table, tensors
from modelyard.formats.bigdl.tensors import View


def with_bias(weight: tuple[int, ...], bias: tuple[int, ...], present: bool = True) -> Shapes:
    return {"weight": weight, "bias": bias} if present else {"weight": weight}


def _linear_parameters(module: Module) -> Shapes:
    inputs, outputs = module.ints("inputSize", "outputSize")
    return with_bias((outputs, inputs), (outputs,), module.get("withBias", bool, True))


def _linear(module: Module, dims: Dims) -> Dims:
    rank(dims, 1, 2)
    expect(dims[-1], module.get("inputSize", int), "features")
    return (*dims[:-1], module.get("outputSize", int))


def _maxout(module: Module, dims: Dims) -> Activity:
    output = _linear(module, dims)
    return output[1:] if len(output) == 2 and output[0] == 1 else output  # Its View drops that.


def _bilinear_parameters(module: Module) -> Shapes:
    first, second, outputs = module.ints("inputSize1", "inputSize2", "outputSize")
    return with_bias((outputs, first, second), (outputs,), module.get("biasRes", bool, True))


def _bilinear(module: Module, given: Activity, run: Run) -> Activity:
    shapes = tensors(table(given, 2))
    if shapes is None:
        return None
    for dims, size in zip(shapes, module.ints("inputSize1", "inputSize2"), strict=False):
        rank(dims, 2)
        expect(dims[1], size, "features")
    return shapes[0][0], module.get("outputSize", int)


def _lookup(module: Module, dims: Dims) -> Dims:
    rank(dims, 1, 2)
    return (*dims, module.get("nOutput", int))


def _weight(*sizes: str) -> Callable[[Module], Shapes]:
    return lambda module: {"weight": tuple(module.ints(*sizes))}


_LINEAR = Serializer(
    parameters=_linear_parameters,
    batch_input=lambda module: (None, module.get("inputSize", int)),
    output_shape=_linear,
)

registry.register("Linear SparseLinear", _LINEAR)
registry.register("quantized.Linear", replace(_LINEAR, stored=lambda m: [m.get("weight", View)]))
registry.register(
    "Maxout",
    replace(
        _LINEAR,
        parameters=None,
        output_shape=_maxout,
        check=lambda m: None if m.value("layer") else "BigDL 0.4 did not save this layer's weights",
    ),
)
registry.register("Cosine", replace(_LINEAR, parameters=_weight("outputSize", "inputSize")))
registry.register("Euclidean", replace(_LINEAR, parameters=_weight("inputSize", "outputSize")))
registry.register(
    "Bilinear",
    Serializer(
        parameters=_bilinear_parameters,
        batch_input=lambda m: [(None, size) for size in m.ints("inputSize1", "inputSize2")],
        flow=_bilinear,
    ),
)
registry.register(
    "LookupTable", Serializer(parameters=_weight("nIndex", "nOutput"), output_shape=_lookup)
)
registry.register("LookupTableSparse", Serializer(parameters=_weight("nIndex", "nOutput")))
