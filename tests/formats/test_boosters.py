"""XGBoost and LightGBM. What is expected is what each library reads from its own file."""

import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from modelyard import formats
from modelyard.domain.diff import Snapshot, compare
from modelyard.domain.options import PushOptions
from modelyard.errors import InvalidModel
from modelyard.formats.registry import FORMATS, default_name
from tests.support.corpus import describe, inspect

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = {
    f"{format}/{case}": facts
    for format in ("xgboost", "lightgbm")
    for case, facts in json.loads((FIXTURES / format / "expected.json").read_text()).items()
}


def content(case):
    (path,) = (FIXTURES / case).iterdir()
    return path.read_bytes()


def read(case, data):
    file = formats.File("model", memoryview(data))
    reader = FORMATS[case.partition("/")[0]]
    if not reader.recognises(file):
        raise InvalidModel("not recognised")
    return reader.read([file], {})


@pytest.mark.parametrize("case", CASES)
def test_a_model_is_described_as_its_library_reads_it(case):
    model, expected = describe({"upload": content(case)}), CASES[case]
    assert (model.format, model.warnings) == (case.partition("/")[0], [])
    assert [model.details[key] for key in ("objective", "features")] == [
        expected["objective"],
        expected["features"],
    ]
    assert [layer.attributes["leaves"] for layer in model.layers[1:]] == expected["leaves"]
    assert [port.name for port in model.inputs] == (expected["names"] or ["features"])
    assert model.outputs[0].shape[1:] == expected["output"]


@pytest.mark.parametrize("case", CASES)
def test_every_truncation_is_refused(case):
    data = content(case)
    for size in range(len(data.rstrip())):
        # LightGBM's command line ends its files there, so that is a whole file.
        if not data[:size].rstrip().endswith(b"end of parameters"):
            with pytest.raises(InvalidModel):
                read(case, data[:size])


@pytest.mark.parametrize("case", CASES)
def test_a_changed_byte_is_refused_or_read(case):
    chance, refused = random.Random(0), 0
    for _ in range(200):
        data = bytearray(content(case))
        data[chance.randrange(min(len(data), 2000))] = chance.choice(b'09-.e[]{}" \n\xff\0L')
        refused += 1
        with suppress(InvalidModel):
            read(case, bytes(data))
            refused -= 1
    assert refused > 10


def test_both_forms_of_one_model_have_one_fingerprint():
    found = {case: inspect({"m": content(case)}).fingerprint for case in CASES}
    for case in CASES:
        assert found[case] == found[case.replace("_ubj", "_json")]
    assert len(set(found.values())) == sum("_ubj" not in case for case in CASES)


def test_a_file_without_a_name_gets_one_that_its_library_loads():
    cases = ("xgboost/dart_json", "xgboost/dart_ubj", "lightgbm/binary")
    names = [default_name(formats.File("", memoryview(content(case)))) for case in cases]
    assert names == ["model.json", "model.ubj", "model.txt"]


def xgboost_with(**changes):
    document = json.loads(content("xgboost/classes_json"))
    tree = document["learner"]["gradient_booster"]["model"]["trees"][1]
    for key, (index, value) in changes.items():
        tree[key][index] = value
    return {"model.json": json.dumps(document, indent=1).encode()}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"left_children": (0, 99)}, "tree 1: a node's child does not exist"),
        ({"left_children": (0, 2)}, "reached twice"),
        ({"split_indices": (0, 3)}, "feature 3 of 3"),
        ({"split_conditions": (0, None)}, "no list of numbers"),
    ],
)
def test_a_damaged_tree_is_refused(changes, cause):
    with pytest.raises(InvalidModel, match=cause):
        describe(xgboost_with(**changes))


def test_a_leaf_that_is_not_finite_is_counted():
    assert inspect(xgboost_with(split_conditions=(-1, float("nan")))).non_finite_count == 1


def test_line_ends_that_lightgbm_cannot_read_are_named():
    with pytest.raises(InvalidModel, match="CRLF"):
        describe({"model.txt": content("lightgbm/classes").replace(b"\n", b"\r\n")})


@pytest.mark.parametrize(
    ("names", "reason"), [(b"ville age", "order of the inputs"), (b"old ville", "'age' is gone")]
)
def test_other_features_break_callers(names, reason):
    data, sides = content("lightgbm/binary"), []
    for each in (data, data.replace(b"=age ville", b"=" + names)):
        verdict, _ = formats.examine([formats.File("m", memoryview(each))], PushOptions())
        sides.append(Snapshot("m", verdict))
    found = compare(*sides)
    assert (found.compatible, found.same_model) == (False, False)
    assert reason in " ".join(found.reasons)
