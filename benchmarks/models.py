"""Made-up models of a given size in each format, with random weights."""

import numpy as np
import onnx
import safetensors.numpy

from modelyard.formats import bigdl
from tests.support import exports
from tests.support.building import Builder

KINDS = ("BigDL", "two-file BigDL", "ONNX", "safetensors")


def write(folder, kind, width, depth, seed=0):
    """A stack of `depth` square layers. Gives the files."""
    folder.mkdir(parents=True, exist_ok=True)
    if kind.endswith("BigDL"):
        paths = [folder / "net.bigdl", folder / "net.weights"][: 1 + ("two" in kind)]
        bigdl.save(Builder(seed).perceptron(*[width] * (depth + 1)), *paths)
        return paths
    random = np.random.default_rng(seed)
    weights = {f"w{n}": random.random((width, width), np.float32) for n in range(depth)}
    if kind == "safetensors":
        safetensors.numpy.save_file(weights, folder / "model.safetensors")
        return [folder / "model.safetensors"]
    nodes = " ".join(f"x{n + 1} = MatMul(x{n}, w{n})" for n in range(depth))
    model = exports.parse(
        f"net (float[n, {width}] x0) => (float[n, {width}] x{depth}) {{ {nodes} }}"
    )
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), weights))
    onnx.save(model, folder / "model.onnx")
    return [folder / "model.onnx"]


class FineTuned:
    """A BigDL model of 277 MB. Each save has a new last layer, 3% of the file."""

    def __init__(self, path):
        self.path, self._builder = path, Builder(1)
        self._model = self._builder.perceptron(*[4096] * 5, 500)

    def save(self):
        head = self._model.children[-2]
        head.parameters = [self._builder.tensor(each.shape) for each in head.parameters]
        bigdl.save(self._model, self.path)
        return self.path
