import os
import signal
import struct

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from modelyard.errors import InvalidModel
from modelyard.formats.onnx import checker
from modelyard.formats.wire import field_header
from tests.support import exports
from tests.support.corpus import arrays, describe, inspect
from tests.support.exports import classifier, parse


def files(model):
    return {"upload": model.SerializeToString()}


def test_a_model_is_described():
    model = classifier()
    model.producer_name, model.producer_version = "pytorch", "2.1"
    model.metadata_props.add(key="task", value="digits")
    model.graph.input.append(onnx.helper.make_tensor_value_info("w1", 1, [40, 30]))
    found = describe(files(model))
    assert [(p.name, p.dtype, p.shape) for p in found.inputs] == [("x", "float32", ["batch", 40])]
    assert [(each.path, each.output_shape, each.parameter_count) for each in found.layers] == [
        (".", None, 1500),
        ("MatMul_1", ["batch", 30], 1200),
        ("Relu_1", ["batch", 30], 0),
        ("MatMul_2", ["batch", 10], 300),
    ]
    assert (found.details["producer"], found.details["metadata"]) == (
        "pytorch 2.1",
        {"task": "digits"},
    )
    assert found.warnings == []


def test_subgraphs_functions_and_other_types():
    found = describe(files(parse(exports.BRANCHING)))
    assert [port.dtype for port in found.inputs] == ["bool", "float32", "sequence<float32[2]>"]
    layers = {layer.path: layer for layer in found.layers}
    assert layers["If_1/then_branch/Mul_1"].inputs[0].layer == "double_1"
    assert layers["If_1/then_branch/Mul_1"].parent == "If_1"
    assert layers["functions/local.double/Add_1"].type == "Add"
    assert ({tensor.name for tensor in found.tensors}, found.warnings) == ({"w", "inner"}, [])


@pytest.mark.parametrize("raw", [True, False])
def test_initializers_of_every_element_type(raw):
    model = exports.typed_initializers(raw)
    ours = arrays(files(model))
    for initializer in model.graph.initializer:
        expected, found = numpy_helper.to_array(initializer), ours[initializer.name]
        if expected.dtype.hasobject:
            assert [item.decode() for item in found] == expected.tolist()
        else:
            assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


def test_how_values_are_written_does_not_change_the_fingerprint(tmp_path):
    raw, typed = (inspect(files(exports.typed_initializers(each))) for each in (True, False))
    assert raw.fingerprint == typed.fingerprint
    external = inspect(exports.with_external_data(classifier(), tmp_path))
    assert external.fingerprint == inspect(files(classifier())).fingerprint
    assert external.roles == {"model.onnx": "model", "model.onnx_data": "model"}


def test_floats_that_are_not_packed():
    tensor = onnx.TensorProto(name="w", data_type=1, dims=[2]).SerializeToString()
    tensor += b"".join(b"\x25" + struct.pack("<f", value) for value in (1.5, -2))
    graph = field_header(5, len(tensor)) + tensor
    data = parse("net (float[2] x) => (float[2] y) { y = Add(x, w) }").SerializeToString()
    data += field_header(7, len(graph)) + graph
    assert numpy_helper.to_array(onnx.load_from_string(data).graph.initializer[0]).tolist() == [
        1.5,
        -2,
    ]
    assert arrays({"m.onnx": data})["w"].tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("other.bin", "'other.bin' is missing"),
        ("../../model.onnx_data", "outside the version"),
        ("/etc/hostname", "outside the version"),
        ("short", "'short' is too short"),
    ],
)
def test_external_data_must_be_there(tmp_path, location, cause):
    saved = exports.with_external_data(classifier(), tmp_path)
    model = onnx.load_from_string(saved["model.onnx"])
    model.graph.initializer[1].external_data[0].value = location
    saved |= {"model.onnx": model.SerializeToString(), "short": saved["model.onnx_data"][:-1]}
    with pytest.raises(InvalidModel, match=f"'w2'.*{cause}"):
        describe({f"onnx/{name}": data for name, data in saved.items()})


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: m.graph.initializer[0].dims.append(2), "'w1'.* takes 9,600 bytes"),
        (lambda m: m.graph.initializer[0].dims.append(-1), "impossible"),
        (lambda m: setattr(m.graph.initializer[0], "data_location", 1), "more than one place"),
        (lambda m: setattr(m.graph.initializer[0], "data_type", 99), "element type 99"),
        (lambda m: m.graph.initializer.pop(), "w2"),
        (lambda m: setattr(m.graph.node[1], "op_type", "Rellu"), "No Op registered for Rellu"),
        (lambda m: m.ClearField("opset_import"), "opset_import"),
    ],
)
def test_a_defect_is_refused_with_its_cause(damage, cause):
    model = classifier()
    damage(model)
    with pytest.raises(InvalidModel, match=cause):
        describe(files(model))


def test_a_truncated_file_is_refused():
    data = classifier().SerializeToString()
    with pytest.raises(InvalidModel, match="truncated"):
        describe({"upload": data[:3000]})


