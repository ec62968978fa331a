"""What is written once serves every format."""

import io

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from onnx import numpy_helper

from tests.support import exports
from tests.support.messages import matrices
from tests.support.registry import M, problem

V = f"{M}/versions/latest"


def test_onnx_with_external_data(registry, tmp_path):
    expected = {t.name: numpy_helper.to_array(t) for t in exports.classifier().graph.initializer}
    files = exports.with_external_data(exports.classifier(), tmp_path)
    version = registry.publish(files)
    assert (version["format"], version["parameter_count"]) == ("onnx", 1500)
    assert {path: registry.get(f"{V}/files/{path}").content for path in files} == files
    together = safetensors.numpy.load(registry.get(f"{V}/tensors.safetensors").content)
    np.testing.assert_equal(together, expected)
    assert registry.read(f"{V}/statistics/w2")["max"] == expected["w2"].max()
    problem(registry.post(f"{V}/quantize"), 422, "unsupported")


def test_types_that_numpy_lacks_are_widened(local):
    array = np.array([1.5, -3e38]).astype(ml_dtypes.bfloat16)
    assert (
        local.publish(safetensors.numpy.save({"w": array}))["files"][0]["path"]
        == "model.safetensors"
    )
    found = np.load(io.BytesIO(local.get(f"{V}/tensors/w").content))
    assert (found.dtype, found.tolist()) == (np.float32, array.tolist())

    local.publish(exports.typed_initializers(raw=True).SerializeToString())
    for tensor in local.items(f"{V}/tensors"):
        assert np.load(
            io.BytesIO(local.get(f"{V}/tensors/{tensor['name']}").content)
        ).shape == tuple(tensor["shape"])
    assert len(safetensors.deserialize(local.get(f"{V}/tensors.safetensors").content)) > 20


def test_a_tensor_is_stored_once_across_formats(local):
    (weight,) = matrices(5, (40, 1000))
    model = exports.parse("net (float[1, 40] x) => (float[1, 1000] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    local.publish(
        {
            "model.onnx": model.SerializeToString(),
            "model.safetensors": safetensors.numpy.save({"w": weight}),
        }
    )
    assert local.stored_bytes() < weight.nbytes + 1000


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"CBM1" + bytes(50), "CatBoost"),
        (b"\1\2\3", "not a valid"),
    ],
    ids=["catboost", "unknown"],
)
def test_other_formats_are_stored_only_on_request(local, data, named):
    detail = problem(local.push(data), 422, "invalid_model")
    assert named in detail
    assert "format=opaque" in detail
    version = local.publish(data, format="opaque")
    assert (version["format"], version["inspected"], version["fingerprint"]) == (
        "opaque",
        False,
        None,
    )
    assert version["files"][0]["role"] == "uninspected"
    assert local.get(f"{V}/content").content == data
    assert local.items(f"{V}/layers") == []


def test_an_empty_opaque_file_and_an_unknown_format(local):
    local.publish(b"", format="opaque")
    assert local.get(f"{V}/content").content == b""
    assert "opaque" in problem(local.push(b"x", format="caffe"), 400)
