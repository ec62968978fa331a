import pytest

from modelyard.catalog import search
from tests.support.corpus import model_bytes
from tests.support.exports import classifier
from tests.support.messages import distinct_model
from tests.support.registry import M, problem


@pytest.fixture(params=[0, search.FEW], ids=["broad", "narrow"])
def found(request, registry, monkeypatch):
    """Searches by each of the two plans."""
    monkeypatch.setattr(search, "FEW", request.param)
    return lambda **query: [
        f"{v['model']}@{v['number']}" for v in registry.items("/versions", limit=2, **query)
    ]


def test_filters(registry, found):
    first = registry.publish(
        model_bytes("mlp"), description="100% Přesný a_b", tag="data=v1", metric="loss=0.5"
    )
    second = registry.publish(
        model_bytes("nhwc"), description="100 axb", tag="data=v2", metric="loss=0.25", label="rc1"
    )
    registry.user("robot", "writer", "vision").publish(
        classifier().SerializeToString(), "/models/vision/digits"
    )
    one, two, three = "team/net@1", "team/net@2", "vision/digits@1"
    for query, expected in [
        ({}, [three, two, one]),
        ({"q": "%"}, [one]),
        ({"q": "a_b"}, [one]),
        ({"q": "PŘESN 100"}, [one]),
        ({"q": "igit"}, [three]),
        ({"q": "rc1"}, [two]),
        ({"namespace": "Vision"}, [three]),
        ({"model": "team/net", "sort": "time"}, [one, two]),
        ({"format": "ONNX"}, [three]),
        ({"format": ["onnx", "bigdl"], "namespace": ["team", "other"]}, [two, one]),
        ({"tag": "data"}, [two, one]),
        ({"tag": "data=v1"}, [one]),
        ({"tag": ["data=v1", "data=v2"]}, []),
        ({"metric": "loss<0.5"}, [two]),
        ({"metric": ["loss>=0.25", "loss<=0.5"], "sort": "-metric:loss"}, [one, two]),
        ({"layer_type": "linear"}, [one]),
        ({"input_shape": "1x32x32x3"}, [two]),
        ({"output_shape": "?x10"}, [three]),
        ({"min_parameters": 68, "max_parameters": 84}, [two]),
        ({"fingerprint": first["fingerprint"]}, [one]),
        ({"author": "robot"}, [three]),
        ({"after": second["created_at"], "sort": "-size"}, [three, two]),
        ({"before": second["created_at"], "tag": "data"}, [one]),
    ]:
        assert found(**query) == expected, query


def test_several_terms_agree_in_any_order(registry, found):
    for n in range(1, 13):
        tags = [f"half={n % 2}", f"third={n % 3}", f"early={n < 7}"]
        registry.publish(distinct_model(n), tag=tags, metric=f"n={n}")
    for tags, passing in [
        (["half=0", "third=0"], [6, 12]),
        (["early=True", "half=1"], [1, 3, 5]),
        (["early=False", "third", "half=1", "half=1"], [7, 9, 11]),
        (["half=0", "half=1"], []),
    ]:
        expected = [f"team/net@{n}" for n in passing]
        assert found(tag=tags, sort="time") == found(tag=tags, sort="metric:n") == expected
        assert found(tag=tags[::-1]) == expected[::-1]


def test_paging_is_exact_with_ties_and_long_floats(registry, found):
    values = [0.1 + 0.2, 0.3, 0.3, 0.3, 5e-324, -0.0, 0.0, 1.7976931348623157e308, 0.1 + 0.2]
    for seed, value in enumerate(values):
        registry.publish(distinct_model(seed), metric=f"m={value!r}", tag="all=")
    expected = [f"team/net@{n}" for _, n in sorted((value, n) for n, value in enumerate(values, 1))]
    assert found(sort="metric:m", tag="all") == expected
    assert found(sort="-metric:m") == expected[::-1]
    assert len(set(found(sort="size"))) == len(values)


def test_edits_are_searched_and_recorded(registry, found):
    registry.publish(
        model_bytes("mlp"), tag=["stage=draft", "keep=1"], metric="loss=1", description="first"
    )
    edited = registry.call(
        "PATCH",
        f"{M}/versions/1",
        description="second",
        tags={"stage": None, "new": "x"},
        metrics={"loss": 0.5},
    )
    assert edited.pop("withdrawn_approvals") == []
    assert (edited["tags"], edited) == ({"keep": "1", "new": "x"}, registry.read(f"{M}/versions/1"))
    assert found(q="second", tag=["keep", "new=x"], metric="loss=0.5") == ["team/net@1"]
    assert found(q="first") == found(tag="stage") == []
    assert registry.items("/events")[0]["data"]["metrics"] == {
        "before": {"loss": 1},
        "after": {"loss": 0.5},
    }
    registry.call("PATCH", M, description="Finds **cats**")
    assert [model["name"] for model in registry.items("/models", q="CATS")] == ["team/net"]


def test_a_word_of_a_models_description_finds_its_versions(registry, found):
    for n in (1, 2):
        registry.publish(distinct_model(n), tag=f"n={n}")
    registry.publish(distinct_model(3), "/models/team/other", tag="n=1", description="no cats")
    registry.publish(distinct_model(4), "/models/team/third", tag="n=1")
    registry.call("PATCH", M, description="Finds cats, 猫")
    assert found(q="cats", tag="n=1") == ["team/other@1", "team/net@1"]
    assert found(q="finds n=2") == found(q="猫", tag="n=2") == ["team/net@2"]


def test_lineage_source_and_shared_tensors(registry):
    for name in ("finetune_base", "mlp"):
        registry.publish(model_bytes(name))
    options = {
        "parent": "team/net@1",
        "repository": "https://ci:secret@git.example/a.git",
        "commit": "abc",
    }
    tuned = registry.publish(model_bytes("finetune_head"), "/models/team/tuned", **options)
    assert tuned["source"] == {
        "repository": "https://git.example/a.git",
        "commit": "abc",
        "run": None,
    }
    registry.post(f"{M}/versions/1/quantize")
    assert [each["model"] for each in registry.items(f"{M}/versions/1/children", limit=1)] == [
        "team/net",
        "team/tuned",
    ]
    assert registry.items(f"{M}/versions/1/sharing", limit=1) == [
        {"model": "team/net", "number": 3, "tensors": 1},
        {"model": "team/tuned", "number": 1, "tensors": 4},
    ]


def test_bad_filters_are_named(local):
    for query in (
        {"metric": "loss"},
        {"sort": "name"},
        {"after": "02/01/2027"},
        {"tags": "a"},
        {"q": "a\0"},
    ):
        problem(local.get("/versions", params=query), 400, "invalid_request")
