"""Each check of the reader, on a real file with one thing changed."""

import hashlib
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.errors import InvalidModel
from modelyard.formats import wire
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.weights_file import RunningChecksum
from modelyard.formats.wire import encode_varint
from tests.support.corpus import broken, case, describe, model_bytes
from tests.support.messages import message, storages


def child(root, name):
    return next(module for module in root.subModules if module.name == name)


def weight(root):
    return child(root, "fc1").parameters[0]


def nest(root, depth):
    for level in range(depth):
        inner = pb.BigDLModule.FromString(root.SerializeToString())
        del root.subModules[:]
        root.subModules.append(inner)
        root.id = level + 1


def expand(root):
    del root.parameters[:]
    layer = child(root, "fc1")
    layer.moduleType = "com.example.Huge"
    tensor = layer.parameters[0]
    tensor.size[:], tensor.stride[:], tensor.nElements = (40_000, 40_000), (0, 0), 40_000**2


DEFECTS = [
    ("mlp", lambda m: setattr(weight(m), "offset", 0), "'fc1'.* before the start"),
    ("mlp", lambda m: setattr(weight(m), "nElements", 5), "claims to have 5 elements"),
    ("mlp", lambda m: setattr(weight(m), "datatype", pb.DOUBLE), "float64 refers to a storage of"),
    ("mlp", lambda m: setattr(weight(m), "datatype", pb.MODULE), "no element type"),
    ("mlp", lambda m: weight(m).stride.pop(), "impossible sizes"),
    ("mlp", lambda m: weight(m).ClearField("storage"), "has no storage"),
    ("mlp", lambda m: storages(m)[weight(m).storage.id].float_data.pop(), "past the end"),
    ("mlp", lambda m: child(m, "fc1").parameters.pop(), r"call for 2 .*\(weight, bias\)"),
    ("mlp", lambda m: child(m, "fc1").attr.pop("inputSize"), "inputSize is missing"),
    ("mlp", lambda m: setattr(child(m, "fc1").attr["inputSize"], "stringValue", "4"), "an integer"),
    ("mlp", lambda m: child(m, "relu").attr.pop("module_tags"), "'relu'.* module_tags"),
    ("mlp", lambda m: child(m, "relu").ClearField("version"), "'relu'.* no version"),
    ("mlp", lambda m: setattr(child(m, "fc2"), "id", child(m, "fc1").id), "as 'fc1' does"),
    ("mlp", lambda m: setattr(child(m, "fc2").parameters[0], "id", weight(m).id), "two different"),
    ("mlp", lambda m: child(m, "fc1").subModules.append(child(m, "relu")), "cannot hold"),
    ("mlp", lambda m: setattr(m.attr["module_tags"].arrayValue, "size", 3), "claims 3 elements"),
    ("mlp", expand, "far more than"),
    ("graph_static", lambda m: m.attr.pop("sum_edges"), "sum_edges is missing"),
    ("graph_static", lambda m: child(m, "left").preModules.append("sum"), "cycle"),
    ("graph_static", lambda m: setattr(child(m, "left"), "name", "right"), "two nodes"),
    (
        "graph_static",
        lambda m: m.attr["outputNames"].arrayValue.str.__setitem__(0, "x"),
        "an output",
    ),
    ("batchnorm", lambda m: child(m, "bn2d").attr.pop("runningVar"), "'bn2d'.* runningVar"),
    ("lenet", lambda m: setattr(child(m, "conv1").attr["nGroup"], "int32Value", 0), "0 groups"),
    ("rnn", lambda m: m.attr.pop("topology"), "topology is missing"),
    (
        "rnn",
        lambda m: setattr(m.attr["topology"].bigDLModuleValue.attr["hiddenSize"], "int32Value", 9),
        "RnnCell.* call for 4 to 9",
    ),
    ("map_table", lambda m: m.subModules.pop(), "no sub-module"),
    (
        "quantized_linear",
        lambda m: next(s for s in storages(m).values() if s.bytes_data).float_data.pop(),
        "row statistics",
    ),
    (
        "quantized_linear",
        lambda m: next(s for s in storages(m).values() if s.bytes_data).int_data.pop(),
        "descriptor",
    ),
]


@pytest.mark.parametrize(("name", "damage", "cause"), DEFECTS)
def test_a_defect_is_refused_with_its_cause(name, damage, cause):
    root = message(name)
    damage(root)
    with pytest.raises(InvalidModel, match=cause):
        describe({"model.bigdl": root.SerializeToString()})


def test_nesting_past_what_protobuf_parses_is_refused():
    root = message("empty_sequential")
    nest(root, 96)
    assert len(describe({"m": root.SerializeToString()}).layers) == 97
    data = root.SerializeToString()
    for _ in range(10):
        data = b"\x12" + encode_varint(len(data)) + data + model_bytes("empty_sequential")
    with pytest.raises(InvalidModel, match="nested more than"):
        describe({"m.bigdl": data})


def test_the_same_count_in_another_shape_is_a_warning():
    root = message("linear")
    root.attr["inputSize"].int32Value, root.attr["outputSize"].int32Value = 4, 3
    root.parameters[0].size[:], root.parameters[0].stride[:] = [12], [1]
    (warning,) = describe({"m": root.SerializeToString()}).warnings
    assert "weight has shape [12], but the attributes call for [3, 4]" in warning


def test_an_unknown_class_is_a_warning():
    (warning,) = describe(broken("unknown_class")).warnings
    assert "com.example.layers.Swish" in warning


def test_versions_are_compared_as_numbers():
    root = message("linear")
    for version, warned in (("0.10.0", False), ("2.1.0-SNAPSHOT", False), ("10.0.0", True)):
        root.version = version
        assert bool(describe({"m": root.SerializeToString()}).warnings) == warned


@pytest.mark.parametrize("name", ["mlp", "mlp_two_file"])
def test_a_file_cut_anywhere_is_refused_or_loses_nothing(name):
    files = case(name).files
    whole = describe(files)
    for path, data in files.items():
        for length in range(len(data)):
            try:
                model = describe(files | {path: data[:length]})
            except InvalidModel:
                continue
            # Only the root's closing list of its descendants' tensors can go unnoticed.
            assert (model.layers, model.tensors) == (whole.layers, whole.tensors)


@given(st.binary(max_size=200), st.integers(1, 50), st.booleans())
def test_the_running_checksum_takes_a_file_in_any_pieces(body, step, damaged):
    data, checksum = (
        body + b"!" * damaged + b"\0\0\0\x10" + hashlib.md5(body).digest(),
        RunningChecksum(),
    )
    for start in range(0, len(data), step):
        checksum.update(memoryview(data)[start : start + step])
    with pytest.raises(InvalidModel, match="MD5") if damaged else nullcontext():
        checksum.verify()


def test_a_crowd_of_empty_messages_is_refused_before_it_is_parsed(monkeypatch):
    data = model_bytes("lenet")
    monkeypatch.setattr(wire, "MAX_MESSAGES", 500)
    assert describe({"m": data}).parameter_count
    with pytest.raises(InvalidModel, match="more than 500 protobuf messages"):
        describe({"m": data + wire.field_header(2, 1000) + b"\x12\0" * 500})
