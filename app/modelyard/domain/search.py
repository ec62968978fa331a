"""What versions can be searched by, and the terms under which the catalog indexes them."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from modelyard.domain.description import Description, Dimension, Tensor
from modelyard.domain.options import InputShape, parse_key, parse_metric
from modelyard.domain.versions import Version
from modelyard.errors import InvalidRequest

MIN_SHARED_ELEMENTS = 16  # Smaller tensors are too often equal by chance.

_BOUND = re.compile(r"(.*?)(<=|>=|<|>|=)([^<>=]*)")
_TRIGRAMS_ASKED = 4


@dataclass(frozen=True, slots=True)
class Bound:
    metric: str
    operator: str
    value: float


@dataclass(frozen=True, slots=True)
class Order:
    key: str = "time"
    """`time`, `size` or `metric`."""
    descending: bool = True
    metric: str | None = None


@dataclass(frozen=True, slots=True)
class Search:
    words: list[str] = field(default_factory=list)
    terms: list[list[str]] = field(default_factory=list)
    """A version must have one of each list."""
    bounds: list[Bound] = field(default_factory=list)
    min_parameters: int | None = None
    max_parameters: int | None = None
    after: datetime | None = None
    before: datetime | None = None
    order: Order = Order()


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def parse_words(text: str) -> list[str]:
    words = list(dict.fromkeys(fold(text).split()))
    if len(words) > 20:
        raise InvalidRequest("a search takes at most 20 words")
    return words


def parse_bound(text: str) -> Bound:
    match = _BOUND.fullmatch(text)
    if match is None:
        raise InvalidRequest(f"write the metric filter {text[:100]!r} as in accuracy>=0.9")
    name = parse_key("metric", match[1])
    return Bound(name, match[2], parse_metric(name, match[3]))


def parse_order(text: str) -> Order:
    key, _, metric = text.strip().removeprefix("-").partition(":")
    if key not in ("time", "size", "metric") or (key == "metric") != bool(metric):
        raise InvalidRequest(
            "sort by time, size or metric:NAME, with a '-' in front for descending"
        )
    return Order(key, text.strip().startswith("-"), parse_key("metric", metric) if metric else None)


def searchable_text(version: Version) -> str:
    tags = (f"{key}={value}" for key, value in version.tags.items())
    return fold("\n".join([version.model, version.label or "", version.description, *tags]))


def metadata_terms(version: Version) -> set[str]:
    """Those that change when a version is edited."""
    terms = {
        f"text:{gram}" for word in set(searchable_text(version).split()) for gram in _grams(word)
    }
    for key, value in version.tags.items():
        terms |= {f"tag:{key}", f"tag:{key}={value}"}
    return terms


def content_terms(version: Version, description: Description) -> set[str]:
    types = {fold(layer.type) for layer in description.layers}
    ports = (("input", version.inputs), ("output", version.outputs))
    return {
        f"namespace:{version.model.partition('/')[0]}",
        f"model:{version.model}",
        f"format:{version.format}",
        f"fingerprint:{version.fingerprint}",
        f"author:{version.created_by}",
        *(f"layer:{name}" for each in types for name in (each, each.rpartition(".")[2])),
        *(_shape_term(kind, p.shape) for kind, found in ports for p in found or () if p.shape),
        *tensor_terms(description.tensors),
    }


def tensor_terms(tensors: Iterable[Tensor]) -> set[str]:
    large = (each for each in tensors if math.prod(each.shape) >= MIN_SHARED_ELEMENTS)
    return {f"tensor:{each.dtype}:{each.digest}" for each in large}


def word_terms(word: str) -> list[str]:
    """A few terms that any text with this word in it has."""
    grams = list(_grams(word))
    return [f"text:{gram}" for gram in grams[:: -(-len(grams) // _TRIGRAMS_ASKED) or 1]]


def shape_terms(kind: str, shape: InputShape) -> list[str]:
    """Those of the shapes that allow this one: each size is there, or is left open."""
    if len(shape) > 8:
        raise InvalidRequest("shapes of up to 8 dimensions can be searched for")
    choices = itertools.product(*({size, None} for size in shape))
    return sorted({_shape_term(kind, each) for each in choices})


def _shape_term(kind: str, shape: Sequence[Dimension]) -> str:
    sizes = [str(size) if isinstance(size, int) else "?" for size in shape]
    return f"{kind}:{'x'.join(['batch', *sizes[1:]] if sizes[1:] else sizes)}"


def _grams(word: str) -> Iterator[str]:
    return (word[start : start + 3] for start in range(len(word) - 2))
