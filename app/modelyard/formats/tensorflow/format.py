import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from modelyard.domain.description import ROOT, Description, Dimension, Port, Tensor
from modelyard.errors import InvalidModel
from modelyard.formats import allowed, foreign, modules, wire
from modelyard.formats.base import File, Format, Found, described
from modelyard.formats.tensorflow import bundle, graph
from modelyard.formats.tensorflow.messages import Message

_LENGTH = rb"[\x80-\xff]{0,4}[\0-\x7f]"
_SAVED_MODEL = re.compile(rb"\x08\x01\x12%b[\x0a\x12]" % _LENGTH)
# A node, with a name and then an operator.
_GRAPH = re.compile(rb"\x0a%b\x0a%b[\w./>-]+\x12[\x01-\x7f]_?[A-Z]\w" % (_LENGTH, _LENGTH))
_INDEX = re.compile(rb"\0\0[\x02-\x10]\x08")
_COMPANIONS = ("fingerprint.pb", "keras_metadata.pb")
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
_MAX_SIGNATURES = 100


class TensorFlow(Format):
    name = "tensorflow"
    title = "TensorFlow"

    def recognises(self, file: File) -> bool:
        head = file.head(1024)
        if file.extension == ".index":
            return bool(_INDEX.match(head))
        if posixpath.basename(file.path) == "saved_model.pb":
            return foreign.identify(file) != foreign.LFS_POINTER
        return bool(_SAVED_MODEL.match(head) or _GRAPH.match(head))

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        models = []
        for file in own:
            if file.extension != ".index":
                with foreign.reading(file):
                    wire.check_message_size(file.data)
                    frozen = _GRAPH.match(file.head(1024))
                    models.append(_read_frozen(file) if frozen else _read_saved_model(file, files))
        taken = {path for model in models for path in model.files}
        for file in own:
            if file.path not in taken:
                _check_not_orphaned(file, files)
                paths, entries = bundle.read(file, files)
                layers, tensors, placements = modules.from_names(entries, "/")
                count, details = layers[0].parameter_count, {"form": "checkpoint"}
                models.append(
                    Description(
                        self.name, paths, layers, tensors, placements, count, details=details
                    )
                )
        return list(map(described, models))


def _check_not_orphaned(index: File, files: Mapping[str, File]) -> None:
    """A SavedModel that lost its graph would pass for a checkpoint."""
    folder = index.path.removesuffix("variables/variables.index")
    needed = f"{folder}saved_model.pb"
    lacking = needed not in files and f"{needed}txt" not in files
    if lacking and any(folder + name in files for name in _COMPANIONS):
        raise InvalidModel(f"{needed} is missing; push the whole folder", missing_files=[needed])


def _read_frozen(file: File) -> Description:
    message = Message.of(file.data)
    found = graph.Graph(file, message, frozen=True)
    # The file declares nothing: inputs are its placeholders, and outputs what no node uses.
    used = {edge.layer for layer in found.layers for edge in layer.inputs}
    nodes = found.nodes.values()
    inputs = [
        Port(each.name, _text(each.attributes.get("dtype")), _shape(each.attributes.get("shape")))
        for each in nodes
        if each.type == "Placeholder"
    ]
    last = [each for each in nodes if each.path not in used and each.inputs]
    outputs = [Port(e.name, _text(e.attributes.get("T")), _shape(e.output_shape)) for e in last]
    found.root.attributes["@outputs"] = [[each.path, None] for each in last]
    model = _describe(file, found, inputs, outputs, {"form": "graph"}, graph.code(message))
    # Protobuf has no end mark, but the library and the versions are written after the nodes.
    if 2 not in message and 4 not in message:
        if not last or list(nodes)[-1].type in ("Const", "Placeholder"):
            raise InvalidModel("it is truncated: its last node is a value that nothing uses")
        model.warnings.append("the graph has no versions at its end, so it may be cut short")
    if any(each.type in _VARIABLES for each in nodes):
        model.warnings.append("the graph is not frozen: it has variables, but not their values")
    return model


def _read_saved_model(file: File, files: Mapping[str, File]) -> Description:
    metas = list(Message.of(file.data).messages(2))
    if not metas or 2 not in metas[0]:
        raise InvalidModel("it is truncated, or no SavedModel: it has no graph")
    meta = next((each for each in metas if each.message(1).texts(4) == ["serve"]), metas[0])
    found = graph.Graph(file, meta.message(2), frozen=False)
    signatures = {
        name: (_ports(each, 1), _ports(each, 2))
        for name, each in meta.entries(5)[:_MAX_SIGNATURES]
        if not name.startswith("__saved_model")
    }
    main = signatures.get("serving_default") or next(iter(signatures.values()), None)
    found.root.attributes["signatures"] = shown = {
        name: {"inputs": list(map(asdict, given)), "outputs": list(map(asdict, made))}
        for name, (given, made) in signatures.items()
    }
    details = {
        "form": "saved_model",
        "tags": meta.message(1).texts(4)[:_MAX_SIGNATURES],
        "tensorflow_version": meta.message(1).text(5) or None,
        "signatures": shown,
    }
    code = {name for each in metas for name in graph.code(each.message(2))}
    inputs, outputs = main or (None, None)
    model = _describe(file, found, inputs, outputs, details, code)
    model.declared = main is not None

    def beside(name: str) -> str:
        return posixpath.join(posixpath.dirname(file.path), name)

    needed = [beside(f"assets/{each.text(2)}") for each in meta.messages(6)]
    index = beside("variables/variables.index")
    if 7 in meta or any(each.type in _VARIABLES for each in found.nodes.values()):
        needed.append(index)
    if missing := [path for path in needed if path not in files]:
        raise InvalidModel(
            f"{missing[0][:200]} is missing; push the whole folder", missing_files=missing[:1000]
        )
    if index in files:
        paths, entries = bundle.read(files[index], files)
        _add_variables(model, found, entries)
        needed += paths
    model.files += dict.fromkeys([*needed, *filter(files.__contains__, map(beside, _COMPANIONS))])
    return model


def _add_variables(
    model: Description, found: graph.Graph, entries: Mapping[str, modules.Entry]
) -> None:
    layers, tensors, placements = modules.from_names(entries, "/")
    for each in tensors:
        node = found.nodes.get(each.name)  # TensorFlow 1 stores a variable under its node's name.
        name = each.name if each.name not in model.placements else f"{each.name}:variable"
        model.tensors.append(
            Tensor(name, node.path if node else ROOT, each.role, each.dtype, each.shape)
        )
        model.placements[name] = placements[each.name]
    found.root.parameter_count += layers[0].parameter_count
    model.parameter_count = found.root.parameter_count


def _describe(
    file: File,
    found: graph.Graph,
    inputs: list[Port] | None,
    outputs: list[Port] | None,
    details: dict[str, Any],
    code: set[str],
) -> Description:
    return Description(
        format="tensorflow",
        files=[file.path],
        layers=found.layers,
        tensors=found.tensors,
        placements=found.placements,
        parameter_count=found.root.parameter_count,
        inputs=inputs,
        outputs=outputs,
        details=details,
        declared=True,
        ordered=False,
        code=allowed.listed(code),
    )


def _ports(signature: Message, field: int) -> list[Port]:
    entries = signature.entries(field)
    return [Port(name, each.dtype(2), _shape(each.message(3).shape())) for name, each in entries]


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _shape(value: Any) -> list[Dimension] | None:
    sizes = isinstance(value, list) and all(each is None or type(each) is int for each in value)
    return list(value) if sizes else None
