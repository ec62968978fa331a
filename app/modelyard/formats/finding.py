"""Gives each file to its reader, and says why if none of the files is a model."""

import re
from collections.abc import Iterable, Iterator

from modelyard.domain.extensions import names_weights, promised_format
from modelyard.errors import InvalidModel, sample
from modelyard.formats import foreign, shards
from modelyard.formats.base import File, Format, Found
from modelyard.formats.folders.folder import Folder
from modelyard.formats.harmless import is_harmless
from modelyard.formats.registry import FORMATS, recognise

_OPAQUE_ADVICE = "; to store files that Modelyard cannot inspect, push them with format=opaque"
# What downloads and editors leave behind. No loader opens these.
_LEFTOVER = re.compile(
    r".*(~|\.(bak|crdownload|download|incomplete|old|orig|part|partial|swp|temp|tmp))",
    re.IGNORECASE,
)


def find_models(folder: Folder) -> list[Found]:
    claimed: dict[Format, list[File]] = {each: [] for each in FORMATS.values()}
    strangers: list[File] = []
    for file in folder.files.values():
        reader = recognise(file)
        (claimed[reader] if reader else strangers).append(file)
    models = list(_read(claimed, folder))
    # Beside weights, an MLmodel file only tells of them.
    models = [model for model in models if model.format != "mlflow"] or models
    owned = {path for model in models for path in model.files}
    for file in strangers:
        if file.path not in owned and _must_be_a_model(file):
            with folder.judging():
                raise _refusal(explain(file), file)
    rest = [file for path, file in folder.files.items() if path not in owned]
    # A trainer's settings alone are a model only if nothing shows that the real one is absent.
    absent = any(foreign.holds_weights(file) or file.path == "config.json" for file in rest)
    if not models or (absent and all(model.auxiliary for model in models)):
        raise folder.faults[0] if folder.faults else _no_model(rest)
    for file in rest:
        if shards.is_index(file, "") and recognise(file):
            folder.warnings.append(f"{file.path} is an index of shards that are not here")
    return models


def _read(claimed: dict[Format, list[File]], folder: Folder) -> Iterator[Found]:
    paths = [file.path for own in claimed.values() for file in own]
    leftovers = set(filter(_LEFTOVER.fullmatch, paths))
    if len(leftovers) == len(paths):
        leftovers.clear()
    for reader, own in claimed.items():
        if proper := [file for file in own if file.path not in leftovers]:
            with folder.judging():
                yield from reader.read(proper, folder.files)
        for file in own:
            if file.path in leftovers:
                with folder.judging(tolerant=True):
                    found = reader.read([file], folder.files)
                    yield from (each._replace(auxiliary=True) for each in found)


def _must_be_a_model(file: File) -> bool:
    kind = foreign.identify(file)
    if kind == foreign.LFS_POINTER:
        return foreign.holds_weights(file)
    if kind == foreign.EMPTY and names_weights(file.path):  # As a full disk leaves it.
        return file.extension != ".bin"  # OpenVINO writes an empty one for a model of no weights.
    return promised_format(file.path) in FORMATS and kind != foreign.APPLE_DOUBLE


def _no_model(files: Iterable[File]) -> InvalidModel:
    suspects = sorted(files, key=lambda f: (is_harmless(f), -len(f.data)))
    causes = sample([explain(file) for file in suspects], 3)
    found = causes if len(suspects) == 1 else f"none of the files is a model ({causes})"
    facts = {"missing": "model"} if all(map(is_harmless, suspects)) else {}
    if facts and suspects[1:] and not any(map(foreign.identify, suspects[:3])):
        found = (
            "none of the files is a model, so its weights were not saved or were left out "
            f"(there are only {sample([file.path for file in suspects])})"
        )
    return _refusal(found, suspects[0], **facts) if suspects else InvalidModel(found, **facts)


def explain(file: File) -> str:
    cause = foreign.identify(file) or foreign.transfer_damage(file)
    reader = FORMATS.get(promised_format(file.path) or "")
    unknown = f"{reader.title} model" if reader else "model in any format that Modelyard reads"
    return f"{file.path}: {cause or f'this is not a valid {unknown}'}"


def _refusal(cause: str, file: File, **facts: str) -> InvalidModel:
    """Storing it unread is not advised for what is plainly a mistake, or a damaged model."""
    kind = foreign.identify(file)
    damaged = promised_format(file.path) in FORMATS or foreign.transfer_damage(file)
    if kind.storable if kind else not damaged:
        return InvalidModel(cause + _OPAQUE_ADVICE, cause=cause, storable=True, **facts)
    return InvalidModel(cause, **facts)
