"""`.pt2` files, from `torch.export.save` and AOTInductor: a graph in JSON, and raw weights."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from blake3 import blake3

from modelyard.domain.description import Dimension, Port, TensorRole
from modelyard.errors import InvalidModel
from modelyard.formats import archives, dtypes
from modelyard.formats.archives import Archive
from modelyard.formats.base import blaming
from modelyard.formats.documents import parse_json
from modelyard.formats.modules import Entry
from modelyard.formats.naming import printable
from modelyard.formats.pickle import objects
from modelyard.formats.pickle.opcodes import Walker
from modelyard.formats.pytorch import storages
from modelyard.formats.pytorch.contents import Contents

_FIRST = "uint8 int8 int16 int32 int64 float16 float32 float64 uint32 complex64 complex128 bool"
_LATER = "uint16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu uint32"
_DTYPES = dict(enumerate([*_FIRST.split(), "bfloat16"], 1))
_DTYPES |= dict(enumerate([*_LATER.split(), "uint64"], 28))
_GRAPH = re.compile(r"models/[^/]*|serialized_exported_program\.json")
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|higher_order|quantized_decomposed)\.(?!from_file|save)\w+(\.\w+)?"
    r"|(_operator\.(getitem|add|sub|mul|\w+div|mod|pow|neg|pos|[lg][te]|eq|ne|and_|or_|\w+shift))"
    r"|torch\.sym_\w+|math\.(trunc|ceil|floor)"
)
# Sizes are Python expressions, which the loader evaluates. These are the parts of harmless ones.
_SIZE = re.compile(
    r"(?:Symbol\('\w+'|(?:Integer|Rational|Add|Mul|Pow|Max|Min|Mod|PythonMod|FloorDiv|CeilDiv|And|Or"
    r"|Not|Equality|Unequality|(?:Strict)?(?:Less|Greater)Than|IntTrueDiv|ToFloat"
    r"|(?:Trunc|Floor|Ceil|Round)ToInt)\("
    r"|[a-z]+=(?:True|False)\b|true\b|false\b|[su][0-9]+\b|[-+*/0-9,) ])*"
)
_GUARD = re.compile(r"(?:L(?:\['\w+'\]|\[[0-9]+\])+\.size\(\)\[[0-9]+\]|[-+*/%<>=!0-9() ])*")
_TREE_TYPE = re.compile(r'"(?:default_factory_module|__enum__)')


def read(archive: Archive, folder: str) -> Contents:
    contents, walker = Contents("exported"), Walker(memoryview(b""))
    names = [name.removeprefix(folder) for name in archive if not name.endswith("/")]
    graphs = sorted(filter(_GRAPH.fullmatch, names))
    native = [name for name in names if name.startswith("data/aotinductor/")]
    if not (graphs or native):
        raise InvalidModel("its archive has no exported program")
    if native:
        contents.code.add("native code from AOTInductor")
        digests = (blake3(archive.open(folder + name).data).digest() for name in sorted(native))
        contents.attributes["native"] = blake3(b"".join(digests)).hexdigest()
    for name in names:
        with blaming(printable(name[:200])):
            try:
                if name in graphs:
                    _read_graph(
                        contents, parse_json(archive.read(folder + name)), name == graphs[0]
                    )
                elif name.endswith(("_weights_config.json", "_constants_config.json")):
                    model = posixpath.basename(name).rsplit("_", 2)[0] if graphs[1:] else ""
                    _read_weights(contents, archive, folder, name, model, walker)
                elif name.endswith(".pt") or name.startswith("serialized_"):
                    root = _load_inner(archive, folder + name, walker)
                    if "inputs" not in name:
                        contents.gather(root, role="constant" if "constants" in name else None)
            except (KeyError, TypeError, AttributeError, IndexError, ValueError, RecursionError):
                raise InvalidModel("it is not as torch.export writes it") from None
    contents.code |= objects.code(walker.imports)
    return contents


def _load_inner(archive: Archive, name: str, walker: Walker) -> Any:
    """A member that is itself a file from `torch.save`."""
    region = archive.open(name)
    if not region.size:
        return None
    if bytes(region.data[:4]) != archives.SIGNATURE:
        return storages.load_older(region, walker)
    inner = Archive(region)
    return storages.load_zipped(
        inner, next(iter(inner), "").partition("/")[0] + "/", "data", walker
    )


def _read_weights(
    contents: Contents, archive: Archive, folder: str, config: str, model: str, walker: Walker
) -> None:
    encoding = storages.byte_order(archive, folder)
    other: TensorRole = "buffer" if config.endswith("_weights_config.json") else "constant"
    pickled: dict[str, Any] = {}
    for key, payload in parse_json(archive.read(folder + config))["config"].items():
        name, role = objects.extend(model, key), "parameter" if payload["is_param"] else other
        member = posixpath.join(folder + posixpath.dirname(config), payload["path_name"])
        region = archive.open(member)
        if other == "constant" and not payload["path_name"].startswith("tensor_"):
            contents.code.add("a pickled custom object")
        elif payload["use_pickle"]:
            if member not in pickled:
                pickled[member] = _load_inner(archive, member, walker)
            contents.gather(pickled[member], name, role)
        elif region.size:  # A tensor without values has an empty member.
            meta = payload["tensor_meta"]
            dtype, shape = _DTYPES[meta["dtype"]], _numbers(meta["sizes"])
            start = dtypes.byte_size(dtype, *_numbers([meta["storage_offset"]]))
            with blaming(f"tensor {name[:200]!r}"):
                at = region.place(dtype, shape, start, _numbers(meta["strides"]), encoding)
            contents.add(name, Entry(dtype, shape, at, role))


def _numbers(sizes: Any) -> tuple[int, ...]:
    if (found := objects.integers([each["as_int"] for each in sizes])) is None:
        raise ValueError
    return found


def _read_graph(contents: Contents, program: Any, first: bool) -> None:
    module = program["graph_module"]
    graph, signature = module["graph"], module["signature"]
    for key, value in _texts(program):
        if key in ("target", "as_operator") and not _OPERATOR.fullmatch(value):
            contents.code.add(value)
        elif key == "expr_str" and not (len(value) < 10_000 and _SIZE.fullmatch(value)):
            contents.code.add("a Python expression for a size")
        elif key == "guards_code" and not (len(value) < 10_000 and _GUARD.fullmatch(value)):
            contents.code.add("a Python expression that guards an input")
        elif key in ("in_spec", "out_spec") and _TREE_TYPE.search(value):
            contents.code.add("a module that its inputs or outputs name")
    nodes = json.dumps([[each["target"], _bare(each["inputs"])] for each in graph["nodes"]])
    contents.attributes["graph"] = blake3(
        f"{contents.attributes.get('graph')}{nodes}".encode()
    ).hexdigest()
    if first:
        contents.details["torch_version"] = objects.plain(program.get("torch_version"))
        contents.inputs = _ports(graph, signature["input_specs"], "user_input")
        contents.outputs = _ports(graph, signature["output_specs"], "user_output")
        for index, port in enumerate(contents.outputs):
            port.name = f"output_{index}"  # The graph has only the name of the last operator.
        contents.attributes["inputs"] = list(map(asdict, contents.inputs))


def _bare(value: Any) -> Any:
    """Without the stack traces that the nodes of inner graphs have."""
    if isinstance(value, dict):
        return {key: _bare(item) for key, item in value.items() if key != "metadata"}
    return list(map(_bare, value)) if isinstance(value, list) else value


def _texts(document: Any) -> Iterator[tuple[str, str]]:
    """Each string, with the nearest key above it."""
    pending = [("", document)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, str):
            yield key, value


def _ports(graph: Any, specs: Any, kind: str) -> list[Port]:
    tensors = (spec[kind]["arg"].get("as_tensor") for spec in specs if kind in spec)
    metas = [(each["name"], graph["tensor_values"][each["name"]]) for each in tensors if each]
    return [
        Port(printable(name), _DTYPES.get(meta["dtype"]), list(map(_dimension, meta["sizes"][:64])))
        for name, meta in metas
    ]


def _dimension(size: Any) -> Dimension:
    if "as_int" in size:
        return _numbers([size])[0]
    symbol = re.fullmatch(r"Symbol\('(\w{1,50})'[^()]*\)", size["as_expr"]["expr_str"])
    return symbol[1] if symbol else None
