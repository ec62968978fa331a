"""What versions can be searched by, and the terms under which the catalog indexes them."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from modelyard.domain.description import Card, Description, Dimension, Tensor
from modelyard.domain.options import InputShape, parse_key, parse_metric
from modelyard.domain.versions import Version
from modelyard.errors import InvalidRequest

MIN_SHARED_ELEMENTS = 16  # Smaller tensors are too often equal by chance.
MAX_CARD_CHARACTERS = 6000  # Of its distinct words. Each new trigram is a row in the index.

_CARD_MARK = "\x1e"  # A kind of space, so no word that is searched for has it.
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


def searchable_text(version: Version, prose: str = "") -> str:
    """`prose` is that of the version's card. Its words come last, where `card_words` finds them."""
    card, tags = version.card or Card(), (f"{key}={value}" for key, value in version.tags.items())
    lines = [version.model, version.label or "", version.description, *tags]
    lines += filter(None, [card.license, card.task, *card.tags, *card.base_models])
    words = " ".join(dict.fromkeys(fold(prose).split()))[:MAX_CARD_CHARACTERS]
    return fold("\n".join(lines)).replace(_CARD_MARK, " ") + (words and _CARD_MARK + words)


def card_words(searchable: str) -> str:
    """The catalog keeps a card's prose nowhere else, so an edit takes it from here."""
    return searchable.partition(_CARD_MARK)[2]


def metadata_terms(version: Version, prose: str = "") -> set[str]:
    """Those that change when a version is edited, or that an edit could add a second time."""
    words = set(searchable_text(version, prose).split())
    terms = {f"text:{gram}" for word in words for gram in _grams(word)}
    for key, value in version.tags.items():
        terms |= {f"tag:{key}", f"tag:{key}={value}"}
    if card := version.card:
        terms |= {f"tag:{name}" for each in card.tags for name in (each, fold(each))}
        licenses, tasks = (card.license or "").split(", "), [card.task or ""]
        named = (("license", licenses), ("task", tasks), ("base", card.base_models))
        terms |= {card_term(kind, name) for kind, names in named for name in names if name}
    return terms


def card_term(kind: str, name: str) -> str:
    """`kind` is `license`, `task` or `base`."""
    return f"{kind}:{fold(name).strip()}"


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
