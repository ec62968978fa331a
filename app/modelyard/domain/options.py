"""What a push says about its version, parsed from the text that users type."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from typing import Any, NamedTuple

from modelyard.domain.derivation import Derivation
from modelyard.domain.names import parse_new_ref
from modelyard.domain.paths import PathSet, parse_path
from modelyard.errors import InvalidRequest

MAX_DESCRIPTION_LENGTH = 50_000
MAX_PAIRS = 2_000
MAX_KEY_LENGTH = 300  # MLflow allows 250, and an import puts a prefix before some names.
MAX_VALUE_LENGTH = 100_000  # As in MLflow's registry.
MAX_PAIRS_LENGTH = 200_000
MAX_INPUTS = 100
MAX_MARKED_PATHS = 10_000

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")
_SECRET_PARAMETER = re.compile(
    r"(?<=[?&;])[\w.-]*(?:password|pwd|secret|token|key|sig|credential)[\w.-]*=[^&;#]*[&;]?", re.I
)
_OPEN_DIMENSIONS = ("?", "-1", "n", "none", "null", "batch")

InputShape = tuple[int | None, ...]


@dataclass(frozen=True, slots=True)
class Source:
    repository: str | None = None
    commit: str | None = None
    run: str | None = None


@dataclass(frozen=True, slots=True)
class Imported:
    """What a version was in the registry that it comes from."""

    number: int | None
    created_at: datetime
    author: str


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
    empty_folders: list[str] = field(default_factory=list)
    executables: list[str] = field(default_factory=list)
    origin: str | None = None
    imported: Imported | None = None

    def check_paths(self, files: Collection[str]) -> None:
        """The empty folders and the executables must agree with the version's files."""
        if strangers := set(self.executables).difference(files):
            raise InvalidRequest(f"the executable {min(strangers)!r} is not one of the files")
        if self.empty_folders:
            paths = PathSet()
            for path in (*files, *self.empty_folders):
                paths.add(path)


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
    check_pairs(kind, pairs)
    return dict(sorted(pairs.items()))


def check_pairs(kind: str, pairs: Mapping[str, object]) -> None:
    """The limits on all the tags of one version, or on all its metrics."""
    if len(pairs) > MAX_PAIRS:
        raise InvalidRequest(f"a version can have at most {MAX_PAIRS:,} {kind}s")
    if sum(len(key) + len(str(value)) for key, value in pairs.items()) > MAX_PAIRS_LENGTH:
        raise InvalidRequest(
            f"the names and values of all {kind}s are longer than {MAX_PAIRS_LENGTH:,} characters"
        )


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
        spelt = re.sub(r"(:[0-9.]+) (\d\d:?\d\d)$", r"\1+\2", text.strip().upper())
        time = datetime.fromisoformat(spelt.replace("Z", "+00:00"))  # Python 3.10 lacks the Z.
        return time.astimezone(timezone.utc) if time.tzinfo else time.replace(tzinfo=timezone.utc)
    except (ValueError, OverflowError):
        raise InvalidRequest(
            f"write the time {text[:100]!r} as in 2027-01-31 or 2027-01-31T09:30:00Z"
        ) from None


def _parse_address(kind: str, text: str) -> str | None:
    # A CI job's remote URL often has its token in it, and a database's has its password.
    address = re.sub(r"://[^/]*@", "://", parse_text(kind, text, 2000))
    return _SECRET_PARAMETER.sub("", address).rstrip("?&") or None


def _parse_metrics(texts: list[str]) -> dict[str, float]:
    return {key: parse_metric(key, text) for key, text in parse_pairs("metric", texts).items()}


def _parse_number(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text.strip()):
        raise InvalidRequest(f"imported_number must be from 1 to 999999999, not {text[:100]!r}")
    return int(text)


def _parse_author(text: str) -> str:
    return " ".join(parse_text("imported author", text, 200).split())


def _parse_paths(texts: list[str]) -> list[str]:
    return sorted({parse_path(text) for text in texts})


def _write_pairs(pairs: Mapping[str, object]) -> list[str]:
    for key in pairs:
        parse_key("tag or metric", str(key))  # With a '=', it would arrive as another name.
    return [f"{key}={value}" for key, value in pairs.items()]


def _write_shapes(shapes: Iterable[str | Iterable[int | None]]) -> list[str]:
    return [s if isinstance(s, str) else "x".join(map(str, s)) for s in shapes]


def _write_each(values: Iterable[object]) -> list[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]


