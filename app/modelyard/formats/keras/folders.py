"""The files that Keras writes beside its weights: an index of shards, and a configuration."""

import posixpath
import re
from collections.abc import Mapping

from modelyard.errors import InvalidModel, sample
from modelyard.formats.base import File, blaming
from modelyard.formats.documents import parse_json

_INDEX = re.compile(rb'\s*\{.*"weight_map"\s*:\s*\{\s*"[^"]*"\s*:[\s\[]*"[^"]*\.weights\.h5"', re.S)
_UNZIPPED = ("model.weights.h5", "model.weights.json")
_CONFIG = re.compile(rb'"class_name"\s*:')


def is_index(file: File) -> bool:
    return file.path.lower().endswith(".weights.json") or bool(_INDEX.match(file.head(1 << 14)))


def shards(index: File, files: Mapping[str, File]) -> list[File]:
    with blaming(index.path):
        document, names = parse_json(index.data), set[str]()
        places = document.get("weight_map") if isinstance(document, dict) else None
        for each in places.values() if isinstance(places, dict) else ():
            listed = each if isinstance(each, list) else [each]
            names.update(name for name in listed if isinstance(name, str))
        paths = [_beside(index, name) for name in sorted(names) if name.endswith(".weights.h5")]
        if missing := [path[:200] for path in paths if path not in files]:
            raise InvalidModel(
                f"the shard {sample(missing)} is missing", missing_files=missing[:1000]
            )
    return [files[path] for path in paths]


def configuration(weights: File, files: Mapping[str, File]) -> File | None:
    """That of a model saved with `zipped=False`, which `load_model` builds its layers from."""
    found = files.get(_beside(weights, "config.json"))
    if found is None or posixpath.basename(weights.path) not in _UNZIPPED:
        return None
    metadata = files.get(_beside(weights, "metadata.json"))
    is_keras = metadata is not None and b'"keras_version"' in metadata.head(1024)
    return found if is_keras or _CONFIG.search(found.data) else None


def _beside(file: File, name: str) -> str:
    return posixpath.join(posixpath.dirname(file.path), name)