def test_what_we_cannot_judge_is_a_warning():
    custom = parse("net (float x) => (float y) { y = custom.Swish(x) }")
    assert "custom.Swish" in describe(files(custom)).warnings[0]

    future = classifier()
    future.ir_version, future.opset_import[0].version = 99, 999
    future.graph.node[1].op_type = "NotInventedYet"
    assert "ai.onnx 999" in describe(files(future)).warnings[0]
    future.graph.node[1].input[0] = "nothing"
    with pytest.raises(InvalidModel, match="'nothing'"):
        describe(files(future))


def test_an_input_shape_fixes_the_open_dimensions():
    assert describe(files(classifier()), [(7, 40)]).layers[2].output_shape == [7, 30]
    with pytest.raises(InvalidModel, match="'x' takes batch x 40"):
        describe(files(classifier()), [(7, 41)])
    with pytest.raises(InvalidModel, match=r"does not fit.*MatMul"):
        describe(files(classifier("float[batch, width] x")), [(7, 41)])


def test_a_crash_of_the_checker_is_survived():
    describe(files(classifier()))
    process = checker._parser._idle[-1]
    send = process.pipe.send_bytes
    process.pipe.send_bytes = lambda data: (os.kill(process.child.pid, signal.SIGABRT), send(data))
    with pytest.raises(InvalidModel, match="crashed"):
        describe(files(classifier()))
    assert describe(files(classifier())).parameter_count == 1500


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Mul(a, inner)", "Mul(x, inner)"),
        ("=> (twice)", "=> (v)"),
        ("seq(float[2])", "seq(float[3])"),
    ],
)
def test_a_change_anywhere_changes_the_fingerprint(old, new):
    texts = exports.BRANCHING, exports.BRANCHING.replace(old, new)
    assert len({inspect(files(parse(text))).fingerprint for text in texts}) == 2


def test_large_integer_and_sparse_tensors_raise_no_false_alarm():
    model = parse("net (int64[512] x) => (int64[512] y) { y = Add(x, positions) }")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(512), "positions"))
    parts = (
        numpy_helper.from_array(np.ones(300), "sparse"),
        numpy_helper.from_array(np.arange(300), "at"),
    )
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [20, 20]))
    assert describe(files(model)).warnings == []


def reverse_nodes(model):
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in model.graph.node]
    del model.graph.node[:]
    model.graph.node.extend(nodes[::-1])


# ONNX Runtime 1.32 loads each of these.
LENIENCIES = {
    "not in the order": reverse_nodes,
    "wants initializers as inputs": lambda m: setattr(m, "ir_version", 3),
    "no type or shape is declared for y": lambda m: m.graph.output[0].ClearField("type"),
    "is declared for x": lambda m: m.graph.input[0].type.tensor_type.ClearField("shape"),
    "imports no opset for ai.onnx.ml": lambda m: m.graph.node[1].MergeFrom(
        onnx.NodeProto(op_type="Binarizer", domain="ai.onnx.ml")
    ),
    "duplicate keys": lambda m: [m.metadata_props.add(key="a", value="b") for _ in range(2)],
}


@pytest.mark.parametrize("warning", LENIENCIES)
def test_what_only_the_checker_objects_to_is_a_warning_that_hides_no_damage(warning):
    model = classifier()
    LENIENCIES[warning](model)
    assert warning in " ".join(describe(files(model)).warnings)
    if warning != "duplicate keys":
        model.graph.node[0].op_type = "MatMull"
        with pytest.raises(InvalidModel, match="No Op registered for MatMull"):
            describe(files(model))


def test_the_order_of_nodes_is_no_part_of_the_fingerprint():
    model = parse(exports.BRANCHING)
    expected = inspect(files(model)).fingerprint
    reverse_nodes(model)
    assert inspect(files(model)).fingerprint == expected


def test_a_cycle_is_refused():
    with pytest.raises(InvalidModel, match="'b'"):
        describe(files(parse("net (float x) => (float y) { y = Add(x, b) b = Neg(y) }")))


def test_an_empty_string_is_a_value():
    model = parse("net (string x) => (bool y) { y = Equal(x, blank) }")
    model.graph.initializer.append(onnx.helper.make_tensor("blank", 8, [], [b""]))
    assert arrays(files(model))["blank"].item() == b""


def test_shapes_follow_a_computed_reshape_in_an_old_opset():
    model = parse("net (float[N, 2, 3] x, float[N, 6] z) => (float[N, 6] y) "
                  "{ s = Shape(z) r = Reshape(x, s) n = Neg(r) y = Relu(n) }")  # fmt: skip
    model.opset_import[0].version = 11
    assert describe(files(model)).layers[3].output_shape == ["N", 6]


def test_a_network_without_its_weights_is_pointed_out():
    model = parse("net (float[1, 2] x, float[2, 2] w) => (float[1, 2] y) { y = MatMul(x, w) }")
    assert "no weights" in describe(files(model)).warnings[0]


def test_raw_data_wins_over_a_typed_field_as_in_onnx_runtime():
    model = classifier()
    for tensor in model.graph.initializer:
        tensor.float_data.append(1)
    assert inspect(files(model)).fingerprint == inspect(files(classifier())).fingerprint
