import pytest

from modelyard.domain.names import ModelName, parse_new_ref, parse_ref
from modelyard.domain.options import parse_options, parse_shape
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
    ],
)
def test_bad_options(options):
    with pytest.raises(InvalidRequest):
        parse_options(**options)
