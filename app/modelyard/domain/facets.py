"""What the results of a search can be narrowed by, and how many each choice would leave."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

FACETS = ("task", "license", "format", "namespace", "scale")
"""A result has one value of each. `scale` is the lower end of its step in SCALES."""

SCALES = (0, 10**6, 10**7, 10**8, 10**9, 10**10)
"""Steps of the parameter count."""

ModelOrder = Literal["changed", "name", "most", "fewest"]
"""The last two go by the parameter count."""


@dataclass(frozen=True, slots=True)
class Counts:
    values: Counter[str]
    partial: bool
    """Whether counting stopped early, so that each count is only a lower bound."""


@dataclass(frozen=True, slots=True)
class Tally:
    total: int
    partial: bool
    facets: dict[str, Counts]
    """Those of FACETS, and `tag`."""
