"""Scripts that write fixtures with each framework's own writer, and note what it reads back.

They need those frameworks, which the tests do not: see tests/fixtures/README.md.
"""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parents[1] / "fixtures"


class Cases:
    """The fixtures of one format: a folder for each case, and expected.json."""

    def __init__(self, format):
        self.root, self.expected = FIXTURES / format, {}
        shutil.rmtree(self.root, ignore_errors=True)

    def path(self, case, name=""):
        (self.root / case).mkdir(parents=True, exist_ok=True)
        return self.root / case / name

    def expect(self, case, arrays, **facts):
        tensors = {name: summary(array) for name, array in arrays.items()}
        self.expected[case] = {**facts, "tensors": tensors}
        lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in self.expected.items())
        (self.root / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def summary(array):
    """The type, the shape, and a digest of the values in row-major order, little-endian."""
    array = np.asarray(array)
    if array.dtype.byteorder == ">":
        array = array.astype(array.dtype.newbyteorder("<"))
    data = b"\0".join(array.flat) if array.dtype.hasobject else array.tobytes()
    return [array.dtype.name, list(array.shape), hashlib.sha256(data).hexdigest()[:16]]
