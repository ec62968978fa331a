import json

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from modelyard.errors import InvalidModel
from tests.support import exports
from tests.support.corpus import arrays, broken, describe, inspect

SINGLE = safetensors.numpy.save(exports.tensors(), {"format": "pt"})
ONNX = exports.classifier().SerializeToString()


def made_of(header, size):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(size)


def entry(start, end, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": shape or [end - start], "data_offsets": [start, end]}


def test_layers_come_from_the_names():
    model = describe({"upload": SINGLE})
    assert [(each.path, each.parent, each.parameter_count) for each in model.layers] == [
        (".", None, 51),
        ("embed", ".", 20),
        ("layer", ".", 31),
        ("layer.2", "layer", 16),
        ("layer.10", "layer", 15),
    ]
    assert (model.inputs, model.details["metadata"]) == (None, {"format": "pt"})
    np.testing.assert_equal(arrays({"upload": SINGLE}), exports.tensors())


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_narrow_floats(kind):
    array = np.array([1.5, np.nan, -np.inf, 0]).astype(kind)
    files = {"m": safetensors.numpy.save({"w": array})}
    assert arrays(files)["w"].dtype == kind
    assert inspect(files).non_finite_count == 2


@pytest.mark.parametrize("index", [True, False])
def test_shards_are_one_model(index):
    files = exports.sharded(exports.tensors(), index)
    found = inspect(files)
    assert set(found.roles.values()) == {"model"}
    assert found.fingerprint == inspect({"m": SINGLE}).fingerprint
    del files["model-00002-of-00002.safetensors"]
    with pytest.raises(InvalidModel, match=r"model-00002-of-00002\.safetensors is missing"):
        describe(files)


def test_an_index_must_tell_the_truth():
    files = exports.sharded(exports.tensors())
    index = "model.safetensors.index.json"
    for text, cause in (
        (files[index].replace(b"embed", b"other"), "no such tensor"),
        (files[index][:-9], "not a valid index"),
    ):
        with pytest.raises(InvalidModel, match=cause):
            describe(files | {index: text})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SINGLE[:-1], "truncated"),
        (SINGLE[:30], "truncated"),
        (SINGLE + b"x", "1 bytes follow"),
        (made_of({"a": entry(0, 4), "b": entry(2, 6)}, 6), "'b' overlaps 'a'"),
        (made_of({"a": entry(0, 4), "b": entry(6, 8)}, 8), "gap of 2 bytes"),
        (made_of({"a": entry(0, 4, "F32", [2])}, 4), "takes 8"),
        (made_of({"a": entry(0, 4, "F128")}, 4), "unknown dtype"),
        (made_of({"a": entry(0, 4, "U8", [2**40, 2**40])}, 4), "impossible"),
        (made_of({"a": {"dtype": "U8"}}, 0), "must have"),
        (made_of({"__metadata__": {"a": 1}}, 0), "to strings"),
        (made_of('{"a": ', 0), "not valid JSON"),
    ],
    ids=range(11),
)
def test_what_the_safetensors_package_refuses_is_refused_with_its_cause(data, cause):
    with pytest.raises(safetensors.SafetensorError):
        safetensors.deserialize(data)
    with pytest.raises(InvalidModel, match=cause):
        describe({"upload": data})


FOLDER = {
    "config.json": b"{}",
    "model.safetensors": SINGLE,
    "onnx/model.onnx": ONNX,
    "onnx/model_quantized.onnx": exports.classifier(
        classes=20, outputs="float[batch, 20] y"
    ).SerializeToString(),
    "flax_model.msgpack": b"\x81\xa1w\x01",
    "pytorch_model.bin.index.json": b'{"weight_map": {"a": "pytorch_model.bin"}}',
    "spiece.model": b"".join(b"\n\x0e\n\x05<unk>\x15\0\0\0\0\x18\x02" for _ in range(3)),
}


def test_a_folder_as_it_comes_from_a_hub():
    found = inspect(FOLDER)
    assert {path: role for path, role in found.roles.items() if role != "side"} == {
        "model.safetensors": "model",
        "onnx/model.onnx": "other_model",
        "onnx/model_quantized.onnx": "other_model",
        "flax_model.msgpack": "uninspected",
    }
    assert found.description.warnings == [
        "kept but not inspected: flax_model.msgpack",
        "pytorch_model.bin.index.json is an index of shards that are not here",
    ]


def test_the_push_can_pick_another_model():
    assert describe(FOLDER, format="onnx").files == ["onnx/model.onnx"]
    assert describe(FOLDER, primary="onnx/model_quantized.onnx").outputs[0].shape == ["batch", 20]
    with pytest.raises(InvalidModel, match=r"no model at 'config\.json'"):
        describe(FOLDER, primary="config.json")


@pytest.mark.parametrize(
    ("path", "data"),
    [
        ("onnx/model_quantized.onnx", ONNX[:-50]),
        ("backup", ONNX[:-50]),
        ("old", SINGLE[:-1]),
        ("pytorch_model.bin", *broken("lfs_pointer").values()),
    ],
    ids=range(4),
)
def test_a_damaged_model_beside_a_good_one_is_refused(path, data):
    with pytest.raises(InvalidModel, match=f"^{path}: "):
        describe(FOLDER | {path: data})
