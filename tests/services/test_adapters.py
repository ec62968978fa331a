"""An adapter cannot be loaded without its base."""

import json

import numpy as np
import pytest
import safetensors.numpy

from modelyard.services.upkeep.gc import collect
from tests.support.messages import distinct_model
from tests.support.registry import M, problem

LORA = "/models/team/lora"


def adapter(**config):
    ones = np.ones((4, 4), "f4")
    weights = {f"base_model.model.fc.lora_{half}.weight": ones for half in "AB"}
    config |= {"peft_type": "LORA", "base_model_name_or_path": "team/net", "r": 4}
    return {
        "adapter_config.json": json.dumps(config).encode(),
        "adapter_model.safetensors": safetensors.numpy.save(weights),
    }


@pytest.fixture
def based(registry):
    for seed in range(2):
        registry.publish(distinct_model(seed))
    return registry


def test_its_base_becomes_its_parent(based):
    loose, pinned = (based.publish(adapter(revision=each), LORA) for each in (None, "1"))
    parents = [based.items(f"{LORA}/versions/{n}/parents")[0]["number"] for n in (1, 2)]
    assert parents == [2, 1]
    assert ["pin" in " ".join(each["warnings"]) for each in (loose, pinned)] == [True, False]


def test_the_base_of_an_adapter_with_an_alias_is_not_deleted(based):
    based.publish(adapter(revision="1"), LORA, alias="prod")
    for path in (M, f"{M}/versions/1"):
        assert "team/lora@prod" in problem(based.delete(path), 409)
    based.call("PUT", f"{M}/retention", keep_last=1)
    assert collect(based.ctx).expired_versions == []
    based.call("DELETE", f"{LORA}/aliases/prod")
    assert collect(based.ctx).expired_versions == ["team/net@1"]
