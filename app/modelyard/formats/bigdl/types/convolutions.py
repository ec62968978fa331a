"""Layers that slide a window: convolutions and pooling in one, two and three dimensions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import Serializer, Shapes, registry
from modelyard.formats.bigdl.shapes import Dims, Mismatch, expect, rank
from modelyard.formats.bigdl.tensors import View
from modelyard.formats.bigdl.types.dense import with_bias

_SAME = -1


@dataclass(frozen=True)
class Window:
    """Sizes are per spatial axis, outermost first. Pooling has no channel counts."""

    kernel: Sequence[int]
    stride: Sequence[int]
    pad: Sequence[int]
    inputs: int | None = None
    outputs: int | None = None
    channels_last: bool = False
    ceil: bool = False
    trim: bool = False  # Drop a last window that would start in the padding.
    adjust: Sequence[int] | None = None  # Set for a transposed convolution.

    def batch_input(self) -> Dims:
        return (None, *self._arrange(self.inputs, [None] * len(self.kernel)))

    def output(self, dims: Dims) -> Dims:
        axes = len(self.kernel)
        rank(dims, axes + 1, axes + 2)
        batch, sample = dims[: -axes - 1], dims[-axes - 1 :]
        channels, *sizes = sample[-1:] + sample[:-1] if self.channels_last else sample
        if self.inputs is not None:
            expect(channels, self.inputs, "channels")
        slid = [None if size is None else self.slide(size, at) for at, size in enumerate(sizes)]
        return batch + self._arrange(self.outputs or channels, slid)

    def _arrange(self, channels: int | None, sizes: Sequence[int | None]) -> Dims:
        return (*sizes, channels) if self.channels_last else (channels, *sizes)

    def slide(self, size: int, at: int) -> int:
        kernel, stride, pad = self.kernel[at], self.stride[at], self.pad[at]
        if stride < 1:
            raise InvalidModel(f"its stride is {stride}")
        if self.adjust:
            count = (size - 1) * stride - 2 * pad + kernel + self.adjust[at]
        elif all(each == _SAME for each in self.pad):
            count = -(-size // stride)
        else:
            count = (size + 2 * pad - kernel + (stride - 1) * self.ceil) // stride + 1
            count -= self.trim and any(self.pad) and (count - 1) * stride >= size + pad
        if count < 1:
            raise Mismatch(f"its window of {kernel} does not fit in {size}")
        return count


def _window(module: Module, axes: str, names: str = "k d pad", **more: Any) -> Window:
    """From attributes such as kH, dH and padH: `names` has their prefixes, `axes` the endings."""
    kernel, stride, pad = (module.ints(*(name + axis for axis in axes)) for name in names.split())
    last = "NHWC" in (module.value("format"), module.value("dataFormat"))
    return Window(kernel, stride, pad, channels_last=last, **more)


def _planes(module: Module) -> dict[str, Any]:
    return {"inputs": module.get("nInputPlane", int), "outputs": module.get("nOutputPlane", int)}


def _sliding(window: Callable[[Module], Window], **more: Any) -> Serializer:
    return Serializer(
        batch_input=lambda module: window(module).batch_input(),
        output_shape=lambda module, dims: window(module).output(dims),
        **more,
    )


def _grouped(groups: int, *channels: int) -> tuple[int, ...]:
    if groups < 1 or any(count % groups for count in channels):
        raise InvalidModel(f"{list(channels)} channels cannot be split into {groups} groups")
    return (groups, *(count // groups for count in channels))


def _convolution(module: Module) -> Window:
    return _window(module, "HW", "kernel stride pad", trim=True, **_planes(module))


def _shared_convolution(module: Module, dims: Dims) -> Dims | None:
    """This variant drops a window in the padding only for some batch sizes."""
    window = _convolution(module)
    output = window.output(dims)
    return output if output == replace(window, trim=False).output(dims) else None


def _convolution_parameters(module: Module) -> Shapes:
    inputs, outputs, *kernel = module.ints("nInputPlane", "nOutputPlane", "kernelH", "kernelW")
    weight = (*_grouped(module.get("nGroup", int, 1), outputs, inputs), *kernel)
    if module.value("format") == "NHWC":
        weight = (1, *kernel, inputs, outputs)
    return with_bias(weight, (outputs,), module.get("withBias", bool, True))


def _quantized_parameters(module: Module) -> Shapes:
    inputs, outputs, *kernel = module.ints("nInputPlane", "nOutputPlane", "kernelH", "kernelW")
    groups, *channels = _grouped(module.get("nGroup", int, 1), outputs, inputs)
    if groups != len(module.array("weights", View)):
        raise InvalidModel(f"it must have one weight for each of its {groups} groups")
    weight = (
        (outputs, *kernel, inputs) if module.value("format") == "NHWC" else (*channels, *kernel)
    )
    names = ["weight"] if groups == 1 else [f"weight_{group + 1}" for group in range(groups)]
    bias = {"bias": (outputs,)} if module.bias or groups == 1 else {}
    return {**dict.fromkeys(names, weight), **bias}


def _quantized(window: Callable[[Module], Window]) -> Serializer:
    return _sliding(
        window,
        parameters=_quantized_parameters,
        stored=lambda module: module.array("weights", View),
        check=lambda m: None if m.bias else "BigDL loses the bias of a grouped int8 convolution",
    )


def _dilated(module: Module, names: str = "k d pad") -> Window:
    window = _window(module, "HW", names, **_planes(module))
    dilation = module.ints("dilationH", "dilationW")
    spread = [step * (size - 1) + 1 for step, size in zip(dilation, window.kernel, strict=True)]
    return replace(window, kernel=spread)


def _plain_parameters(axes: str) -> Callable[[Module], Shapes]:
    def parameters(module: Module) -> Shapes:
        weight = tuple(module.ints("nOutputPlane", "nInputPlane", *(f"k{axis}" for axis in axes)))
        return with_bias(weight, weight[:1], module.get("withBias", bool, True))

    return parameters


def _full(module: Module) -> Window:
    if module.type == "VolumetricFullConvolution":
        return _window(module, "THW", adjust=module.ints("adjT", "adjH", "adjW"), **_planes(module))
    numbers = module.array("intParams", int)
    if len(numbers) != 11:
        raise InvalidModel(f"intParams has {len(numbers)} numbers, not 11")
    kernel, stride, pad, adjust = ((numbers[at + 1], numbers[at]) for at in (2, 4, 6, 8))
    return Window(kernel, stride, pad, numbers[0], numbers[1], adjust=adjust)


def _full_parameters(module: Module) -> Shapes:
    window = _full(module)
    inputs, outputs = window.inputs or 0, window.outputs or 0
    groups = module.array("intParams", int, [module.get("nGroup", int, 1)])[-1]
    weight = (*_grouped(groups, inputs, outputs), *window.kernel)
    return with_bias(weight, (outputs,), not module.get("noBias", bool))


def _separable(module: Module) -> Window:
    inputs, outputs = module.ints("nInputChannel", "nOutputChannel")
    return _window(module, "HW", "k s p", inputs=inputs, outputs=outputs, trim=True)


def _separable_parameters(module: Module) -> Shapes:
    inputs, outputs, depth = module.ints("nInputChannel", "nOutputChannel", "depthMultiplier")
    kernel = module.ints("kW", "kH")
    weights = (depth, inputs, *kernel), (outputs, inputs * depth, 1, 1)
    if module.value("dataFormat") == "NHWC":
        weights = (*kernel, inputs, depth), (1, 1, inputs * depth, outputs)
    return {"depthWeight": weights[0], "pointWeight": weights[1], "bias": (outputs,)}


def _temporal(module: Module) -> Window:
    kernel, stride, *frames = module.ints("kernelW", "strideW", "inputFrameSize", "outputFrameSize")
    return Window([kernel], [stride], [0], frames[0], frames[1], channels_last=True)


def _temporal_parameters(module: Module, *frames: int) -> Shapes:
    inputs, outputs, kernel = module.ints("inputFrameSize", "outputFrameSize", "kernelW")
    return with_bias((*frames, outputs, inputs * kernel), (*frames, outputs))


def _positions(window: Window, *sizes: int) -> int:
    """At how many places a locally connected layer has weights of its own."""
    count = 1
    try:
        for at, size in enumerate(sizes):
            count *= window.slide(size, at)
    except Mismatch as mismatch:
        raise InvalidModel(str(mismatch)) from None
    return count


def _local_1d_parameters(module: Module) -> Shapes:
    frames = _positions(_temporal(module), module.get("nInputFrame", int))
    return _temporal_parameters(module, frames)


def _local_2d_parameters(module: Module) -> Shapes:
    inputs, outputs, high, wide = module.ints("nInputPlane", "nOutputPlane", "kernelH", "kernelW")
    places = _positions(_convolution(module), *module.ints("inputHeight", "inputWidth"))
    weight = (places, outputs, inputs * high * wide)
    return with_bias(weight, weight[:2], module.get("withBias", bool, True))


def _pooling(module: Module) -> Window:
    ceil = module.get("ceil_mode" if "Max" in module.type else "ceilMode", bool)
    return _window(module, "HW", ceil=ceil, trim=True)


def _average_pooling(module: Module, dims: Dims) -> Dims:
    window = _pooling(module)
    if not module.get("globalPooling", bool):
        return window.output(dims)
    rank(dims, 3, 4)
    if any(window.pad):  # The window is as large as the image, but still slides over the padding.
        sizes = dims[-3:-1] if window.channels_last else dims[-2:]
        return replace(window, kernel=[size or 1 for size in sizes]).output(dims)
    return (*dims[:-3], 1, 1, dims[-1]) if window.channels_last else (*dims[:-2], 1, 1)


def _volumetric_pooling(module: Module) -> Window:
    return _window(module, "THW", ceil=module.get("ceilMode", bool), trim=True)


def _temporal_pooling(module: Module) -> Window:
    kernel, stride = module.ints("kW", "dW")
    return Window([kernel], [kernel if stride == -1 else stride], [0], channels_last=True)


_CONVOLUTION = _sliding(_convolution, parameters=_convolution_parameters)

registry.register("SpatialConvolution", _CONVOLUTION)
registry.register(
    "SpatialShareConvolution", replace(_CONVOLUTION, output_shape=_shared_convolution)
)
registry.register(
    "SpatialDilatedConvolution", _sliding(_dilated, parameters=_plain_parameters("HW"))
)
registry.register("quantized.SpatialConvolution", _quantized(_convolution))
registry.register(
    "quantized.SpatialDilatedConvolution", _quantized(lambda m: _dilated(m, "kernel stride pad"))
)
registry.register(
    "SpatialFullConvolution VolumetricFullConvolution",
    Serializer(
        parameters=_full_parameters,
        # These also take a table, whose second tensor sets the adjustment.
        flow=lambda m, given, _: _full(m).output(given) if isinstance(given, tuple) else None,
        batch_input=lambda module: _full(module).batch_input(),
    ),
)
registry.register(
    "SpatialSeparableConvolution",
    _sliding(
        _separable,
        parameters=_separable_parameters,
        stored=lambda module: [module.get(name, View) for name in _separable_parameters(module)],
    ),
)
registry.register(
    "VolumetricConvolution",
    _sliding(
        lambda m: _window(m, "THW", trim=True, **_planes(m)), parameters=_plain_parameters("THW")
    ),
)
registry.register("TemporalConvolution", _sliding(_temporal, parameters=_temporal_parameters))
registry.register("LocallyConnected1D", _sliding(_temporal, parameters=_local_1d_parameters))
registry.register("LocallyConnected2D", _sliding(_convolution, parameters=_local_2d_parameters))
registry.register("SpatialMaxPooling", _sliding(_pooling, requires={"ceil_mode": bool}))
registry.register(
    "SpatialAveragePooling", replace(_sliding(_pooling), output_shape=_average_pooling)
)
registry.register(
    "VolumetricMaxPooling",
    _sliding(_volumetric_pooling, requires={"ceilMode": bool}, scratch=("indices",)),
)
registry.register("VolumetricAveragePooling", _sliding(_volumetric_pooling))
registry.register("TemporalMaxPooling", _sliding(_temporal_pooling))
