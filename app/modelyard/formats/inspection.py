"""Finds which of a set of files are the model, and whether it is sound."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from modelyard.domain.chunks import Span
from modelyard.domain.description import OPAQUE, Card, Description
from modelyard.domain.extensions import promised_format
from modelyard.domain.paths import fold_path
from modelyard.domain.versions import FileRole
from modelyard.errors import InvalidModel, InvalidRequest, sample
from modelyard.formats import digests, foreign, hadoop
from modelyard.formats.base import File, Format, Found, InputShapes, blaming
from modelyard.formats.registry import FORMATS, recognise

MAX_WARNINGS = 50

# Other tools' files that share an extension with a model format.
_NAMESAKES = (foreign.APPLE_DOUBLE, foreign.SENTENCEPIECE, foreign.TIKTOKEN)
_OPAQUE_ADVICE = "; to store files that Modelyard cannot inspect, push them with format=opaque"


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
    primary: str | None = None
    """The main file of the model that was chosen. Null for opaque files."""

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
) -> Inspection:
    """Validate and describe a version's files. Raises InvalidModel with the cause.

    Among several models, `format` or `primary`, a path, picks the one to describe.
    """
    by_path = {file.path: file for file in sorted(files, key=lambda file: file.path)}
    check_choice(format, primary, input_shapes)
    if format == OPAQUE:
        model = Description(OPAQUE, list(by_path), [], [], {}, None, warnings=["not inspected"])
        return Inspection(model, None, dict.fromkeys(by_path, "uninspected"), None, [], {})

    found = _read_models(by_path)
    chosen = _choose(found, format, primary)
    models, meter = [], digests.Meter(by_path)
    for each in (chosen, *(other for other in found if other is not chosen)):
        with blaming(each.files[0]):
            models.append(each.describe(input_shapes if each is chosen else ()))
            meter.measure(models[-1])

    roles: dict[str, FileRole] = {path: "other_model" for each in found for path in each.files}
    roles |= dict.fromkeys(chosen.files, "model")
    for path in by_path.keys() - roles.keys():
        roles[path] = _role_beside_model(by_path[path])
    warnings = list(_warnings(models, by_path, roles))
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"and {len(warnings) - MAX_WARNINGS} more warnings"]
    model = models[0]
    model.warnings = warnings
    non_finite = sum(tensor.non_finite_count for each in models for tensor in each.tensors)
    spans = [Span(*at[:3]) for each in models for at in each.placements.values()]
    model.code = [f"{each.files[0]}: {name}" for each in models for name in each.code]
    fingerprint = digests.fingerprint(model)
    return Inspection(model, fingerprint, roles, non_finite, spans, meter.hashed, chosen.files[0])


def check_choice(format: str | None, primary: str | None, input_shapes: InputShapes) -> None:
    if format not in (None, OPAQUE, *FORMATS):
        raise InvalidRequest(f"the format must be one of {', '.join([*FORMATS, OPAQUE])}")
    if format == OPAQUE and (primary or input_shapes):
        raise InvalidRequest(
            "opaque files are not inspected, so primary and input_shape do not apply"
        )


def _read_models(files: Mapping[str, File]) -> list[Found]:
    """Every model in the files, in the order of preference."""
    claimed: dict[Format, list[File]] = {each: [] for each in FORMATS.values()}
    for file in files.values():
        if reader := recognise(file):
            claimed[reader].append(file)
        elif _named_as_model(file) and foreign.identify(file) not in _NAMESAKES:
            raise InvalidModel(_explain(file) + _advice(file))
    models = [model for reader, own in claimed.items() if own for model in reader.read(own, files)]
    if not models:
        suspects = sorted(
            files.values(), key=lambda f: (not foreign.holds_weights(f), -len(f.data))
        )
        causes = sample([_explain(file) for file in suspects], 3)
        found = causes if len(suspects) == 1 else f"none of the files is a model ({causes})"
        raise InvalidModel(found + (_advice(suspects[0]) if suspects else ""))

    def preference(model: Found) -> tuple[int, int, bool, int]:
        main = model.files[0]
        usual = posixpath.basename(main).lower() in (
            f"model{extension}" for extension in FORMATS[model.format].extensions
        )
        size = sum(len(files[path].data) for path in model.files)
        return main.count("/"), list(FORMATS).index(model.format), not usual, -size

    return sorted(models, key=preference)


def _choose(models: list[Found], format: str | None, primary: str | None) -> Found:
    for model in models:
        named = primary is None or fold_path(primary) in map(fold_path, model.files)
        if named and format in (None, model.format):
            return model
    wanted = " ".join(filter(None, [format, "model", primary and f"at {primary!r}"]))
    found = sample([f"{model.files[0]} ({model.format})" for model in models])
    raise InvalidModel(f"there is no {wanted}, only {found}")


def _role_beside_model(file: File) -> FileRole:
    if not foreign.holds_weights(file):
        return "side"
    if foreign.identify(file) == foreign.LFS_POINTER:
        raise InvalidModel(_explain(file))
    return "uninspected"


def _warnings(
    models: list[Description], files: Mapping[str, File], roles: Mapping[str, FileRole]
) -> Iterator[str]:
    if unread := [path for path in files if roles[path] == "uninspected"]:
        yield f"kept but not inspected: {sample(unread)}"
    sides = (file for path, file in files.items() if roles[path] == "side")
    if pointers := [file.path for file in sides if foreign.identify(file) == foreign.LFS_POINTER]:
        yield f"only a Git LFS pointer, not the file itself: {sample(pointers)}"
    yield from hadoop.stale_checksums(files)
    for model in models:
        where = "" if model is models[0] else f"{model.files[0]}: "
        if broken := [tensor.name for tensor in model.tensors if tensor.non_finite_count]:
            yield f"{where}NaN or infinite values in {sample(broken)}"
        yield from (where + warning for warning in model.warnings)


def _named_as_model(file: File) -> bool:
    return promised_format(file.path) in FORMATS or file.extension in (".model", ".weights")


def _explain(file: File) -> str:
    *others, last = (each.title for each in FORMATS.values())
    cause = foreign.identify(file) or foreign.transfer_damage(file)
    unknown = f"this is not a valid {', '.join(others)} or {last} model"
    return f"{file.path}: {cause or unknown}"


def _advice(file: File) -> str:
    """Not for what is plainly a mistake, or a damaged model."""
    kind = foreign.identify(file)
    return _OPAQUE_ADVICE if (kind.storable if kind else not _named_as_model(file)) else ""
