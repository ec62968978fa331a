import tracemalloc

import numpy as np
import pytest
import safetensors.numpy

from modelyard.formats import File, inspect
from modelyard.runtime import costs


@pytest.mark.parametrize("name", ["w{}", "block{}.weight", "{}" + ".a" * 10])
def test_an_inspection_takes_no_more_than_it_claims(name):
    data = safetensors.numpy.save({name.format(n): np.zeros(1, np.uint8) for n in range(2000)})
    files, claims = [File("model.safetensors", memoryview(data))], []
    tracemalloc.start()
    try:
        inspect(files, described=lambda rows: claims.append(costs.of_push(rows)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= claims[0] <= costs.of_inspecting(files)
