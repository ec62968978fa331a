"""What someone who looks into a version is shown."""

from dataclasses import dataclass

from modelyard.domain.description import Layer, Port, Tensor
from modelyard.domain.versions import Relative

INPUTS, OUTPUTS = "@inputs", "@outputs"
"""Attributes that tell what edges do not: which weights and model inputs a layer takes, in order,
and, on the outermost layer, which layers give the model's outputs."""


@dataclass(frozen=True, slots=True)
class Wiring:
    layer: Layer
    inputs: list[Layer | Tensor | Port]
    tensors: list[Tensor]


@dataclass(frozen=True, slots=True)
class Footprint:
    plain: int
    """The bytes of the version's distinct chunks, before packing."""
    stored: int
    """What they take in the store."""
    shared: int
    """The part of that which another version uses too."""


@dataclass(frozen=True, slots=True)
class Preview:
    text: str | None
    """None for a file that is not text."""
    whole: bool


@dataclass(frozen=True, slots=True)
class Descent:
    parent: Relative
    child: Relative


@dataclass(frozen=True, slots=True)
class Family:
    """The nearest ancestors and descendants of a version."""

    descents: list[Descent]
    more_parents: list[Relative]
    """The versions among them with parents that were left out."""
    more_children: list[Relative]
