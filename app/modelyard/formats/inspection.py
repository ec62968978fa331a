"""The verdict on a set of files: which of them are the model, and whether it is sound."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from modelyard.domain.chunks import Span
from modelyard.domain.description import Description
from modelyard.errors import InvalidModel
from modelyard.formats import digests, foreign, hadoop
from modelyard.formats.base import File, Format, Found, InputShapes, blaming, sample
from modelyard.formats.registry import FORMATS, recognise

MAX_WARNINGS = 50

# Other tools' files that share an extension with a model format.
_NAMESAKES = (foreign.APPLE_DOUBLE, foreign.SENTENCEPIECE, foreign.TIKTOKEN)


@dataclass(frozen=True, slots=True)
class Inspection:
    description: Description
    fingerprint: str | None
    tensor_spans: list[Span]
    """Where the tensors of all models in the files lie."""
    hashed: dict[Span, str]
    """BLAKE3 digests that were taken along the way."""


def inspect(files: Iterable[File], input_shapes: InputShapes = ()) -> Inspection:
    """Validate and describe a version's files. Raises InvalidModel with the cause."""
    by_path = {file.path: file for file in sorted(files, key=lambda file: file.path)}
    first, *rest = _read_models(by_path)
    models = [_describe(first, input_shapes), *(_describe(other, ()) for other in rest)]
    model = models[0]
    with blaming(model.files[0]):
        hashed = digests.measure(model, by_path)
    if broken := [tensor.name for tensor in model.tensors if tensor.non_finite_count]:
        model.warnings.append(f"NaN or infinite values in {sample(broken)}")
    if others := [other.files[0] for other in models[1:]]:
        model.warnings.append(f"describes {model.files[0]}; valid too: {sample(others)}")
    model.warnings.extend(hadoop.stale_checksums(by_path))
    spans = [Span(*at[:3]) for each in models for at in each.placements.values()]
    return Inspection(model, digests.fingerprint(model), spans, hashed)


def _describe(found: Found, input_shapes: InputShapes) -> Description:
    with blaming(found.files[0]):
        model = found.describe(input_shapes)
    if len(model.warnings) > MAX_WARNINGS:
        model.warnings[MAX_WARNINGS:] = [f"and {len(model.warnings) - MAX_WARNINGS} more warnings"]
    return model


def _read_models(files: Mapping[str, File]) -> list[Found]:
    """Every model in the files, the one nearest the top first."""
    claimed: dict[Format, list[File]] = {each: [] for each in FORMATS.values()}
    for file in files.values():
        if reader := recognise(file):
            claimed[reader].append(file)
        elif _named_as_model(file) and foreign.identify(file) not in _NAMESAKES:
            raise InvalidModel(_explain(file))
    models = [model for reader, own in claimed.items() if own for model in reader.read(own, files)]
    if not models:
        causes = [_explain(file) for file in sorted(files.values(), key=lambda f: -len(f.data))]
        if len(causes) == 1:
            raise InvalidModel(causes[0])
        raise InvalidModel(f"none of the files is a model ({sample(causes, 3)})")
    return sorted(models, key=lambda model: model.files[0].count("/"))


def _named_as_model(file: File) -> bool:
    return any(file.extension in each.extensions for each in FORMATS.values())


def _explain(file: File) -> str:
    titles = " or ".join(each.title for each in FORMATS.values())
    cause = foreign.identify(file) or foreign.transfer_damage(file)
    return f"{file.path}: {cause or f'its content is not that of a {titles} model'}"
