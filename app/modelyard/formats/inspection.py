"""Finds which of a set of files are the model, and whether it is sound."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from modelyard.domain.chunks import MIN_OWN_CHUNK, Span
from modelyard.domain.description import OPAQUE, Card, Description
from modelyard.domain.versions import FileRole
from modelyard.errors import InvalidModel, InvalidRequest, sample
from modelyard.formats import digests, folders, foreign, hadoop
from modelyard.formats.base import MAX_TENSORS, File, Found, InputShapes, blaming
from modelyard.formats.finding import find_models
from modelyard.formats.folders import choice, combining
from modelyard.formats.folders.folder import Folder
from modelyard.formats.harmless import is_harmless
from modelyard.formats.registry import FORMATS

MAX_WARNINGS = 50
MAX_CODE = 200


@dataclass(frozen=True, slots=True)
class Inspection:
    description: Description
    fingerprint: str | None
    roles: dict[str, FileRole]
    non_finite_count: int | None
    """In all models among the files."""
    tensor_spans: list[Span]
    hashed: dict[Span, str]
    """BLAKE3 digests that were taken along the way."""
    chosen: list[str] = field(default_factory=list)
    """The main file of each model that the description covers."""

    @property
    def primary(self) -> str | None:
        return self.chosen[0] if self.chosen else None

    @property
    def code(self) -> list[str]:
        return self.description.code

    @property
    def card(self) -> Card | None:
        return self.description.card


def inspect(
    files: Iterable[File],
    input_shapes: InputShapes = (),
    format: str | None = None,
    primary: str | None = None,
    stored: Sequence[str] | None = None,
    described: Callable[[int], object] = lambda rows: None,
) -> Inspection:
    """Validate and describe a version's files. Raises InvalidModel with the cause.

    Among several models, `format` or `primary`, a path, picks what to describe. For a version that
    was accepted earlier, `stored` is what was chosen then, or empty if that was not recorded. A
    fault that is found outside those models is then only a warning.

    `described` is told the number of layers and tensors, before any values are read.
    """
    by_path = {file.path: file for file in sorted(files, key=lambda file: file.path)}
    check_choice(format, primary, input_shapes)
    if format == OPAQUE:
        model = Description(OPAQUE, list(by_path), [], [], {}, None, warnings=["not inspected"])
        return Inspection(model, None, dict.fromkeys(by_path, "uninspected"), None, [], {})

    folder = Folder(by_path, tolerant=stored is not None)
    found = find_models(folder)
    mains = [each.files[0] for each in choice.choose(found, folder, format, primary, stored)]
    models = _describe(found, mains, input_shapes, folder)
    parts = models[: len(mains)]
    described(sum(len(each.layers) + len(each.tensors) for each in models))
    hashed = _measure(models, by_path)

    roles = _roles(by_path, models, parts)
    fingerprints = [digests.fingerprint(part) for part in parts]
    folders.refine(parts, folder, roles)
    code = [f"{each.files[0]}: {name}" for each in models for name in each.code]
    warnings = list(_warnings(models, len(parts), by_path, roles))
    non_finite = sum(tensor.non_finite_count for each in models for tensor in each.tensors)
    non_finite += sum(each.non_finite_count for each in models)
    spans = _spans(models)
    model, fingerprint = combining.combine(parts, fingerprints)
    folders.annotate(model, folder)
    model.code = _first(code + folder.code, MAX_CODE, "names")
    model.warnings = _first(warnings + folder.warnings, MAX_WARNINGS, "warnings")
    return Inspection(model, fingerprint, roles, non_finite, spans, hashed, mains)


def check_choice(format: str | None, primary: str | None, input_shapes: InputShapes) -> None:
    if format not in (None, OPAQUE, *FORMATS):
        raise InvalidRequest(f"the format must be one of {', '.join([*FORMATS, OPAQUE])}")
    if format == OPAQUE and (primary or input_shapes):
        raise InvalidRequest(
            "opaque files are not inspected, so primary and input_shape do not apply"
        )


def _describe(
    found: list[Found], mains: list[str], input_shapes: InputShapes, folder: Folder
) -> list[Description]:
    """Those that were chosen come first. Empties `found`, to let go of what the readers parsed."""
    places = {path: place for place, path in enumerate(mains)}
    found.sort(key=lambda each: places.get(each.files[0], len(mains)))
    models: list[Description] = []
    tensors = 0
    while found:
        each = found.pop(0)
        with nullcontext() if each.files[0] in places else folder.judging(), blaming(each.files[0]):
            model = each.describe(() if models else input_shapes)
            if tensors + len(model.tensors) > MAX_TENSORS:
                raise InvalidModel(f"with the other models, there are over {MAX_TENSORS:,} tensors")
            tensors += len(model.tensors)
            models.append(model)
    return models


def _measure(models: list[Description], files: Mapping[str, File]) -> dict[Span, str]:
    meter = digests.Meter(files)
    for model in models:
        with blaming(model.files[0]):
            meter.measure(model)
    return meter.hashed


def _spans(models: list[Description]) -> list[Span]:
    """Of tensors too small for a chunk, one is enough to show that their file was read."""
    large, small = [], {}
    for model in models:
        for at in model.placements.values():
            if at.end - at.start >= MIN_OWN_CHUNK:
                large.append(Span(*at[:3]))
            elif at.file not in small:
                small[at.file] = Span(*at[:3])
    return [*large, *small.values()]


def _roles(
    files: Mapping[str, File], models: list[Description], parts: list[Description]
) -> dict[str, FileRole]:
    roles: dict[str, FileRole] = {path: "other_model" for each in models for path in each.files}
    roles |= {path: "model" for each in parts for path in each.files}
    for path in files.keys() - roles.keys():
        roles[path] = "side" if is_harmless(files[path]) else "uninspected"
    return roles


def _warnings(
    models: list[Description], parts: int, files: Mapping[str, File], roles: Mapping[str, FileRole]
) -> Iterator[str]:
    if unread := [path for path in files if roles[path] == "uninspected"]:
        yield f"kept but not inspected: {sample(unread)}"
    sides = (file for path, file in files.items() if roles[path] == "side")
    if pointers := [file.path for file in sides if foreign.identify(file) == foreign.LFS_POINTER]:
        yield f"only a Git LFS pointer, not the file itself: {sample(pointers)}"
    yield from hadoop.stale_checksums(files)
    for index, model in enumerate(models):
        where = "" if (index, parts) == (0, 1) else f"{model.files[0]}: "
        if broken := [tensor.name for tensor in model.tensors if tensor.non_finite_count]:
            yield f"{where}NaN or infinite values in {sample(broken)}"
        if index < parts and _is_only_training(model):
            yield f"{where}it is an optimizer's state, and the model's own weights are not here"
        elif index < parts and _lacks_weights(model):
            yield f"{where}it has no weights, as after a save that failed"
        yield from (where + warning for warning in model.warnings)


def _is_only_training(model: Description) -> bool:
    return model.parameter_count == 0 and any(each.role == "optimizer" for each in model.tensors)


def _lacks_weights(model: Description) -> bool:
    """A graph can do its work without any, so those formats judge for themselves."""
    counted = model.parameter_count == 0 and not FORMATS[model.format].has_graph
    return counted and all(0 in tensor.shape for tensor in model.tensors)


def _first(found: list[str], most: int, what: str) -> list[str]:
    found = list(dict.fromkeys(found))
    return found if len(found) <= most else [*found[:most], f"and {len(found) - most} more {what}"]
