"""ONNX and safetensors files, written by those formats' own packages."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import safetensors.numpy
from onnx import numpy_helper

from tests.support.messages import matrices

FIXTURES = Path(__file__).parents[1] / "fixtures"
HEADER = '<ir_version: 9, opset_import: ["" : 18, "local" : 1, "custom" : 1]>'
BRANCHING = """
    net (bool flag, float[N, 2] x, seq(float[2]) items) => (float[N, 2] y) <float[2] w = {1, 2}> {
        a = local.double(x)
        y = If (flag) <
            then_branch = yes () => (float[N, 2] b) <float[1] inner = {3}> { b = Mul(a, inner) },
            else_branch = no () => (float[N, 2] c) { c = Add(a, w) }
        >
    }
    <domain: "local", opset_import: ["" : 18]>
    double (v) => (twice) { twice = Add(v, v) }
"""


def parse(text):
    return onnx.parser.parse_model(HEADER + text)


def classifier(inputs="float[batch, 40] x", outputs="float[batch, 10] y", classes=10, seed=0):
    model = parse(
        f"net ({inputs}) => ({outputs}) {{ h = MatMul(x, w1) r = Relu(h) y = MatMul(r, w2) }}"
    )
    weights = matrices(0, (40, 30)) + matrices(seed, (30, classes))
    model.graph.initializer.extend(map(numpy_helper.from_array, weights, ("w1", "w2")))
    return model


def with_external_data(model, folder):
    onnx.save(
        model,
        folder / "model.onnx",
        save_as_external_data=True,
        location="model.onnx_data",
        size_threshold=0,
    )
    return {path.name: path.read_bytes() for path in folder.glob("model.onnx*")}


def tensors(seed=0):
    names = ["embed.weight", "layer.2.weight", "layer.10.weight", "layer.10.bias"]
    return dict(zip(names, matrices(seed, (5, 4), (4, 4), (3, 4), (3,)), strict=True))


def sharded(arrays, index=True):
    files, placed = {}, {}
    for number in (1, 2):
        name = f"model-0000{number}-of-00002.safetensors"
        part = dict(list(arrays.items())[number - 1 :: 2])
        files[name] = safetensors.numpy.save(part)
        placed |= dict.fromkeys(part, name)
    text = json.dumps({"metadata": {}, "weight_map": placed}, indent=2)
    return files | ({"model.safetensors.index.json": text.encode()} if index else {})


def typed_initializers(raw):
    """One of each element type, as raw bytes or in the field of its type."""
    model = parse("net (float x) => (float y) { y = Identity(x) }")
    model.ir_version = onnx.IR_VERSION
    for number in onnx.helper.get_all_tensor_dtypes():
        kind, name = onnx.helper.tensor_dtype_to_np_dtype(number), f"t{number}"
        array = (
            np.array(["a", "", "猫"], object)
            if kind.hasobject
            else np.array([1, -1, 0, 1, 2]).astype(kind)
        )
        typed = onnx.helper.make_tensor(name, number, array.shape, array)
        model.graph.initializer.append(numpy_helper.from_array(array, name) if raw else typed)
    return model


def samples():
    for model in (
        parse(BRANCHING),
        classifier(),
        typed_initializers(True),
        typed_initializers(False),
    ):
        yield model.SerializeToString()
    for case in (
        "xgboost/binary_json",
        "xgboost/binary_ubj",
        "xgboost/linear_ubj",
        "lightgbm/binary",
    ):
        yield next((FIXTURES / case).iterdir()).read_bytes()
    yield safetensors.numpy.save(tensors(), {"format": "pt"})
    yield sharded(tensors())["model.safetensors.index.json"]
