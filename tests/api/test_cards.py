import safetensors.numpy

from tests.support import exports
from tests.support.registry import M

CARD = """---
license: Apache-2.0
pipeline_tag: text-classification
tags: [Finance]
base_model: Acme/Bert
---
Trained on quarterly filings.
"""


def test_a_card_is_searched_also_after_an_edit(registry):
    weights = safetensors.numpy.save(exports.tensors())
    registry.publish({"model.safetensors": weights, "README.md": CARD.encode()})
    registry.publish(weights)
    queries = [
        {"q": "QUARTERLY filing"},
        {"license": "apache-2.0"},
        {"task": "text-classification"},
        {"base": "acme/bert"},
        {"tag": "finance"},
    ]
    edits = [
        {},
        {"description": "quarterly", "tags": {"finance": "x"}},
        {"description": "", "tags": {"finance": None}},
    ]
    for edit in edits:
        assert registry.patch(f"{M}/versions/1", json=edit).status_code == 200
        for query in queries:
            assert [each["number"] for each in registry.read("/versions", **query)["items"]] == [1]
    assert registry.read("/versions", license="mit")["items"] == []
