import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelyard.errors import InvalidModel
from modelyard.formats import documents
from modelyard.formats.documents import check_json, parse_json, parse_yaml

SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False)
VALUES = st.recursive(
    SCALARS | st.text(max_size=100),
    lambda inner: st.lists(inner, max_size=20) | st.dictionaries(st.text(max_size=9), inner),
    max_leaves=30,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(VALUES, max_size=5), st.sampled_from([None, 1]), st.booleans(), st.data())
def test_json_reads_as_the_standard_library_has_it(value, indent, escaped, data):
    text = json.dumps(value, indent=indent, ensure_ascii=escaped).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "_WINDOW", 64)
        assert parse_json(text) == value
        check_json(text)
        cut = text[: data.draw(st.integers(0, len(text) - 1))]
        for read in (parse_json, check_json):
            with pytest.raises(InvalidModel, match="not valid JSON"):
                read(cut)


@pytest.mark.parametrize("end", [b",]", b",,1]", b" 1]", b"}", b"] x", b",01,1]", b',{"a"}]'])
def test_a_fault_far_into_a_document_is_found(end):
    with pytest.raises(InvalidModel, match="not valid JSON"):
        check_json(b"[" + b"1," * 300_000 + b"1" + end)


def test_a_stream_takes_the_items_of_a_container():
    seen = []
    found = parse_json(b'{"a": {"b": [5, [6]]}, "c": 1}', {("a", "b"): lambda *x: seen.append(x)})
    assert (found, seen) == ({"a": {"b": []}, "c": 1}, [(0, 5), (1, [6])])


def test_a_crowd_of_values_is_refused_before_it_fills_memory(monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUES", 20_000)
    text = b'{"a": [' + b"[[[[]]]]," * 2_000_000 + b"0]}"
    tracemalloc.start()
    try:
        with pytest.raises(InvalidModel, match="over 20,000 values"):
            parse_json(text)
        assert tracemalloc.get_traced_memory()[1] < len(text)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"- " * 100_000, "nested too deeply"),
        (b"a: [", "not valid YAML"),
        (b"- 1\n" * 200_001, "values"),
        (b"a: &a [" + b"1," * 999 + b"]\nb: [" + b"*a," * 999 + b"]", "values"),
    ],
    ids=range(4),
)
def test_yaml_is_bounded(text, cause):
    with pytest.raises(InvalidModel, match=cause):
        parse_yaml(text)


def test_yaml_builds_only_text_and_containers():
    assert parse_yaml(b"a: !!python/object/apply:os.getcwd []\nb: 1.0") == {"a": [], "b": "1.0"}
