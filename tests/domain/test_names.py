from datetime import UTC, datetime

import pytest

from modelyard.domain.names import ModelName, parse_new_ref, parse_ref
from modelyard.domain.options import PARAMETERS, Imported, parse_options, parse_shape, write_options
from modelyard.domain.paths import PathSet, parse_path
from modelyard.errors import InvalidRequest


def test_names_are_folded_to_lower_case():
    assert str(ModelName.parse("Vision/ResNet-50_v1.5")) == "vision/resnet-50_v1.5"
    assert parse_ref("Prod") == "prod"
    assert parse_ref("007") == 7


@pytest.mark.parametrize(
    "name",
    [
        "net",
        "a/b/c",
        "a/-b",
        "a/b.",
        "a/b--c",
        "a/b..c",
        "a/b c",
        "a/č",
        "a/\u212a",
        "a/" + "b" * 95,
    ],
)
def test_bad_model_names(name):
    with pytest.raises(InvalidRequest):
        ModelName.parse(name)


@pytest.mark.parametrize("name", ["3", "Latest", "main", "ab" * 20])
def test_a_label_that_reads_as_something_else_is_refused(name):
    with pytest.raises(InvalidRequest):
        parse_new_ref("label", name)


@pytest.mark.parametrize(
    "path",
    [
        "",
        "../x",
        "a/../b",
        "/etc/x",
        "C:x",
        "a\\b",
        "a//b",
        "a/",
        "a/./b",
        ".. ",
        "a\nb",
        "č" * 128,
    ],
)
def test_unsafe_paths(path):
    with pytest.raises(InvalidRequest):
        parse_path(path)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a", "a"),
        ("README", "readme"),
        ("č", "c\u030c"),
        ("a", "a."),
        ("a", "A/b"),
        ("a/b/c", "a/B"),
    ],
)
def test_paths_that_collide_on_some_disk(first, second):
    paths = PathSet()
    paths.add(first)
    with pytest.raises(InvalidRequest):
        paths.add(second)


@pytest.mark.parametrize("text", ["?x3x32", "-1X3X32", "(None, 3, 32)", "[N,3,32]", " ? × 3 × 32 "])
def test_shapes_as_people_write_them(text):
    assert parse_shape(text) == (None, 3, 32)


@pytest.mark.parametrize(
    "options",
    [
        {"tag": ["novalue"]},
        {"tag": ["=x"]},
        {"tag": ["a=1", "a=2"]},
        {"tag": ["a=\0"]},
        {"metric": ["loss=nan"]},
        {"metric": ["loss=0,5"]},
        {"input_shape": ["2x0"]},
        {"input_shape": ["2xx3"]},
        {"label": "x", "alias": "X"},
        {"tag": [f"{n}={'x' * 100_000}" for n in range(3)]},
        {"metric": [f"{n}=1" for n in range(2001)]},
        {"empty_folder": ["../up"]},
        {"executable": ["/bin/sh"]},
        {"imported_number": "3"},
        {"imported_number": "0", "imported_at": "2020-01-01"},
    ],
)
def test_bad_options(options):
    with pytest.raises(InvalidRequest):
        parse_options(**options)


def test_every_option_survives_being_written():
    texts = {
        "label": "1.0",
        "alias": "prod",
        "description": "Words",
        "format": "onnx",
        "tag": ["a b/c=x=y"],
        "metric": ["loss=0.1"],
        "input_shape": ["?x3"],
        "parent": ["1"],
        "repository": "r",
        "commit": "c",
        "run": "7",
        "primary": "m.onnx",
        "origin": "there",
        "empty_folder": ["b", "a/1"],
        "executable": ["./run.sh"],
        "imported_author": "Zoë",
        "imported_number": "12",
        "imported_at": "2020-01-02T03:04:05.678+01:00",
    }
    assert texts.keys() == {parameter.name for parameter in PARAMETERS}
    options = parse_options(**texts)
    assert options.imported == Imported(12, datetime(2020, 1, 2, 2, 4, 5, 678000, UTC), "Zoë")
    assert (options.empty_folders, options.executables) == (["a/1", "b"], ["run.sh"])
    assert parse_options(**write_options(options)) == options


@pytest.mark.parametrize(
    "given",
    [
        "postgresql://me:p@ss@db/mlflow?ssl=1",
        "postgresql://db/mlflow?password=x&ssl=1",
        "postgresql://db/mlflow?ssl=1&access_token=x",
    ],
)
def test_an_origin_loses_its_credentials(given):
    assert parse_options(origin=given).origin == "postgresql://db/mlflow?ssl=1"


@pytest.mark.parametrize(
    "texts", [{"executable": ["b"]}, {"empty_folder": ["A"]}, {"empty_folder": ["a/1/x/y"]}]
)
def test_marked_paths_must_agree_with_the_files(texts):
    parse_options(executable=["a/1/x"], empty_folder=["a/2"]).check_paths(["a/1/x"])
    with pytest.raises(InvalidRequest):
        parse_options(**texts).check_paths(["a/1/x"])
