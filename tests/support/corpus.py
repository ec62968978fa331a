"""The models that real BigDL wrote, with what it reports of them."""

import json
from dataclasses import dataclass
from pathlib import Path

from modelyard import formats
from modelyard.formats import values

FIXTURES = Path(__file__).parents[1] / "fixtures"
BROKEN = FIXTURES / "bigdl-broken"


@dataclass(frozen=True)
class Case:
    release: str
    name: str

    def __str__(self):
        return f"{self.release}/{self.name}"

    @property
    def model(self):
        return FIXTURES / "bigdl" / f"{self}.model"

    @property
    def paths(self):
        return [path for path in (self.model, self.model.with_suffix(".weights")) if path.exists()]

    @property
    def files(self):
        return {path.name: path.read_bytes() for path in self.paths}

    @property
    def report(self):
        return json.loads(self.model.with_suffix(".json").read_text())

    @property
    def parameter_count(self):
        if str(self) == "0.4.0/maxout":  # That release did not write this layer's weights.
            return 0
        return _INDEX[self.release][self.name]["unique_parameter_count_before_save"]

    @property
    def faithful(self):
        """Whether BigDL loads the model that it saved, so that its report describes the file."""
        return not _INDEX[self.release][self.name]["changed_by_reload"]


_INDEX = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(FIXTURES.glob("bigdl/*/index.json"))
}
CASES = [Case(release, name) for release, cases in _INDEX.items() for name in cases]


def case(name, release="0.13.0"):
    return Case(release, name)


def model_bytes(name):
    return case(name).model.read_bytes()


def as_files(contents):
    return [formats.File(path, memoryview(data)) for path, data in contents.items()]


def inspect(contents, *args, **options):
    """Inspect a case by name, or files given as a dictionary."""
    files = case(contents).files if isinstance(contents, str) else contents
    return formats.inspect(as_files(files), *args, **options)


def describe(contents, *args, **options):
    return inspect(contents, *args, **options).description


BROKEN_CAUSES = {
    "empty": "empty file",
    "truncated": "truncated",
    "truncated_between_fields": "truncated",
    "crlf": "became CRLF",
    "utf8_recoded": "decoded as UTF-8",
    "lfs_pointer": "this is a Git LFS pointer",
    "html_error": "HTML",
    "java_serialized": "Java-serialized; save it with saveModule",
    "text_definition": "text form",
    "weights_bad_checksum": "MD5 checksum",
    "weights_truncated": "weights file is truncated",
    "weights_of_other_model": "belongs to another model",
    "weights_missing": "weights file, which is missing",
    "weights_as_model": "this is a BigDL weights file",
    "dangling_storage": "'fc1'.* storage 67890",
    "view_past_end": "'fc2'.* past the end of its storage",
    "shape_mismatch": r"'fc1'.* \[8, 4\].* \[9, 4\]",
    "shape_swapped": "'fc1'.* but it has 2",
    "edge_to_missing_node": "predecessor of 'join'.* does not exist",
}


def broken(name):
    return {path.name: path.read_bytes() for path in sorted(BROKEN.glob(f"{name}.*"))}


def arrays(files):
    """Each tensor of the model, read from where the description places it."""
    model, found = describe(files), {}
    for tensor in model.tensors:
        at = model.placements[tensor.name]
        data = memoryview(files[at.file])[at.start : at.end]
        found[tensor.name] = values.array(tensor.dtype, tensor.shape, at, data)
    return found


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