class Parameter(NamedTuple):
    """One option as text: in a URL's query, in an upload session, or on a command line."""

    name: str
    field: str
    """Its place in `PushOptions`."""
    help: str
    parse: Callable[[Any], Any]
    write: Callable[[Any], str | list[str]] = str
    repeats: int | None = None
    """How often it may be given, if its text is a list."""
    about_files: bool = False
    """True if it means nothing to a version that the server derives from another."""


# fmt: off
PARAMETERS = (
    Parameter("label", "label", "A permanent name, such as `1.4.0`.",
              partial(parse_new_ref, "label")),
    Parameter("alias", "alias", "An alias to move to the new version.",
              partial(parse_new_ref, "alias")),
    Parameter("description", "description", "In Markdown.", parse_description),
    Parameter("tag", "tags", "`key=value`", partial(parse_pairs, "tag"), _write_pairs, MAX_PAIRS),
    Parameter("metric", "metrics", "`key=number`", _parse_metrics,
              lambda metrics: _write_pairs({k: parse_metric(k, v) for k, v in metrics.items()}),
              MAX_PAIRS),
    Parameter("input_shape", "input_shapes", "One for each input, such as `2x3x32x32`.",
              lambda texts: [parse_shape(text) for text in texts], _write_shapes, MAX_INPUTS),
    Parameter("parent", "parents", "A ref, or `team/model@ref`.",
              lambda texts: sorted({parse_text("parent", text, 200).lower() for text in texts}),
              _write_each, MAX_INPUTS),
    Parameter("repository", "source.repository", "The repository of the code that made it.",
              partial(_parse_address, "repository")),
    Parameter("commit", "source.commit", "That code's commit.", partial(_parse_address, "commit")),
    Parameter("run", "source.run", "The CI run, best as its URL.", partial(_parse_address, "run")),
    Parameter("format", "format",
              "The format to describe, or `opaque` to store the files uninspected.",
              lambda text: text.strip().lower(), about_files=True),
    Parameter("primary", "primary", "The model to describe, if there are several.",
              parse_path, about_files=True),
    Parameter("empty_folder", "empty_folders", "The path of a folder that has no files.",
              _parse_paths, _write_each, MAX_MARKED_PATHS, about_files=True),
    Parameter("executable", "executables", "The path of a file that is a program.",
              _parse_paths, _write_each, MAX_MARKED_PATHS, about_files=True),
    Parameter("origin", "origin", "Where a copied or imported version came from.",
              partial(_parse_address, "origin"), about_files=True),
    Parameter("imported_number", "imported.number", "The number that an imported version had.",
              _parse_number, about_files=True),
    Parameter("imported_at", "imported.created_at", "When an imported version was made.",
              parse_time, datetime.isoformat, about_files=True),
    Parameter("imported_author", "imported.author", "Who made an imported version.",
              _parse_author, about_files=True),
)
# fmt: on

_BY_NAME = {parameter.name: parameter for parameter in PARAMETERS}


def parse_options(**texts: str | Collection[str] | None) -> PushOptions:
    """The keywords are the names of `PARAMETERS`. An empty one counts as not given."""
    groups: dict[str, dict[str, Any]] = {"": {}, "source": {}, "imported": {}}
    for name, text in texts.items():
        parameter = _BY_NAME[name]
        if not text:
            continue
        if parameter.repeats and len(text) > parameter.repeats:
            raise InvalidRequest(f"{name} is given more than {parameter.repeats:,} times")
        group, _, key = parameter.field.rpartition(".")
        groups[group][key] = parameter.parse(text)
    source, imported = groups["source"], groups["imported"]
    if imported and "created_at" not in imported:
        raise InvalidRequest("an imported version needs imported_at, the time when it was made")
    unknown: dict[str, Any] = {"number": None, "author": ""}
    options = PushOptions(
        **groups[""],
        source=Source(**source) if any(source.values()) else None,
        imported=Imported(**unknown | imported) if imported else None,
    )
    if options.label and options.label == options.alias:
        raise InvalidRequest(f"{options.label!r} cannot be both a label and an alias")
    return options


def write_options(options: PushOptions) -> dict[str, str | list[str]]:
    """The texts from which `parse_options` makes these options."""
    texts = {}
    for parameter in PARAMETERS:
        value: Any = options
        for name in parameter.field.split("."):
            value = value and getattr(value, name)
        if value:
            texts[parameter.name] = parameter.write(value)
    return texts
