"""What a push says about its version, parsed from the text that users type."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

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
class Source:
    repository: str | None = None
    commit: str | None = None
    run: str | None = None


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
    source: Source | None = None
    parents: list[str] = field(default_factory=list)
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
    repository: str = "",
    commit: str = "",
    run: str = "",
    parent: Iterable[str] = (),
) -> PushOptions:
    options = PushOptions(
        label=parse_new_ref("label", label) if label else None,
        alias=parse_new_ref("alias", alias) if alias else None,
        description=parse_description(description),
        tags=parse_pairs("tag", tag),
        metrics={
            key: parse_metric(key, text) for key, text in parse_pairs("metric", metric).items()
        },
        input_shapes=[parse_shape(text) for text in input_shape],
        format=format.strip().lower() if format else None,
        primary=parse_path(primary) if primary else None,
        source=_parse_source(repository, commit, run),
        parents=sorted({parse_text("parent", text, 200).lower() for text in parent}),
    )
    if options.label and options.label == options.alias:
        raise InvalidRequest(f"{options.label!r} cannot be both a label and an alias")
    if max(len(options.input_shapes), len(options.parents)) > MAX_INPUTS:
        raise InvalidRequest(f"input_shape or parent is given more than {MAX_INPUTS} times")
    return options


def _parse_source(*texts: str) -> Source | None:
    # A CI job's remote URL often has its token in it.
    parts = [re.sub(r"://[^/]*@", "://", parse_text("source", text, 2000)) for text in texts]
    return Source(*(part or None for part in parts)) if any(parts) else None


def parse_text(kind: str, text: str, longest: int) -> str:
    if len(text) > longest:
        raise InvalidRequest(f"the {kind} is longer than {longest:,} characters")
    if _CONTROL.search(text):
        raise InvalidRequest(f"the {kind} has a control character")
    return text.strip()


def parse_description(text: str) -> str:
    return parse_text("description", text, MAX_DESCRIPTION_LENGTH).replace("\r\n", "\n")


def parse_tag_value(key: str, text: str) -> str:
    return parse_text(f"value of {key!r}", text, MAX_VALUE_LENGTH)


def parse_tag_filter(text: str) -> str:
    """`key`, or `key=value`."""
    name, equals, value = text.partition("=")
    key = parse_key("tag", name)
    return key + equals + parse_tag_value(key, value)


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
        value = parse_tag_value(key, rest)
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
    return value + 0.0  # The databases do not agree on -0.0.


def parse_shape(text: str) -> InputShape:
    """`2x3x32x32`, or a tuple or list as Python prints it. `?` leaves a dimension open."""
    parts = re.split(r"\s*[x×,]\s*", text.lower().strip(" ()[]").removesuffix(","))
    sized = [part for part in parts if part not in _OPEN_DIMENSIONS]
    if len(parts) > 32 or not all(re.fullmatch(r"[1-9][0-9]{0,8}", part) for part in sized):
        raise InvalidRequest(
            f"{text[:100]!r} is not a shape: write sizes as in 2x3x32x32, and ? for any size"
        )
    return tuple(None if part in _OPEN_DIMENSIONS else int(part) for part in parts)


def parse_time(text: str) -> datetime:
    """ISO 8601, in UTC unless it says otherwise. A query string turns `+` into a space."""
    try:
        time = datetime.fromisoformat(
            re.sub(r"(:[0-9.]+) (\d\d:?\d\d)$", r"\1+\2", text.strip().upper())
        )
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InvalidRequest(
            f"write the time {text[:100]!r} as in 2027-01-31 or 2027-01-31T09:30:00Z"
        ) from None
