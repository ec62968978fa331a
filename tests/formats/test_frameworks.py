"""What holds for every fixture that a framework wrote."""

import contextlib
import json
import random
from dataclasses import asdict

import pytest

from modelyard.errors import InvalidModel
from tests.support import models
from tests.support.corpus import describe

each_case = pytest.mark.parametrize("case", models.CASES.values(), ids=str)


@each_case
def test_it_is_read_as_its_framework_reads_it(case):
    model, expected = describe(case.files), case.expected
    found = models.summaries(model, case.files)
    for name, (dtype, *_) in expected["tensors"].items():
        if dtype == "object":  # TensorFlow's strings are listed as the bytes that are stored.
            found[name] = found[name][0] == "uint8" and expected["tensors"][name]
    optimizer = {tensor.name for tensor in model.tensors if tensor.role == "optimizer"}
    assert {k: v for k, v in found.items() if k in expected["tensors"] or k not in optimizer} == (
        expected["tensors"]
    )
    assert (model.format, sorted(model.files)) == (case.format, sorted(case.files))
    assert model.parameter_count == expected.get("parameters", model.parameter_count)
    assert [each.partition(": ")[2] for each in model.code] == expected["code"]
    assert model.details.get("class") == expected.get("class", model.details.get("class"))
    seen = {None}
    for layer in model.layers:
        assert layer.parent in seen
        assert layer.path not in seen
        seen.add(layer.path)
    assert {tensor.layer for tensor in model.tensors} <= seen
    assert {edge.layer for layer in model.layers for edge in layer.inputs} <= seen


@each_case
def test_every_truncation_is_refused(case):
    for path, data in case.files.items():
        if path == "fingerprint.pb":  # TensorFlow loads the model without it.
            continue
        # A cut that takes only padding loses nothing, and the frameworks load such a file.
        padded = case.format in ("gguf", "tflite") or case.name == "first_form"
        padding = b"\n" if path.endswith(".json") else b"\0" * padded
        for size in range(len(data.rstrip(padding))):
            with contextlib.suppress(InvalidModel):
                model = describe(case.files | {path: data[:size]})
                # Cut between two nodes, a bare graph is a smaller one that TensorFlow loads too.
                assert (case.name, "cut short" in str(model.warnings)) == ("frozen", True), size


@each_case
def test_changed_bytes_give_a_description_or_a_refusal(case):
    chance = random.Random(0)
    for _ in range(60):
        path = chance.choice(list(case.files))
        data = bytearray(case.files[path])
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        with contextlib.suppress(InvalidModel):
            json.dumps(asdict(describe(case.files | {path: bytes(data)})), allow_nan=False)
