"""skops files: a zip archive of arrays, with the tree of objects in `schema.json`."""

import json
import re
from typing import Any

from blake3 import blake3

from modelyard.errors import InvalidModel
from modelyard.formats.archives import Archive
from modelyard.formats.base import blaming
from modelyard.formats.documents import parse_json
from modelyard.formats.pickle import arrays, objects
from modelyard.formats.pickle.describe import Contents
from modelyard.formats.pickle.opcodes import DICT, Blob, Object
from modelyard.formats.regions import Region

SCHEMA = "schema.json"
_NPY = re.compile(
    rb"\x93NUMPY\x01\x00(..)\{'descr': '(.)(\w+)', 'fortran_order': (\w+), 'shape': \(([0-9, ]*)\)",
    re.DOTALL,
)


def read(archive: Archive) -> Contents:
    with blaming(SCHEMA):
        schema = parse_json(archive.read(SCHEMA))
    contents, hasher = Contents("skops"), blake3()
    digests: dict[str, bytes] = {}
    pending = [("", schema)]
    while pending:
        path, node = pending.pop()
        if isinstance(node, list):
            pending += [(objects.extend(path, key), item) for key, item in enumerate(node)][::-1]
        elif not isinstance(node, dict):
            hasher.update(json.dumps([path, node]).encode())
        else:
            _note(contents, path, node)
            if "__loader__" in node and isinstance(name := node.get("file"), str):
                node = {**node, "file": None}  # Like `__id__`, it differs from save to save.
                if name not in digests:
                    region = archive.open(name)
                    digests[name] = blake3(region.data).digest()
                    array = None if contents.full else _array(region)
                    if entry := array and array.entry(region):
                        contents.entries[path or "array"] = entry
                hasher.update(digests[name])
            wrapper = "__loader__" in node
            pending += [
                (path if wrapper else objects.extend(path, key), value)
                for key, value in reversed(node.items())
                if key != "__id__"
            ]
    if "" not in contents.parts:
        raise InvalidModel(f"{SCHEMA} describes no object")
    contents.digest = hasher.hexdigest()
    return contents


def _note(contents: Contents, path: str, node: dict[str, Any]) -> None:
    match node:
        case {"__module__": str(module), "__class__": str(name)}:
            contents.imports.add(f"{module}.{name}")
            if not path or (node.get("__loader__") == "ObjectNode" and not contents.full):
                contents.parts.setdefault(path, (f"{module}.{name}", _settings(node)))
        case {"module_path": str(module), "function": str(name)}:
            contents.imports.add(f"{module}.{name}")
    if node.get("__loader__") == "MethodNode":  # It can name any attribute of its object.
        contents.imports.add("builtins.getattr")


def _settings(node: dict[str, Any]) -> dict[str, Any]:
    found: list[Any] = []
    match node:
        case {"content": {"content": dict(state)}}:
            for key, value in state.items():
                match value:
                    case {"is_json": True, "content": str(text)} if len(text) < 1000:
                        found += [key, parse_json(text.encode(errors="replace"))]
    return objects.attributes(Object(DICT, pairs=found))


def _array(region: Region) -> arrays.Array | None:
    match = _NPY.match(bytes(region.data[:1024]))
    kind = match and arrays.describe_type(match[3].decode(), match[2].decode("latin-1"))
    if not (match and kind):
        return None
    shape = tuple(map(int, re.findall(rb"[0-9]+", match[5])))
    values = Blob(10 + int.from_bytes(match[1], "little"), region.size)
    return arrays.Array(kind, shape, match[4] == b"True", values)
