"""Builds BigDL models from nothing, for sizes and settings that no fixture has."""

import itertools
import math

import numpy as np

from modelyard.formats.bigdl import Attribute, Module, writer
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.tensors import Storage, View, row_major
from modelyard.formats.bigdl.types import registry

_TYPES = {bool: pb.BOOL, int: pb.INT32, float: pb.DOUBLE, str: pb.DATA_FORMAT}


class Builder:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self._ids = itertools.count(int(self.random.integers(1, 2**30)))

    def tensor(self, shape):
        values = self.random.random(math.prod(shape), np.float32) - 0.5
        storage = Storage.holding(next(self._ids), "float32", values)
        return View(next(self._ids), "float32", shape, row_major(shape), 0, storage)

    def layer(self, kind, name="", children=(), **attributes):
        """A module with random values in the tensors that its attributes call for."""
        tags = Attribute(pb.ARRAY_VALUE, ["Float"], pb.STRING)
        serializer = registry.find(kind, "layer")
        number = next(self._ids)
        module = Module(
            f"com.intel.analytics.bigdl.nn.{kind}",
            kind,
            "layer",
            number,
            name,
            f"{number:08x}",
            "0.13.0",
            True,
            {key: _attribute(value) for key, value in attributes.items()}
            | {"module_tags": tags, "module_numerics": tags},
            list(children),
        )
        if serializer.parameters:
            named = {key: self.tensor(s) for key, s in serializer.parameters(module).items()}
            module.parameters = list(named.values())
            if serializer.stored:
                module.attributes |= {key: Attribute(pb.TENSOR, v) for key, v in named.items()}
        for key, shape in (serializer.buffers(module) if serializer.buffers else {}).items():
            module.attributes[key] = Attribute(pb.TENSOR, self.tensor(shape))
        for key in serializer.scratch:
            module.attributes[key] = Attribute(pb.TENSOR, self.tensor((1,)))
        return module

    def perceptron(self, *widths):
        layers = []
        for number, (inputs, outputs) in enumerate(itertools.pairwise(widths), 1):
            sizes = {"inputSize": inputs, "outputSize": outputs, "withBias": True}
            layers.append(self.layer("Linear", f"fc{number}", **sizes))
            layers.append(self.layer("ReLU", f"relu{number}", ip=False))
        return self.layer("Sequential", "net", layers)


def _attribute(value):
    if isinstance(value, Module):
        return Attribute(pb.MODULE, value)
    if isinstance(value, list) or value is None:
        return Attribute(pb.ARRAY_VALUE, value, pb.INT32)
    return Attribute(_TYPES[type(value)], value)


def as_bytes(root):
    return b"".join(writer.single_file(root).produce())
