"""BigDL model files, releases 0.4 to 2.4: a reader and writer that needs no JVM and no server."""

import os
from pathlib import Path

from modelyard.disk import open_atomically
from modelyard.errors import InvalidModel
from modelyard.formats import foreign
from modelyard.formats.base import File
from modelyard.formats.bigdl import reader, writer
from modelyard.formats.bigdl.module import Attribute, Module
from modelyard.formats.bigdl.quantization import quantize
from modelyard.formats.bigdl.reweighting import replace_tensors, tensors
from modelyard.formats.bigdl.serializers import (
    CellSerializer,
    ContainerSerializer,
    KerasSerializer,
    Serializer,
)
from modelyard.formats.bigdl.shapes import Mismatch

__all__ = [
    "Attribute",
    "CellSerializer",
    "ContainerSerializer",
    "KerasSerializer",
    "Mismatch",
    "Module",
    "Serializer",
    "load",
    "quantize",
    "replace_tensors",
    "save",
    "tensors",
]

Location = str | os.PathLike[str]


def load(model: Location, weights: Location | None = None) -> Module:
    """Validate a model and give its root. Values stay in the files until they are used."""
    files = [File.open(path, os.fspath(path)) for path in (model, weights) if path]
    for file in files:
        if not reader.recognises(file):
            raise InvalidModel(
                f"{file.path}: {foreign.identify(file) or 'this is not a BigDL file'}"
            )
    return reader.read_models(files)[0].root


def save(root: Module, model: Location, weights: Location | None = None) -> None:
    """Write one file, or with `weights` a definition and a weights file."""
    streams = writer.two_files(root) if weights else [writer.single_file(root)]
    for path, stream in zip(filter(None, (model, weights)), streams, strict=True):
        # The model may still be mapped from the file that this replaces.
        with open_atomically(Path(path)) as file:
            file.writelines(stream.produce())
