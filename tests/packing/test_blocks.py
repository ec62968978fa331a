import numpy as np
import pytest
import safetensors.numpy

from modelyard.formats import File, cutting, inspect
from modelyard.packing import blocks


def described(prefix, seed, dtype="f4"):
    random = np.random.default_rng(seed)
    shapes = {
        "layer.0.weight": (1500, 1500),
        "layer.1.weight": (200, 200),
        "layer.2.weight": (200, 200),
        "bias": (9000,),
    }
    tensors = {
        prefix + name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()
    }
    files = [File("model.safetensors", memoryview(safetensors.numpy.save(tensors)))]
    found = inspect(files)
    model = found.description
    placed = [(tensor, model.placements[tensor.name]) for tensor in model.tensors]
    return blocks.describe(cutting.plan(files, found).layout.files, placed)


@pytest.mark.parametrize(("old", "new"), [("", ""), ("", "bert."), ("bert.", ""), ("a.", "b.c.")])
def test_each_chunk_finds_the_same_part_of_the_same_tensor(old, new):
    earlier, later = described(old, 0), described(new, 1)
    counterparts = blocks.Counterparts(earlier)
    large = [block for block in later.values() if "layer" in block.name]
    assert sorted(block.offset for block in large) == [0, 0, 0, 8 << 20]
    for block in large:
        found = earlier[counterparts.find(block)]
        assert (found.name.removeprefix(old), found.offset) == (
            block.name.removeprefix(new),
            block.offset,
        )


def test_a_tensor_of_another_type_is_no_counterpart():
    counterparts = blocks.Counterparts(described("", 0, "i4"))
    assert not any(map(counterparts.find, described("", 1).values()))
