import numpy as np
import pytest

from modelyard.errors import InvalidModel, Unsupported
from modelyard.formats import bigdl
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl import writer
from tests.support.building import Builder, as_bytes
from tests.support.corpus import CASES, FIXTURES, case, describe, inspect
from tests.support.messages import storages


def load(name):
    return bigdl.load(*case(name).paths)


def two_files(root):
    return {
        name: b"".join(s.produce()) for name, s in zip("dw", writer.two_files(root), strict=True)
    }


def normal_form(message):
    """Without what BigDL's loader does not tell apart."""
    for attribute in message.attr.values():
        kind = attribute.WhichOneof("value")
        if kind in ("bigDLModuleValue", "nameAttrListValue"):
            normal_form(getattr(attribute, kind))
        for module in attribute.arrayValue.bigDLModule:
            normal_form(module)
        if kind and kind.endswith(("MethodValue", "izerValue", "tensorValue", "ModuleValue")):
            if not getattr(attribute, kind).ByteSize():
                attribute.ClearField(kind)
        elif kind == "nameAttrListValue" or kind == "stringValue":
            attribute.ClearField("dataType")
    for child in getattr(message, "subModules", ()):
        normal_form(child)
    return message


@pytest.mark.parametrize("each", CASES, ids=str)
def test_saving_gives_the_message_that_bigdl_wrote(each):
    root = bigdl.load(*each.paths)
    files = {"d": as_bytes(root)} if len(each.paths) == 1 else two_files(root)
    theirs, ours = (
        pb.BigDLModule.FromString(data) for data in (each.model.read_bytes(), files["d"])
    )
    if len(each.paths) == 1:
        assert storages(ours) == storages(theirs)
        for message in (ours, theirs):
            del message.attr["global_storage"]
    else:
        assert len(files["w"]) == each.paths[1].stat().st_size
    assert normal_form(ours) == normal_form(theirs)


@pytest.mark.parametrize("each", [c for c in CASES if "quantized" not in c.name], ids=str)
def test_both_forms_have_the_fingerprint_of_the_original(each):
    root, original = bigdl.load(*each.paths), inspect(each.files).fingerprint
    assert inspect({"m": as_bytes(root)}).fingerprint == original
    assert inspect(two_files(root)).fingerprint == original


def test_quantized_layers_have_no_two_file_form():
    with pytest.raises(Unsupported, match="separate weights file"):
        two_files(load("quantized_linear"))


def test_a_model_can_be_saved_over_the_file_it_came_from(tmp_path):
    path = tmp_path / "model.bigdl"
    path.write_bytes(case("lenet").model.read_bytes())
    bigdl.save(bigdl.load(path), path)
    assert inspect({"m": path.read_bytes()}).fingerprint == inspect("lenet").fingerprint


def test_new_values_keep_compaction():
    root = load("finetune_base")
    tuned = bigdl.tensors(load("finetune_head"))
    bigdl.replace_tensors(root, {name: tuned[name] for name in ("fc2.weight", "fc2.bias")})
    result = inspect({"m": as_bytes(root)})
    assert result.fingerprint == inspect("finetune_head").fingerprint
    assert result.description.details["compacted"]


def test_tied_weights_stay_tied():
    root, new = load("tied_transposed"), np.arange(18, dtype=np.float32).reshape(3, 6)
    bigdl.replace_tensors(root, {"encoder.weight": new})
    assert (bigdl.tensors(root)["decoder.weight"] == new.T).all()
    assert describe({"m": as_bytes(root)}).parameter_count == 27
    with pytest.raises(InvalidModel, match="shares its values"):
        bigdl.replace_tensors(root, {"encoder.weight": new, "decoder.weight": new.T + 1})


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"fc3.bias": np.zeros(3, np.float32)}, "no tensor 'fc3.bias'"),
        ({"fc2.bias": np.zeros(4, np.float32)}, r"shape \[3\], not \[4\]"),
        ({"fc2.bias": np.zeros(3)}, "float32, not float64"),
    ],
)
def test_new_values_are_checked(arrays, cause):
    with pytest.raises(InvalidModel, match=cause):
        bigdl.replace_tensors(load("mlp"), arrays)


