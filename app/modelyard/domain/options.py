"""What a push says about its version, parsed from the text that users type."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from modelyard.domain.derivation import Derivation
from modelyard.domain.names import parse_new_ref
from modelyard.domain.paths import parse_path
from modelyard.errors import InvalidRequest

MAX_DESCRIPTION_LENGTH = 50_000
MAX_PAIRS = 100
MAX_KEY_LENGTH = 128
MAX_VALUE_LENGTH = 500
MAX_INPUTS = 100

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_OPEN_DIMENSIONS = ("?", "-1", "n", "none", "null", "batch")

InputShape = tuple[int | None, ...]


@dataclass(frozen=True, slots=True)
class PushOptions:
    label: str | None = None
    alias: str | None = None
    description: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    input_shapes: list[InputShape] = field(default_factory=list)
    format: str | None = None
    primary: str | None = None
    derivation: Derivation | None = None


def parse_options(
    *,
    label: str | None = None,
    alias: str | None = None,
    description: str = "",
    tag: Iterable[str] = (),
    metric: Iterable[str] = (),
    input_shape: Iterable[str] = (),
    format: str | None = None,
    primary: str | None = None,
) -> PushOptions:
    options = PushOptions(
        label=parse_new_ref("label", label) if label else None,
        alias=parse_new_ref("alias", alias) if alias else None,
        description=parse_text("description", description, MAX_DESCRIPTION_LENGTH),
        tags=parse_pairs("tag", tag),
        metrics={
            key: parse_metric(key, text) for key, text in parse_pairs("metric", metric).items()
        },
        input_shapes=[parse_shape(text) for text in input_shape],
        format=format.strip().lower() if format else None,
        primary=parse_path(primary) if primary else None,
    )
    if options.label and options.label == options.alias:
        raise InvalidRequest(f"{options.label!r} cannot be both a label and an alias")
    if len(options.input_shapes) > MAX_INPUTS:
        raise InvalidRequest(f"input_shape is given more than {MAX_INPUTS} times")
    return options


def parse_text(kind: str, text: str, longest: int) -> str:
    if len(text) > longest:
        raise InvalidRequest(f"the {kind} is longer than {longest:,} characters")
    if _CONTROL.search(text):
        raise InvalidRequest(f"the {kind} has a control character")
    return text.strip()


def parse_key(kind: str, text: str) -> str:
    key = parse_text(f"{kind} name", text, MAX_KEY_LENGTH)
    if not key or "=" in key or not key.isprintable():
        raise InvalidRequest(f"a {kind} name must be one line of text without '=', not {key!r}")
    return key


def parse_pairs(kind: str, texts: Iterable[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, rest = text.partition("=")
        if not equals:
            raise InvalidRequest(f"write the {kind} {text[:MAX_KEY_LENGTH]!r} as key=value")
        key = parse_key(kind, name)
        value = parse_text(f"value of the {kind} {key!r}", rest, MAX_VALUE_LENGTH)
        if pairs.setdefault(key, value) != value:
            raise InvalidRequest(f"the {kind} {key!r} is given twice, with different values")
    if len(pairs) > MAX_PAIRS:
        raise InvalidRequest(f"a version can have at most {MAX_PAIRS} {kind}s")
    return dict(sorted(pairs.items()))


def parse_metric(key: str, text: str | float) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InvalidRequest(
            f"the metric {key!r} must be a finite number such as 0.93, not {text!r}"
        )
    return value


def parse_shape(text: str) -> InputShape:
    """`2x3x32x32`, or a tuple or list as Python prints it. `?` leaves a dimension open."""
    parts = re.split(r"\s*[x×,]\s*", text.lower().strip(" ()[]").removesuffix(","))
    sized = [part for part in parts if part not in _OPEN_DIMENSIONS]
    if len(parts) > 32 or not all(re.fullmatch(r"[1-9][0-9]{0,8}", part) for part in sized):
        raise InvalidRequest(
            f"{text[:100]!r} is not a shape: write sizes as in 2x3x32x32, and ? for any size"
        )
    return tuple(None if part in _OPEN_DIMENSIONS else int(part) for part in parts)
