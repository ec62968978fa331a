"""The parser that `hdf5` runs: it lists a file's groups and data sets as JSON."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import h5py
import numpy as np

MAX_OBJECTS = 700_000
MAX_ANSWER_BYTES = 64 << 20
MAX_UNPLACED_BYTES = 1 << 30

_TEXTS = ("model_config", "training_config", "keras_version", "name", "dtype")
_MARKS = ("model_weights", "layers", "vars", "_layer_checkpoint_dependencies")


def text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def attributes(node: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key in sorted(node.attrs, key=lambda key: (len(key), key)):
        if key in _TEXTS:
            found[key] = text(node.attrs[key])
        elif (name := key.rstrip("0123456789")) in ("layer_names", "weight_names"):
            # Keras splits a long list over several attributes.
            found.setdefault(name, []).extend(map(text, np.ravel(node.attrs[key])))
    return found


def data_set(node: Any) -> dict[str, Any]:
    kind = attributes(node).get("dtype") if node.dtype.kind == "V" else node.dtype.name
    found = {"dtype": kind, "big_endian": node.dtype.byteorder == ">", "shape": node.shape or ()}
    if node.id.get_storage_size() and (start := node.id.get_offset()) is not None:
        return found | {"start": start}
    if node.nbytes > MAX_UNPLACED_BYTES:
        raise ValueError(f"{node.name} is stored in chunks, and is over 1 GiB")
    values = np.asarray(node[()] if node.size else b"")
    data = repr(values.tolist()).encode() if values.dtype.hasobject else values.tobytes()
    return found | {"digest": hashlib.sha256(data).hexdigest()}


def outline(file: Any, is_named: bool) -> dict[str, Any] | None:
    groups = {"": attributes(file)}
    marked = groups[""].keys() & {"model_config", "layer_names"} or set(_MARKS) & set(file)
    if not (is_named or marked):
        return None
    found: dict[str, Any] = {"groups": groups, "data_sets": {}, "external": False}
    pending, seen = [("", file)], {file.id}
    while pending:
        prefix, group = pending.pop()
        for name in group:
            path = prefix + text(name)
            if len(groups) + len(found["data_sets"]) > MAX_OBJECTS or len(path) > 2000:
                raise ValueError("it has too many objects, or nests them too deeply")
            if not isinstance(link := group.get(name, getlink=True), h5py.HardLink):
                found["external"] |= not isinstance(link, h5py.SoftLink)
            elif isinstance(node := group[name], h5py.Dataset):
                if node.external or node.is_virtual:  # Reading it would open another file.
                    found["external"] = True
                else:
                    found["data_sets"][path] = data_set(node)
            elif isinstance(node, h5py.Group) and node.id not in seen:
                seen.add(node.id)
                groups[path] = attributes(node)
                pending.append((f"{path}/", node))
    return found


def answer(named: bytes, source: BinaryIO) -> Iterator[bytes]:
    try:
        with h5py.File(source, "r") as file:
            result = json.dumps(outline(file, bool(named)))
        if len(result) > MAX_ANSWER_BYTES:
            raise ValueError("its structure is over 64 MiB")
    except Exception as error:
        result = json.dumps({"error": (str(error) or repr(error))[:300]})
    yield result.encode()
