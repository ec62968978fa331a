"""Teaches Modelyard a layer of your own: an activation with an optional slope per channel."""

from modelyard.formats.bigdl import Mismatch, Module, Serializer
from modelyard.formats.bigdl.shapes import Dims


def parameters(module: Module) -> dict[str, tuple[int, ...]]:
    channels = module.get("channels", int, 0)
    return {"slope": (channels,)} if channels else {}


def output_shape(module: Module, dims: Dims) -> Dims:
    channels = module.get("channels", int, 0)
    if channels and dims[-1] not in (None, channels):
        raise Mismatch(f"it takes {channels} channels")
    return dims


SWISH = Serializer(parameters=parameters, output_shape=output_shape)
