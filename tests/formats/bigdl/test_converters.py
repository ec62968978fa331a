import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.converters import (
    CONVERTERS,
    INIT_ARGUMENTS,
    load_attribute,
    save_attribute,
)
from modelyard.formats.bigdl.module import Attribute, Custom, InitMethod, NameList, Regularizer
from modelyard.formats.bigdl.reader import read_models
from tests.support.building import Builder, as_bytes
from tests.support.corpus import as_files, describe

int32s, doubles = st.integers(-(2**31), 2**31 - 1), st.floats()
shapes = st.recursive(
    st.lists(int32s, min_size=1, max_size=4).map(tuple),
    lambda inner: st.lists(inner, min_size=1, max_size=3),
    max_leaves=5,
)
init_methods = st.sampled_from(pb.InitMethodType.keys()[1:]).flatmap(
    lambda kind: st.tuples(*[doubles] * len(INIT_ARGUMENTS.get(kind, ()))).map(
        lambda arguments: InitMethod(kind, arguments)
    )
)
VALUES = {
    pb.INT32: int32s,
    pb.INT64: st.integers(-(2**63), 2**63 - 1),
    pb.FLOAT: st.floats(width=32),
    pb.DOUBLE: doubles,
    pb.STRING: st.text(),
    pb.BOOL: st.booleans(),
    pb.REGULARIZER: st.none()
    | st.builds(Regularizer, st.sampled_from(pb.RegularizerType.keys()), doubles, doubles),
    pb.VARIABLE_FORMAT: st.none() | st.sampled_from(pb.VarFormat.keys()[1:]),
    pb.INITMETHOD: st.none() | init_methods,
    pb.DATA_FORMAT: st.sampled_from(pb.InputDataFormat.keys()),
    pb.CUSTOM: st.builds(Custom, st.text(), st.binary()),
    pb.SHAPE: st.none() | shapes,
    pb.NAME_ATTR_LIST: st.deferred(
        lambda: st.builds(
            NameList,
            st.text(),
            st.dictionaries(st.text(), attributes, max_size=2).map(
                lambda d: dict(sorted(d.items()))
            ),
        )
    ),
}
attributes = st.sampled_from(list(VALUES)).flatmap(
    lambda kind: (
        st.builds(Attribute, st.just(kind), VALUES[kind], st.just(0), st.just(""))
        | st.builds(
            Attribute,
            st.just(pb.ARRAY_VALUE),
            st.none() | st.lists(VALUES[kind], max_size=3),
            st.just(kind),
            st.just(""),
        )
    )
)


def reload(module):
    return read_models(as_files({"m": as_bytes(module)}))[0].root


def test_every_type_is_covered_here():
    assert set(CONVERTERS) == {*VALUES, pb.TENSOR, pb.MODULE}


@given(attributes)
def test_an_attribute_survives_saving_and_loading(attribute):
    data = save_attribute(attribute, None).SerializeToString()
    assert repr(load_attribute(pb.AttrValue.FromString(data), None)) == repr(attribute)


@given(attributes)
def test_an_attribute_is_shown_as_valid_json(attribute):
    module = Builder().layer("Identity")
    module.attributes["x"] = attribute
    shown = describe({"m": as_bytes(module)}).layers[0].attributes
    assert json.loads(json.dumps(shown, allow_nan=False)) == shown


@given(st.lists(st.none() | st.lists(st.integers(1, 3), max_size=3).map(tuple), max_size=3))
def test_tensors_and_modules_survive_with_their_nulls(sizes):
    build = Builder()
    views = [None if size is None else build.tensor(size) for size in sizes]
    inner = [view and build.layer("Tanh") for view in views]
    module = build.layer("Identity")
    module.attributes["views"] = Attribute(pb.ARRAY_VALUE, views, pb.TENSOR)
    module.attributes["inner"] = Attribute(pb.ARRAY_VALUE, inner, pb.MODULE)
    module.attributes["none"] = Attribute(pb.MODULE, None)
    loaded = reload(module)
    assert [v and v.array().tolist() for v in loaded.value("views")] == [
        v and v.array().tolist() for v in views
    ]
    assert [m and m.name for m in loaded.value("inner")] == [m and m.name for m in inner]
    assert loaded.attributes["none"] == Attribute(pb.MODULE, None)


@pytest.mark.parametrize(
    ("fields", "value"),
    [
        ({"dataType": pb.DATA_FORMAT}, "NCHW"),
        ({"initMethodValue": {}}, None),
        ({"regularizerValue": {}}, None),
        ({"variableFormatValue": pb.EMPTY_FORMAT}, None),
        ({"shape": {}}, None),
        ({"bigDLModuleValue": {}}, None),
        ({"arrayValue": {"size": -1}}, None),
        ({"arrayValue": {}}, []),
    ],
)
def test_the_ways_in_which_bigdl_writes_null(fields, value):
    assert load_attribute(pb.AttrValue(**fields), None).value == value


@pytest.mark.parametrize(
    "fields",
    [
        {"dataType": pb.CHAR},
        {"dataFormatValue": 7},
        {"initMethodValue": {"methodType": pb.CONST}},
        {"regularizerValue": {"regularData": [1]}},
        {"shape": {"ssize": 2, "shapeValue": [1]}},
        {"arrayValue": {"size": 1, "datatype": pb.ARRAY_VALUE}},
    ],
)
def test_malformed_attributes(fields):
    with pytest.raises(InvalidModel):
        load_attribute(pb.AttrValue(**fields), None)
