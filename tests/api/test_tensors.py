import hashlib
import io
from urllib.parse import quote

import numpy as np
import pytest
import safetensors.numpy

from tests.support.corpus import case, model_bytes
from tests.support.messages import linear_stack, matrices
from tests.support.registry import M, problem

V = f"{M}/versions/latest"


def tensor(registry, name, **query):
    response = registry.get(f"{V}/tensors/{quote(name)}", params=query)
    assert response.status_code == 200, response.text
    return np.load(io.BytesIO(response.content))


def reported(module):
    yield from module["parameters"] + module["buffers"]
    for child in module["children"]:
        yield from reported(child)


@pytest.mark.parametrize(
    "name",
    [
        *("lenet", "batchnorm_two_file", "double_two_file", "compacted", "names_unicode"),
        *("const_types", "const_types_two_file", "const_scalar_empty", "quantized_lenet", "linear"),
    ],
)
def test_tensors_come_out_as_bigdl_has_them(local, name):
    local.publish(case(name).files)
    single = {each["name"]: tensor(local, each["name"]) for each in local.items(f"{V}/tensors")}
    ours = {(a.shape, hashlib.sha256(a.tobytes()).hexdigest()) for a in single.values()}
    theirs = [each for each in reported(case(name).report["module"]) if each["shape"] is not None]
    assert ours >= {(tuple(each["shape"]), each["sha256"]) for each in theirs} != set()

    together = safetensors.numpy.load(local.get(f"{V}/tensors.safetensors").content)
    np.testing.assert_equal(together, single)


def test_strings_and_bytes(local):
    local.publish(case("const_string").files)
    assert tensor(local, "string.value").tolist() == ["cat", "", "猫"]
    assert safetensors.numpy.load(local.get(f"{V}/tensors.safetensors").content) == {}
    problem(local.get(f"{V}/statistics/string.value"), 422, "unsupported")
    local.publish(case("const_bytes_two_file").files)
    assert tensor(local, "bytes.value").tobytes() == b"\0\xff\0\0\xff\1"


def test_a_tensor_is_read_without_the_rest(registry, monkeypatch):
    big, wanted = matrices(4, (1500, 1500), (150, 150))
    registry.publish(linear_stack([big, wanted]))
    get, fetched = registry.ctx.store.get, []
    monkeypatch.setattr(
        registry.ctx.store, "get", lambda key: fetched.append(get(key)) or fetched[-1]
    )
    assert (tensor(registry, "fc2.weight") == wanted).all()
    assert sum(map(len, fetched)) == wanted.nbytes

    result = registry.read(f"{V}/statistics/fc1.weight", k=1, bins=5)
    assert result["kth_largest_magnitude"] == np.abs(big).max()
    assert result["histogram"]["counts"] == np.histogram(big.astype(float), 5)[0].tolist()
    problem(registry.get(f"{V}/statistics/fc2.weight", params={"k": 10**9}), 400)
    problem(registry.get(f"{V}/tensors/a%00b"), 404)


def test_an_input_shape_gives_every_layer_its_shape_or_a_refusal(local):
    assert local.publish(model_bytes("lenet"), input_shape="2x784")["outputs"][0]["shape"] == [
        2,
        10,
    ]
    assert local.items(f"{V}/layers")[2]["output_shape"] == [2, 6, 24, 24]
    refusal = local.push(model_bytes("mlp"), input_shape="2x5")
    assert "fc1" in problem(refusal, 422, "invalid_model")
    assert refusal.json()["layer"] == "fc1"


def test_a_version_in_the_other_form(registry):
    fingerprint = registry.publish(model_bytes("lenet"))["fingerprint"]
    parts = {
        n: registry.get(f"{V}/converted/{n}").content for n in ("definition.bigdl", "weights.bin")
    }
    pinned = f"{M}/versions/1/converted/weights.bin"
    rest = registry.get(pinned, headers={"Range": "bytes=30000-"}).content
    assert rest == parts["weights.bin"][30000:]
    assert registry.publish(parts)["fingerprint"] == fingerprint
    assert (
        registry.publish(registry.get(f"{V}/converted/single.bigdl").content)["fingerprint"]
        == fingerprint
    )
    problem(registry.get(f"{V}/converted/other"), 404)


def test_new_weights_make_a_new_version(registry):
    tuned = registry.publish(model_bytes("finetune_head"), "/models/team/tuned")
    weights = registry.get("/models/team/tuned/versions/1/tensors.safetensors").content
    files = {"m.bigdl": model_bytes("finetune_base"), "README": b"text", ".m.bigdl.crc": b"crc\0"}
    registry.publish(files, input_shape="?x784")

    response = registry.send_files(f"{M}/versions/1/reweight", weights, label="tuned")
    version = response.json()
    assert (response.status_code, version["fingerprint"]) == (201, tuned["fingerprint"])
    assert version["derivation"] == {"parent": 1, "method": "reweight", "changed": 8}
    assert [file["path"] for file in version["files"]] == ["m.bigdl", "README"]
    assert version["inputs"][0]["shape"] == [None, 784]
    assert (
        registry.send_files(f"{M}/versions/1/reweight", weights, label="tuned").status_code == 200
    )
    assert "truncated" in problem(registry.send_files(f"{V}/reweight", weights[:-1]), 422)


def test_an_int8_version(registry):
    parent = registry.publish(case("lenet_two_file").files)
    floats = tensor(registry, "fc1.weight")
    response = registry.post(f"{V}/quantize", params={"alias": "int8"})
    version = response.json()
    assert (response.status_code, version["aliases"]) == (201, ["int8"])
    assert version["derivation"] == {"parent": 1, "method": "quantize", "changed": 4}
    assert version["report"]["bytes_saved"] == parent["size"] - version["size"] > 20_000

    assert tensor(registry, "fc1.weight").dtype == np.int8
    error = np.abs(tensor(registry, "fc1.weight", dequantize=True) - floats).max()
    errors = {layer["path"]: layer["max_error"] for layer in version["report"]["layers"]}
    assert errors["fc1"] == pytest.approx(error, rel=1e-3)
    assert 0 < error <= np.abs(floats).max() / 254
    assert "separate weights file" in problem(registry.get(f"{V}/converted/weights.bin"), 422)


def test_only_real_row_statistics_dequantize(local):
    bounds = np.ones(2, np.float32)
    local.publish(
        safetensors.numpy.save({"w": np.ones(5, np.int8), "w:max": bounds, "w:min": bounds})
    )
    response = local.get(f"{M}/versions/1/tensors/w", params={"dequantize": True})
    assert "no row statistics" in response.json()["detail"]
