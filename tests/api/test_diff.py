import numpy as np
import pytest
import safetensors.numpy

from modelyard.domain import display
from modelyard.formats import bigdl
from tests.support import exports
from tests.support.building import Builder, as_bytes
from tests.support.corpus import case, model_bytes
from tests.support.exports import classifier
from tests.support.registry import M


def diff(registry, old, new, old_options=(), new_options=(), **query):
    for files, options in ((old, old_options), (new, new_options)):
        data = files.SerializeToString() if hasattr(files, "graph") else files
        registry.publish(data, description=str(len(registry.keys("versions/"))), **dict(options))
    return registry.read(f"{M}/diff", **{"from": 1, "to": 2}, **query)


def changes(found, part, key="name"):
    return {each[key]: each["change"] for each in found[part]}


def test_a_fine_tune_shows_its_head_and_reads_no_blob(registry, monkeypatch):
    shape = {"input_shape": "2x784"}
    found = diff(
        registry,
        model_bytes("finetune_base"),
        model_bytes("finetune_head"),
        shape,
        {"input_shape": "8x784"},
    )
    assert changes(found, "tensors") == {"fc2.weight": "changed", "fc2.bias": "changed"}
    assert (found["compatible"], found["same_model"], found["layers"]) == (True, False, [])

    old, new = (
        bigdl.tensors(bigdl.load(case(n).model))["fc2.weight"]
        for n in ("finetune_base", "finetune_head")
    )
    moved = registry.read(f"{M}/diff", **{"from": 1}, movement=True)["tensors"][0]["movement"]
    assert moved["max_change"] == pytest.approx(np.abs(new - old).max())
    assert moved["relative_change"] == pytest.approx(
        np.linalg.norm(new - old) / np.linalg.norm(old)
    )

    monkeypatch.setattr(registry.ctx.store, "get", None)
    assert registry.read(f"{M}/diff", **{"from": 1}) == found


def test_a_new_head_breaks_callers(local):
    shape = {"input_shape": "2x784"}
    found = diff(
        local, model_bytes("finetune_base"), model_bytes("finetune_new_head"), shape, shape
    )
    assert (found["compatible"], found["reasons"]) == (
        False,
        ["output 'output' changed from 2x10 to 2x4"],
    )
    assert changes(found, "tensors") == {"fc2.weight": "reshaped", "fc2.bias": "reshaped"}
    (layer,) = found["layers"]
    assert layer["attributes"] == [
        {"name": "outputSize", "change": "changed", "before": 10, "after": 4}
    ]


def test_two_saves_of_one_model_differ_only_around_it(local):
    found = diff(
        local,
        {"m": model_bytes("lenet"), "README": b"a", "old": b""},
        {"n": model_bytes("lenet_again"), "README": b"b"},
        {"metric": "loss=0.5"},
        {"metric": "loss=0.25"},
    )
    assert found["layers"] == found["tensors"] == found["inputs"] == found["outputs"] == []
    assert (found["same_model"], found["compatible"]) == (True, None)
    assert changes(found, "files") == {"README": "changed", "old": "removed"}
    assert found["metrics"] == [{"name": "loss", "change": "changed", "before": 0.5, "after": 0.25}]


@pytest.mark.parametrize("name", ["lstm", "graph_static", "names_unnamed", "birecurrent"])
def test_generated_names_and_ids_cause_no_noise(local, name):
    found = diff(local, case(name).files, case(name, "2.4.0").files)
    assert found["layers"] == []
    assert set(changes(found, "tensors").values()) <= {"changed"}


@pytest.mark.parametrize("change", ["added", "removed"])
def test_one_more_unnamed_layer_does_not_renumber_the_rest(local, change):
    build = Builder()
    layers = [build.layer("Linear", inputSize=4, outputSize=4) for _ in range(4)]
    models = [as_bytes(build.layer("Sequential", children=each)) for each in (layers[1:], layers)]
    found = diff(local, *(models if change == "added" else models[::-1]))
    assert changes(found, "layers", "path") == {"Linear_1": change}
    assert changes(found, "tensors") == {"Linear_1.weight": change, "Linear_1.bias": change}


def test_an_exporters_numbering_causes_no_noise(local):
    models = [classifier(), classifier(seed=1)]
    for shift, model in enumerate(models):
        for number, node in enumerate(model.graph.node):
            node.name = f"{node.op_type}_{number + 7 * shift}"
        for tensor, node in zip(model.graph.initializer, model.graph.node[::2], strict=True):
            tensor.name = node.input[1] = f"onnx::MatMul_{tensor.name[1]}{shift}"
    found = diff(local, *models)
    assert (found["layers"], changes(found, "tensors")) == ([], {"onnx::MatMul_21": "changed"})