def test_constants_are_replaced_unless_their_names_repeat():
    root, new = load("const_types_two_file"), np.array([-5, 2**50])
    bigdl.replace_tensors(root, {"int64.value": new})
    assert bigdl.tensors(root)["int64.value"].tolist() == new.tolist()

    build = Builder()
    twins = [build.layer("tf.Const", "c") for _ in range(2)]
    for twin in twins:
        twin.attributes["value"] = bigdl.Attribute(pb.TENSOR, build.tensor((2,)))
    with pytest.raises(InvalidModel, match="several Const layers named 'c'"):
        bigdl.replace_tensors(
            build.layer("ConcatTable", children=twins), {"c.value": np.zeros(2, "f")}
        )


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("bigdl-quantized/*")), ids=lambda p: p.stem)
def test_int8_weights_equal_those_of_bigdl(path):
    def quantized(data):
        found = storages(pb.BigDLModule.FromString(data)).values()
        kept = [s for s in found if s.bytes_data]
        return sorted((s.bytes_data[0], list(s.float_data), list(s.int_data)) for s in kept)

    root = load(path.stem)
    report = bigdl.quantize(root)
    ours, theirs = quantized(as_bytes(root)), quantized(path.read_bytes())
    if path.stem == "conv_variants":
        assert "grouped" in report[0].kept_dense
        theirs = [each for each in theirs if each[2][1:5] != [3, 2, 2, 3]]
    assert ours == theirs != []
    assert (
        describe({"m": as_bytes(root)}).parameter_count
        == describe({"m": path.read_bytes()}).parameter_count
    )


def test_ties_round_up_and_a_row_of_zeros_stays_zero():
    root = Builder().layer("Linear", inputSize=3, outputSize=2)
    bigdl.replace_tensors(root, {"weight": np.array([[254, 127, -127], [0, 0, 0]], np.float32)})
    (layer,) = bigdl.quantize(root)
    assert bigdl.tensors(root)["weight"].tolist() == [[127, 64, -63], [0, 0, 0]]
    assert layer.max_error == pytest.approx(1)


def test_quantizing_a_compacted_model_drops_its_floats():
    root = load("finetune_base")
    bigdl.quantize(root)
    assert len(as_bytes(root)) < 0.4 * case("finetune_base").model.stat().st_size
    before = bigdl.tensors(load("finetune_base"))
    assert all((bigdl.tensors(root)[n] == before[n]).all() for n in before if n.endswith("bias"))


@pytest.mark.parametrize("name", ["keras_mlp", "bottle", "shared_module"])
def test_no_int8_layer_is_written_twice_under_one_id(name):
    def ids(message):
        held = [a.bigDLModuleValue for a in message.attr.values() if a.HasField("bigDLModuleValue")]
        own = [message.id] if "quantized" in message.moduleType else []
        return own + [found for part in (*message.subModules, *held) for found in ids(part)]

    root = load(name)
    bigdl.quantize(root)
    found = ids(pb.BigDLModule.FromString(as_bytes(root)))
    assert len(set(found)) == len(found) >= 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("double", "only float32"),
        ("pooling", "no float Linear"),
        ("nan_weights", "'diverged' has NaN"),
        ("nhwc", "NHWC"),
        ("graph_indexed_edges", "not contiguous"),
    ],
)
def test_what_cannot_be_quantized(name, cause):
    with pytest.raises(Unsupported, match=cause):
        bigdl.quantize(load(name))


@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "dense"),
    [(3, 1, -1, False), (3, 2, -1, True), (2, 1, -1, True), (1, 1, 1, True)],
)
def test_convolutions_with_uneven_padding_stay_dense(kernel, stride, pad, dense):
    build, window = Builder(), {"kernel": kernel, "stride": stride, "pad": pad}
    sizes = {name + axis: size for name, size in window.items() for axis in "HW"}
    layers = [
        build.layer("SpatialConvolution", nInputPlane=2, nOutputPlane=2, nGroup=1, **sizes),
        build.layer("Linear", inputSize=2, outputSize=2),
    ]
    assert bool(bigdl.quantize(build.layer("Sequential", children=layers))[0].kept_dense) == dense


def test_a_strided_view_is_followed_through_tables():
    build = Builder()
    first, second = (build.layer("Linear", inputSize=2, outputSize=2) for _ in "ab")
    steps = [build.layer("SplitTable", dimension=2), build.layer("SelectTable", index=1)]
    root = build.layer(
        "Sequential", children=[*steps, build.layer("Sequential", children=[first, second])]
    )
    assert [bool(layer.kept_dense) for layer in bigdl.quantize(root)] == [True, False]


def test_no_keras_wrapper_of_bigdl_0_5_shares_the_name_of_an_int8_layer():
    """That release would put the wrapper's weight into the layer, and fail."""
    root = bigdl.load(case("keras_mlp", "0.5.0").model)
    before = bigdl.tensors(root)
    assert [layer.kept_dense for layer in bigdl.quantize(root)] == [None, None]
    int8 = {each.name for each in root.walk() if each.type == "quantized.Linear"}
    assert int8.isdisjoint(each.name for each in root.walk() if each.type.startswith("keras."))
    assert before.keys() <= bigdl.tensors(root).keys()
