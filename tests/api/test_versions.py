import base64

import pytest

from tests.support.corpus import model_bytes
from tests.support.messages import distinct_model, message
from tests.support.registry import M, problem

MLP = model_bytes("mlp")


def test_models_are_listed_in_one_order_on_both_databases(registry):
    names = ["a/b", "a/b-c", "a/b.c", "a/b_c", "a/bc", "a-b/c", "a0/x", "ab/x"]
    for name in reversed(names):
        registry.publish(MLP, f"/models/{name}")
    assert [model["name"] for model in registry.items("/models", limit=3)] == sorted(names)
    assert [model["name"] for model in registry.items("/models", namespace="A")] == names[:5]


def test_paging_neither_repeats_nor_skips_while_versions_arrive(registry):
    for seed in range(5):
        registry.publish(distinct_model(seed))
    first = registry.read(f"{M}/versions", limit=2)
    registry.publish(distinct_model(5))
    rest = registry.items(f"{M}/versions", limit=2, cursor=first["next_cursor"])
    assert [version["number"] for version in first["items"] + rest] == [5, 4, 3, 2, 1]


def test_layers_and_tensors(registry):
    registry.publish(MLP)
    layers = registry.items(f"{M}/versions/1/layers", limit=2)
    assert [(each["path"], each["type"], each["parameter_count"]) for each in layers] == [
        (".", "Sequential", 67),
        ("fc1", "Linear", 40),
        ("relu", "ReLU", 0),
        ("fc2", "Linear", 27),
        ("prob", "SoftMax", 0),
    ]
    assert layers[1]["attributes"]["outputSize"] == 8
    tensors = registry.items(f"{M}/versions/1/tensors", limit=3)
    assert [(each["name"], each["dtype"], each["shape"]) for each in tensors] == [
        ("fc1.weight", "float32", [8, 4]),
        ("fc1.bias", "float32", [8]),
        ("fc2.weight", "float32", [3, 8]),
        ("fc2.bias", "float32", [3]),
    ]


def test_text_that_a_database_cannot_hold(registry):
    root = message("mlp")
    root.subModules[0].name = "nul\0" + "x" * 10_000
    root.subModules[0].attr["note"].stringValue = "a\0b"
    registry.publish(root.SerializeToString())
    layer = registry.items(f"{M}/versions/1/layers")[1]
    assert layer["name"].startswith("nul\ufffdxx")
    assert layer["attributes"]["note"] == "a\0b"


@pytest.mark.parametrize("key", ["", "{}", "[1.5]", f"[{10**30}]", '["\\u0000"]', "[[1]]", "\xff"])
def test_a_forged_cursor_is_refused(local, key):
    local.publish(MLP)
    cursor = base64.urlsafe_b64encode(key.encode("latin-1")).decode() or "%"
    for path in ("/models", f"{M}/versions"):
        problem(local.get(path, params={"cursor": cursor}), 400, "invalid_request")