@pytest.mark.parametrize(
    ("new", "compatible", "reason"),
    [
        ({"inputs": "float[N, width] x"}, True, None),
        ({"outputs": "float[batch, 10] y, float[batch, 30] r"}, True, None),
        ({"inputs": "float[batch, 40] x, float extra"}, False, "input 'extra' was added"),
        ({"inputs": "double[batch, 40] x"}, False, "from float32 to float64"),
        ({"inputs": "float[1, 40] x"}, False, "from batch x 40 to 1x40"),
        ({"outputs": "float[batch, 30] r"}, False, "output 'y' is gone"),
        ({"outputs": "float[batch, 4] y", "classes": 4}, False, "to batch x 4"),
    ],
)
def test_compatibility_of_declared_signatures(local, new, compatible, reason):
    found = diff(local, classifier(), classifier(**new))
    assert found["compatible"] is compatible
    assert [reason in each for each in found["reasons"]] == [True] * bool(reason)


def test_across_models_and_without_a_signature(local):
    local.publish(safetensors.numpy.save(exports.tensors()), "/models/team/other")
    local.publish(exports.sharded(exports.tensors() | {"head.bias": np.zeros(2)}))
    found = local.read(f"{M}/diff", **{"from": "Team/Other@1"})
    assert (found["before"], found["compatible"]) == ("team/other@1", None)
    assert changes(found, "tensors") == {"head.bias": "added"}
    assert changes(found, "layers", "path") == {"head": "added"}

    local.publish(b"x", format="opaque")
    found = local.read(f"{M}/diff", **{"from": 1})
    assert (found["same_model"], found["tensors"], changes(found, "files")["model"]) == (
        None,
        [],
        "added",
    )


def test_a_change_of_order_shows(local):
    build = Builder()
    layers = [build.layer("Tanh", "a"), build.layer("ReLU", "b")]
    found = diff(
        local, *(as_bytes(build.layer("Sequential", children=c)) for c in (layers, layers[::-1]))
    )
    assert found["layers"][0]["attributes"] == [
        {"name": "@order", "change": "changed", "before": ["a", "b"], "after": ["b", "a"]}
    ]


def test_a_first_dimension_that_is_no_batch_counts(local):
    models = [as_bytes(Builder().layer("Reshape", size=[4 * rows], batchMode=1)) for rows in (3, 5)]
    found = diff(local, *models, {"input_shape": "3x4"}, {"input_shape": "5x4"})
    assert "input 'input' changed from 3x4 to 5x4" in found["reasons"]


def numbered(model, names):
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    return model


def test_nodes_keep_their_names_and_a_changed_tensor_names_its_node(local):
    old = numbered(classifier(), ["MatMul_0", "Relu_1", "MatMul_2"])
    new = numbered(classifier(seed=1), ["node_MatMul_5", "n6", "node_MatMul_7"])
    found = diff(local, old, new)
    paths = [each["path"] for each in local.items(f"{M}/versions/1/layers")]
    assert paths == [".", "MatMul_0", "Relu_1", "MatMul_2"]
    assert (found["layers"], found["properties"]) == ([], [])
    assert [(each["name"], each["layer"]) for each in found["tensors"]] == [("w2", "node_MatMul_7")]


@pytest.mark.parametrize(
    ("output", "compatible"), [("batch, 10", True), ("?, 10", True), ("batch, classes", False)]
)
def test_a_batch_that_becomes_dynamic_breaks_no_caller(local, output, compatible):
    old = classifier("float[1, 40] x", "float[1, 10] y")
    found = diff(local, old, classifier(outputs=f"float[{output}] y"))
    assert (found["compatible"], found["layers"]) == (compatible, [])
    assert local.read(f"{M}/diff", **{"from": 2, "to": 1})["compatible"] is False


def with_metadata(**entries):
    model = classifier()
    for key, value in entries.items():
        model.metadata_props.add(key=key, value=value)
    return model


@pytest.mark.parametrize("padding", [0, 300])
def test_swapped_labels_are_another_model(local, padding):
    names = [f"class {n}" for n in range(padding)]
    orders = ([*names, "cat", "dog"], [*names, "dog", "cat"])
    found = diff(local, *(with_metadata(names=str(dict(enumerate(each)))) for each in orders))
    assert (found["same_model"], found["compatible"]) == (False, False)
    assert changes(found, "properties") == {"labels": "changed", "metadata.names": "changed"}


def test_the_date_of_an_export_is_not_part_of_the_model(local):
    found = diff(local, with_metadata(date="2024-01-01"), with_metadata(date="2024-01-02"))
    assert (found["same_model"], changes(found, "properties")) == (
        True,
        {"metadata.date": "changed"},
    )


def test_long_values_are_cut_where_they_differ():
    before, after = display.contrast([1] * 200 + [2], [1] * 200 + [3])
    assert (before[0], before[-5:], after[-5:]) == ("…", "1, 2]", "1, 3]")
