"""Decides which of a folder's models the catalog describes.

Models that work together, such as a pipeline's encoder and decoder, are its parts, and are
described as one. An export, a quantized variant or an earlier checkpoint is a copy, and is only
validated.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from modelyard.domain.extensions import EXTENSIONS
from modelyard.domain.paths import fold_path
from modelyard.errors import InvalidModel, sample
from modelyard.formats.base import Found, WritableFormat
from modelyard.formats.folders import huggingface, mlflow
from modelyard.formats.folders.folder import Folder
from modelyard.formats.registry import FORMATS

# A manifest that records no choice was written when only these were read.
_FIRST_FORMATS = ("bigdl", "safetensors", "onnx")

_SAVES = re.compile(
    r"(?<![a-z0-9])((check_?points?|ckpt|epoch|(global_?)?step|iter|snapshot)[-_= ]?\d*|v\d+"
    r"|best|last|latest|final|old|new|backup|copy( \d+)?|(non_?)?ema|\d+-of-\d+)(?![a-z0-9])"
    r"|\(\d+\)"
)
# From such a word on, a name says how the weights were encoded or tuned.
_ENCODING = re.compile(
    r"(b?fp?|float|q?u?int|i?q|bnb|o|opset)\d+\w*|\d+bits?|half|quant(ized)?|opt(imized)?"
    r"|sim(plified)?|pruned|merged|with|static|dynamic|loss|acc|val"
)
_PLAIN_WORDS = frozenset(
    [
        "model",
        "models",
        "weights",
        "pytorch",
        "torch",
        "tf",
        "diffusion",
        "consolidated",
        "saved",
        "savedmodel",
        "index",
        "json",
        "onnx",
        "openvino",
        "coreml",
        "export",
        "exported",
        "original",
    ]
) | {each[1:] for own in EXTENSIONS.values() for each in own}


def choose(
    models: list[Found],
    folder: Folder,
    format: str | None,
    primary: str | None,
    stored: Sequence[str] | None,
) -> list[Found]:
    if stored:
        by_path = {model.files[0]: model for model in models}
        if absent := [path for path in stored if path not in by_path]:
            raise _not_there(models, folder, format, absent[0])
        return [by_path[path] for path in stored]
    fitting = [
        model
        for model in sorted(models, key=lambda each: _preference(each, folder))
        if format in (None, model.format)
        and (primary is None or fold_path(primary) in map(fold_path, model.files))
    ]
    if not fitting:
        raise _not_there(models, folder, format, primary)
    if stored is not None:
        return [min(fitting, key=lambda model: model.format not in _FIRST_FORMATS)]
    # Of two that are equal so far, the longer name is that of a variant.
    fitting.sort(key=lambda each: (_preference(each, folder), len(each.files[0])))
    return fitting[:1] if primary or not fitting[1:] else _parts(fitting, folder)


def _not_there(
    models: list[Found], folder: Folder, format: str | None, primary: str | None
) -> InvalidModel:
    wanted = " ".join(filter(None, [format, "model", primary and f"at {primary!r}"]))
    found = sample([f"{model.files[0]} ({model.format})" for model in models])
    causes = "".join(f"; {fault.detail}" for fault in folder.faults[:3])
    return InvalidModel(f"there is no {wanted}, only {found}{causes}")


def _preference(model: Found, folder: Folder) -> tuple[int, ...]:
    main = model.files[0]
    usual = posixpath.basename(main).lower() in (
        f"model{extension}" for extension in EXTENSIONS[model.format]
    )
    size = sum(len(folder.files[path].data) for path in model.files)
    rank = list(FORMATS).index(model.format)
    # Beside another model, a pickle is most often its scaler or its label encoder.
    return model.auxiliary, model.format == "pickle", main.count("/"), rank, not usual, -size


def _parts(models: list[Found], folder: Folder) -> list[Found]:
    first = models[0].files[0]
    places = mlflow.places(first, folder) or huggingface.places(first, folder)
    inside = {path for place in places for path in folder.under(place)}
    declared = [model for model in models if model.files[0] in inside]
    # Deriving a version rewrites the files of one model.
    lead, *others = declared or models
    if isinstance(FORMATS[lead.format], WritableFormat):
        return [lead]
    parts, seen = [], set[object]()
    formats: dict[str, str] = {}  # Of the first part in each folder.
    for model in (lead, *others):
        main = model.files[0]
        exported = any(formats.get(at, model.format) != model.format for at in _holders(main))
        served = folder.above(main, "config.pbtxt")  # Triton serves each such folder by its name.
        marks = {(served, _identity(main)), model.files[-1]}
        apart = model.auxiliary or isinstance(FORMATS[model.format], WritableFormat)
        if model is lead or not (apart or marks & seen or (exported and not declared)):
            parts.append(model)
            seen |= marks
            formats.setdefault(posixpath.dirname(main), model.format)
    return parts


def _holders(path: str) -> Iterator[str]:
    while path:
        yield (path := posixpath.dirname(path))


def _identity(path: str) -> tuple[str, ...]:
    """What is left of a path without the words that tell one copy of a model from another."""
    words: list[str] = []
    for segment in path.lower().split("/"):
        found = re.findall(r"[^\W_]+", _SAVES.sub(" ", segment))
        words += takewhile(lambda word: not _ENCODING.fullmatch(word), found)
    return tuple(word for word in words if word not in _PLAIN_WORDS)
