"""Versions that Modelyard makes from other versions."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Derivation:
    parent: int
    """The number of the version of this model that it was made from."""
    method: Literal["reweight", "quantize"]
    changed: int
    """How many tensors were replaced, or how many layers quantized."""


@dataclass(frozen=True, slots=True)
class QuantizedLayer:
    path: str
    max_error: float | None = None
    """The largest difference between a weight and what its int8 code stands for."""
    relative_error: float | None = None
    """The norm of those differences over the norm of the weights."""
    kept_dense: str | None = None
    """Why the layer was left as it was."""


@dataclass(frozen=True, slots=True)
class QuantizationReport:
    bytes_before: int
    bytes_after: int
    bytes_saved: int
    layers: list[QuantizedLayer]
