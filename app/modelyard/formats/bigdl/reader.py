"""Finds the BigDL models among a set of files, and pairs definitions with their weights."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from google.protobuf.message import Message

from modelyard.errors import InvalidModel
from modelyard.formats import foreign, wire
from modelyard.formats.base import File
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl import global_storage, weights_file
from modelyard.formats.bigdl.loader import Model, load_modules
from modelyard.formats.bigdl.tensors import Storage

_CLASS_NAME = re.compile(rb"[\w$]+(\.[\w$]+)+")
_TAGS_ATTRIBUTE = b"\x0bmodule_tags\x12"  # Every module has it, and no text does.
_SUB_MODULES = pb.BigDLModule.SUBMODULES_FIELD_NUMBER
_MODULE_TYPE = pb.BigDLModule.MODULETYPE_FIELD_NUMBER


def recognises(file: File) -> bool:
    return _is_weights(file) or _is_definition(file)


def _is_weights(file: File) -> bool:
    return file.head(4) == weights_file.MAGIC


def _is_definition(file: File) -> bool:
    if _starts_with_module(file.data):
        return True
    return _TAGS_ATTRIBUTE in file.head(1 << 16) and foreign.identify(file) is None


def _starts_with_module(data: memoryview) -> bool:
    """Follow first children down to a class name, which works on a truncated file too."""
    scanner, span = wire.Scanner(data[: 1 << 16]), (0, min(len(data), 1 << 16))
    try:
        for _ in range(100):
            for number, kind, start, end in scanner.fields(*span, clip=True):
                if kind != wire.LENGTH or number > _MODULE_TYPE:
                    return False
                if number == _MODULE_TYPE:
                    return bool(_CLASS_NAME.fullmatch(data[start:end]))
                if number == _SUB_MODULES:
                    span = start, end
                    break
            else:
                return False
    except InvalidModel:
        return False
    return False


def read_models(own: Sequence[File], others: Iterable[File] = ()) -> list[Model]:
    """Load each definition. `others` only help to say where missing weights have gone."""
    weights: dict[File, dict[int, Storage]] = {}
    for file in filter(_is_weights, own):
        with foreign.reading(file):
            weights[file] = weights_file.read(file)
    models = []
    for file in own:
        if file not in weights:
            with foreign.reading(file):
                models.append(_read_model(file, weights, others))
    used = {path for model in models for path in model.files}
    for file in weights:
        if file.path not in used:
            raise InvalidModel(
                f"{file.path}: this is a BigDL weights file, and the model definition that it "
                "belongs to is missing; push the two together",
                half=file.path,
            )
    return models


def _read_model(
    file: File, weights: dict[File, dict[int, Storage]], others: Iterable[File]
) -> Model:
    message, storages = global_storage.split(file)
    # These come after all sub-modules, so a cut between two fields leaves valid protobuf.
    if not (message.moduleType and message.version and message.id):
        raise InvalidModel("it is truncated: the root module's type, version or id is missing")
    files = [file]
    if storages is None:
        partner = _find_weights(file, message, weights, others)
        files += [partner] if partner else []
        storages = weights[partner] if partner else {}
    root, warnings = load_modules(message, storages)
    return Model(root, [each.path for each in files], warnings)


def _find_weights(
    file: File,
    message: pb.BigDLModule,
    weights: dict[File, dict[int, Storage]],
    others: Iterable[File],
) -> File | None:
    """Nothing but storage ids ties the two files. BigDL loads a stranger's weights as zeros."""
    needed = next(_storage_ids(message), None)
    fitting = [each for each, ids in weights.items() if needed in ids or not (needed or ids)]
    if fitting:
        return max(fitting, key=lambda each: SequenceMatcher(None, each.path, file.path).ratio())
    if needed is None:
        return None
    if weights:
        raise InvalidModel(
            f"the weights file {next(iter(weights)).path} belongs to another model or another "
            f"save: it lacks storage {needed}, which this model uses"
        )
    causes = [
        f" ({other.path}: {foreign.identify(other) or 'this is not a BigDL weights file'})"
        for other in others
        if other.extension == ".bin"
    ]
    raise InvalidModel(
        "it was saved with a separate weights file, which is missing; push the two together"
        + "".join(causes[:3]),
        half=file.path,
    )


def _storage_ids(message: Message) -> Iterator[int]:
    if isinstance(message, pb.TensorStorage):
        if message.id != -1:
            yield message.id
        return
    for field, value in message.ListFields():
        if field.message_type:
            is_map = field.message_type.GetOptions().map_entry
            for item in value.values() if is_map else value if field.is_repeated else [value]:
                yield from _storage_ids(item)
