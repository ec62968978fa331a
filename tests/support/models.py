"""The fixtures that tests/writers made, each with what its framework reads back."""

import json
from typing import NamedTuple

from modelyard.formats import values
from tests.writers import FIXTURES, summary


class Case(NamedTuple):
    format: str
    name: str
    files: dict
    expected: dict

    def __str__(self):
        return f"{self.format}/{self.name}"


def _cases():
    for format in ("pytorch", "pickle", "gguf", "keras", "tensorflow", "tflite"):
        for name, expected in json.loads((FIXTURES / format / "expected.json").read_text()).items():
            folder = FIXTURES / format / name
            paths = sorted(path for path in folder.rglob("*") if path.is_file())
            files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
            yield Case(format, name, files, expected)


CASES = {str(case): case for case in _cases()}


def content(name):
    (data,) = CASES[name].files.values()
    return data


def arrays(model, files):
    found = {}
    for tensor in model.tensors:
        at = model.placements[tensor.name]
        data = memoryview(files[at.file])[at.start : at.end]
        found[tensor.name] = values.array(tensor.dtype, tensor.shape, at, data)
    return found


def summaries(model, files):
    return {name: summary(array) for name, array in arrays(model, files).items()}
