import json
from itertools import groupby

import pytest

from modelyard.errors import InvalidModel
from tests.support.building import Builder, as_bytes
from tests.support.corpus import FIXTURES, broken, describe

SAMPLES = sorted(
    map(json.loads, (FIXTURES / "bigdl-shapes.jsonl").read_text().splitlines()),
    key=lambda sample: sample["type"],
)
BY_TYPE = {kind: list(group) for kind, group in groupby(SAMPLES, lambda sample: sample["type"])}


@pytest.mark.parametrize("kind", BY_TYPE)
def test_rules_agree_with_bigdl(kind):
    for sample in BY_TYPE[kind]:
        files = {"m": as_bytes(Builder().layer(kind, **sample["attributes"]))}
        inputs = [tuple(shape) for shape in sample["inputs"]]
        if sample["output"] == "error":
            with pytest.raises(InvalidModel, match="does not fit"):
                describe(files, inputs)
            continue
        model = describe(files, inputs)
        assert model.layers[0].output_shape in (sample["output"], None), sample
        assert [list(t.shape) for t in model.tensors if t.role == "parameter"] == sample[
            "parameters"
        ]


def signature(name, *input_shapes):
    model = describe(name, input_shapes)
    return [
        ports and {port.name: port.shape for port in ports}
        for ports in (model.inputs, model.outputs)
    ]


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("mlp", {"input": [None, 4]}, {"output": [None, 3]}),
        ("lenet", {"input": None}, {"output": [None, 10]}),
        ("nhwc", {"input": [None, None, None, 3]}, {"output": [None, None, None, 4]}),
        ("lstm", {"input": [None, None, 4]}, {"output": [None, None, 2]}),
        ("graph_static", {"a": [None, 4], "b": [None, 3]}, {"head": [None, 2], "gate": [None, 5]}),
        (
            "keras_model_multi",
            {"a": [None, 4], "b": [None, 3]},
            {"Dense_2": [None, 2], "Dense_3": [None, 1]},
        ),
        (
            "keras_merge_sequential",
            {"input_1": [None, 4], "input_2": [None, 3]},
            {"output": [None, 1]},
        ),
        ("masked_select", None, None),
    ],
)
def test_what_a_model_says_without_an_input_shape(name, inputs, outputs):
    assert signature(name) == [inputs, outputs]


def test_an_input_shape_can_leave_the_batch_open():
    assert signature("lenet", (None, 784)) == [{"input": [None, 784]}, {"output": [None, 10]}]


@pytest.mark.parametrize(
    ("name", "shapes", "cause"),
    [
        ("mlp", [(2, 5)], "'fc1'.* takes 4 features"),
        ("mlp", [(2, 4), (2, 4)], "'fc1'.* takes one tensor"),
        ("lenet", [(2, 3, 28, 28)], "'image'.* 784 values"),
        ("batchnorm", [(2, 2, 2, 2)], "'conv'.* does not fit"),
        ("graph_static", [(2, 4)], "takes 2 inputs"),
        ("graph_static", [(2, 4), (2, 4)], "'right'"),
        ("keras_mlp", [(2, 5)], r"'hidden' takes \?x4"),
    ],
)
def test_an_input_that_the_model_cannot_take(name, shapes, cause):
    with pytest.raises(InvalidModel, match=cause):
        describe(name, shapes)


def test_nothing_is_guessed_behind_an_unknown_layer():
    layers = describe(broken("unknown_class"), [(2, 4)]).layers
    assert [layer.output_shape for layer in layers] == [None, [2, 8], None, None, None]


def test_layers_that_do_not_fit_each_other_are_pointed_out():
    build = Builder()
    layers = [build.layer("Linear", f"fc{n}", inputSize=4, outputSize=5) for n in (1, 2)]
    (warning,) = describe({"m": as_bytes(build.layer("Sequential", children=layers))}).warnings
    assert "'fc2' (Linear) cannot take an input of shape ?x5" in warning


def test_bert_gives_its_stored_signature():
    model = describe({"m": (FIXTURES / "bigdl-bert.model").read_bytes()})
    assert (model.parameter_count, model.outputs[0].shape) == (768, [None, 5, 8])


def test_a_table_that_doubles_with_each_layer_becomes_unknown():
    build = Builder()
    layers = [
        build.layer("ConcatTable", children=[build.layer("Identity") for _ in "ab"])
        for _ in range(40)
    ]
    model = describe({"m": as_bytes(build.layer("Sequential", children=layers))}, [(2, 3)])
    assert model.layers[1].output_shape == [[2, 3], [2, 3]]
    assert len(json.dumps([layer.output_shape for layer in model.layers])) < 1_000_000
    assert model.outputs is None
