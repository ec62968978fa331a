"""MLflow's `MLmodel` file: a model's flavors, the files that they load, and its signature."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from blake3 import blake3

from modelyard.domain.description import ROOT, Description, Dimension, Layer, Port
from modelyard.errors import InvalidModel, sample
from modelyard.formats import foreign
from modelyard.formats.base import MAX_RANK, File, Format, Found, InputShapes, blaming
from modelyard.formats.documents import parse_json, parse_yaml
from modelyard.formats.folders.folder import MAX_LISTED, Folder, beside, mapping, text
from modelyard.formats.naming import printable

NAME = "MLmodel"
_MODEL_KEYS = (
    *("model_path", "data", "pickled_model", "model_data", "python_model", "saved_model_dir"),
    *("model_binary", "serialized_explainer", "peft_adaptor"),
)
_COLUMN_TYPES = {
    "boolean": "bool",
    "integer": "int32",
    "long": "int64",
    "float": "float32",
    "double": "float64",
    "binary": "bytes",
    "str": "string",
}
_NULLS = ("null", "~", "None")
_MAX_NESTING = 8


class MLflow(Format):
    """A model that has no weights, such as a script or a prompt for a hosted model."""

    name = "mlflow"
    title = "MLflow"
    has_graph = False

    def recognises(self, file: File) -> bool:
        return posixpath.basename(file.path) == NAME

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        folder = Folder(files)
        return [
            Found(self.name, [file.path], partial(_describe, file.path, folder), auxiliary=True)
            for file in own
        ]


def _describe(path: str, folder: Folder, _: InputShapes) -> Description:
    """What it does is in its texts, so the fingerprint covers those."""
    document = _read(path, folder)
    flavors = document["flavors"]
    names = {*_model_files(document), *_given(mapping(flavors.get("python_function")).get("code"))}
    found = {
        each for name in (*names, *_scripts(flavors)) for each in folder.under(beside(path, name))
    }
    digests = {
        each.removeprefix(path.removesuffix(NAME)): blake3(folder.files[each].data).hexdigest()
        for each in sorted(found)
    }
    sources = (text(flavor.get("source_model_name")) for flavor in flavors.values())
    attributes = {
        "flavors": sorted(map(printable, flavors)),
        "source": next(filter(None, sources), None),
        "digest": blake3(ascii(digests).encode()).hexdigest(),
    }
    return Description(
        "mlflow", [path], [Layer(ROOT, "", "Model", None, attributes=attributes)], [], {}, None
    )


def _scripts(flavors: dict[str, Any]) -> set[str]:
    """MLflow notes where a script came from, and keeps it beside MLmodel."""
    paths = (name for each in flavors.values() for name in _given(each.get("model_code_path")))
    return {posixpath.basename(path.replace("\\", "/")) for path in paths}


def places(main: str, folder: Folder) -> list[str]:
    """Where the models lie that the nearest MLmodel loads."""
    if path := folder.above(main, NAME):
        with suppress(InvalidModel):  # `annotate` reports it.
            return [beside(path, name) for name in _model_files(_read(path, folder))]
    return []


def annotate(model: Description, folder: Folder) -> None:
    paths = {folder.above(each, NAME) for each in model.files}
    for path in sorted(filter(None, paths)):
        document = _read(path, folder)
        names = (*_model_files(document), *_other_files(document["flavors"]))
        named = {beside(path, name) for name in names}
        if missing := sorted(name for name in named if not folder.under(name)):
            raise InvalidModel(
                f"{path}: it names {sample(missing)}, which is missing",
                missing_files=missing[:MAX_LISTED],
            )
        if len(paths) == 1:  # Otherwise it speaks of only a part.
            _apply(document, path, model)


def _apply(document: dict[str, Any], path: str, model: Description) -> None:
    with blaming(path):
        signature = mapping(document.get("signature"))
        with blaming("its signature"):
            inputs, outputs = (_ports(signature.get(f"{k}s"), k) for k in ("input", "output"))
    model.details["flavors"] = sorted(map(printable, document["flavors"]))
    if inputs is not None:
        model.inputs, model.outputs, model.declared = inputs, outputs, True


def _read(path: str, folder: Folder) -> dict[str, Any]:
    file = folder.files[path]
    with blaming(path):
        if kind := foreign.identify(file):
            raise InvalidModel(str(kind))
        document = mapping(parse_yaml(file.data))
        flavors = mapping(document.get("flavors"))
        if not flavors or not all(isinstance(each, dict) for each in flavors.values()):
            raise InvalidModel("it lists no flavors, or one is cut short")
        if any("<<" in each for each in (document, flavors, *flavors.values())):
            raise InvalidModel("it uses YAML's merge key, which MLflow never writes")
        if len(flavors) > MAX_LISTED:
            raise InvalidModel(f"it lists over {MAX_LISTED} flavors")
    return document


def _given(value: Any) -> Iterator[str]:
    if (found := text(value)) and found not in _NULLS:
        yield found


def _model_files(document: dict[str, Any]) -> set[str]:
    found = set[str]()
    for flavor in document["flavors"].values():
        found.update(name for key in _MODEL_KEYS for name in _given(flavor.get(key)))
    artifacts = mapping(mapping(document["flavors"].get("python_function")).get("artifacts"))
    for artifact in artifacts.values():
        found.update(_given(mapping(artifact).get("path")))
    return found


def _other_files(flavors: dict[str, Any]) -> Iterator[str]:
    function = mapping(flavors.get("python_function"))
    environment = function.get("env")
    for each in mapping(environment).values() or [environment]:
        yield from _given(each)
    yield from _given(function.get("code"))
    yield from _scripts(flavors)


def code(path: str, folder: Folder) -> Iterator[str]:
    try:
        flavors = _read(path, folder)["flavors"]
    except InvalidModel as error:
        yield f"not known, since {error.detail.removeprefix(f'{path}: ')}"
        return
    for flavor in flavors.values():
        for module in _given(flavor.get("loader_module")):
            if not module.startswith("mlflow."):
                yield f"the loader {module}"
        # Here a null cannot be told from a folder that is called so.
        name = text(flavor.get("code"))
        if name and (name not in _NULLS or folder.under(beside(path, name))):
            yield f"the code in {name}"
    yield from (f"the script {name}" for name in sorted(_scripts(flavors)))


def _ports(schema: Any, kind: str) -> list[Port] | None:
    if not isinstance(schema, str) or schema in ("", *_NULLS):
        return None
    columns = parse_json(schema.encode())
    if not isinstance(columns, list):
        raise InvalidModel(f"the {kind}s are not a list")
    return [_port(mapping(each), f"{kind}_{index}") for index, each in enumerate(columns)]


def _port(column: dict[str, Any], default_name: str) -> Port:
    name = column.get("name")
    name = printable(str(name)) if isinstance(name, str | int) else default_name
    shape: list[Dimension] | None = [None]
    if tensor := mapping(column.get("tensor-spec")):
        dtype, sizes = _column_type(tensor.get("dtype")), tensor.get("shape")
        shape = None
        if isinstance(sizes, list):
            shape = [n if type(n) is int and 0 <= n < 2**62 else None for n in sizes[:MAX_RANK]]
    else:
        dtype = _type(column, _MAX_NESTING)
    optional = column.get("required") is False or column.get("optional") is True
    return Port(name, printable(f"optional<{dtype}>" if optional else dtype), shape)


def _column_type(name: Any) -> str:
    found = text(name) or "?"
    return _COLUMN_TYPES.get(found, found)


def _type(column: dict[str, Any], depth: int) -> str:
    kind = _column_type(column.get("type"))
    if depth and kind == "array":
        return f"sequence<{_type(mapping(column.get('items')), depth - 1)}>"
    if depth and kind == "map":
        return f"map<string,{_type(mapping(column.get('values')), depth - 1)}>"
    if depth and kind == "object":
        fields = sorted(mapping(column.get("properties")).items())
        return f"object<{','.join(f'{k}:{_type(mapping(v), depth - 1)}' for k, v in fields)}>"
    return kind
