"""Layers whose output has the shape of their input: activations, scales and normalizations."""

import math
from collections.abc import Callable

from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import Serializer, Shapes, registry
from modelyard.formats.bigdl.shapes import (
    Activity,
    Dims,
    Mismatch,
    Open,
    Run,
    elements,
    expect,
    rank,
    tensor,
)
from modelyard.formats.bigdl.tensors import View

_SRELU = ("tLeft", "aLeft", "tRight", "aRight")


def _unchanged(module: Module, given: Activity, run: Run) -> Activity:
    if isinstance(given, Open):
        given.is_tensor = True
        return given
    return tensor(given)


def _scaling(
    parameters: Callable[[Module], Shapes], check: Callable[[Module, Dims], None] | None = None
) -> Serializer:
    def flow(module: Module, given: Activity, run: Run) -> Activity:
        if check and isinstance(given, tuple):
            check(module, given)
        return _unchanged(module, given, run)

    return Serializer(parameters=parameters, flow=flow)


def _check_broadcast(module: Module, dims: Dims) -> None:
    size = _size(module)
    if len(dims) - len(size) in (0, 1) and elements(dims) not in (None, math.prod(size)):
        for found, wanted in zip(dims[::-1], size[::-1], strict=False):
            if wanted > 1 and found not in (None, 1, wanted):
                raise Mismatch(f"it takes {wanted} values where the input has {found}")


def _check_slopes(module: Module, dims: Dims) -> None:
    if dims and (channels := module.get("nOutputPlane", int, 0)):
        expect(dims[(len(dims) + 1) % 2], channels, "channels")


def _size(module: Module, name: str = "size") -> tuple[int, ...]:
    return tuple(module.array(name, int))


def _srelu_parameters(module: Module) -> Shapes:
    shared = module.array("sharedAxes", int, [])
    shape = tuple(1 if at in shared else size for at, size in enumerate(_size(module, "shape"), 1))
    return dict.fromkeys(_SRELU, shape)


def _batch_norm(batch_rank: int) -> Serializer:
    def channel(module: Module) -> int:
        return -1 if module.value("dataFormat") == "NHWC" else 1 - batch_rank

    def batch_input(module: Module) -> Dims:
        dims: list[int | None] = [None] * batch_rank
        dims[channel(module)] = module.get("nOutput", int)
        return tuple(dims)

    def output_shape(module: Module, dims: Dims) -> Dims:
        rank(dims, batch_rank - 1, batch_rank)
        expect(dims[channel(module)], module.get("nOutput", int), "channels")
        return dims

    def per_channel(module: Module, *names: str) -> Shapes:
        return dict.fromkeys(names, (module.get("nOutput", int),))

    return Serializer(
        parameters=lambda m: (
            per_channel(m, "weight", "bias") if m.get("affine", bool, True) else {}
        ),
        buffers=lambda m: per_channel(m, "runningMean", "runningVar"),
        scratch=("saveMean", "saveStd"),
        batch_input=batch_input,
        output_shape=output_shape,
    )


def _local_normalization(*parts: str) -> Serializer:
    return Serializer(requires=dict.fromkeys(parts, Module), fixed=True, flow=_unchanged)


registry.register("Identity Input Echo", Serializer(flow=lambda module, given, run: given))
registry.register(
    """
    Abs ActivityRegularization AddConstant BinaryThreshold Clamp Contiguous Dropout ELU Exp
    GaussianDropout GaussianNoise GradientReversal HardShrink HardSigmoid HardTanh L1Penalty
    LeakyReLU Log LogSigmoid LogSoftMax Masking MulConstant Negative NegativeEntropyPenalty
    Normalize PositionEncodeWithShift Power RReLU ReLU ReLU6 Reverse Sigmoid SoftMax SoftMin
    SoftPlus SoftShrink SoftSign SpatialCrossMapLRN SpatialDropout1D SpatialDropout2D
    SpatialDropout3D SpatialWithinChannelLRN Sqrt Square Tanh TanhShrink Threshold
    zoo.InternalSoftMax zoo.InternalERF
    """,
    Serializer(flow=_unchanged),
)
registry.register("Add", _scaling(lambda m: {"bias": (m.get("inputSize", int),)}))
registry.register("Mul", _scaling(lambda m: {"weight": (1,)}))
registry.register("CAdd", _scaling(lambda m: {"bias": _size(m)}, _check_broadcast))
registry.register("CMul NormalizeScale", _scaling(lambda m: {"weight": _size(m)}, _check_broadcast))
registry.register(
    "PReLU", _scaling(lambda m: {"weight": (max(1, m.get("nOutputPlane", int, 0)),)}, _check_slopes)
)
registry.register(
    "LayerNormalization",
    _scaling(lambda m: dict.fromkeys(("weight", "bias"), (m.get("hiddenSize", int),))),
)
registry.register("Scale", Serializer(requires={"cmul": Module, "cadd": Module}, flow=_unchanged))
registry.register(
    "SReLU",
    Serializer(
        parameters=_srelu_parameters,
        stored=lambda m: [m.get(name, View) for name in _SRELU],
        flow=_unchanged,
    ),
)
registry.register("BatchNormalization", _batch_norm(2))
registry.register("SpatialBatchNormalization", _batch_norm(4))
registry.register("SpatialContrastiveNormalization", _local_normalization("normalizer"))
registry.register(
    "SpatialDivisiveNormalization",
    _local_normalization("meanestimator", "stdestimator", "normalizer", "divider", "thresholder"),
)
registry.register(
    "SpatialSubtractiveNormalization",
    _local_normalization("meanestimator", "subtractor", "divider"),
)
