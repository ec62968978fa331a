from dataclasses import dataclass, field
from typing import Any, Literal

from modelyard.domain.description import Layer, Port, Tensor
from modelyard.domain.versions import Verdict

Kind = Literal["added", "removed", "changed"]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One side of a diff."""

    name: str
    verdict: Verdict
    layers: list[Layer] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Change:
    name: str
    change: Kind
    before: Any
    after: Any


@dataclass(frozen=True, slots=True)
class PortChange:
    name: str
    change: Kind
    before: Port | None
    after: Port | None


@dataclass(frozen=True, slots=True)
class LayerChange:
    path: str
    type: str
    change: Kind
    attributes: list[Change] = field(default_factory=list)
    """Also its `@type`, the `@edges` that feed it, and the `@order` of the layers inside it."""


@dataclass(frozen=True, slots=True)
class Movement:
    """How far a tensor's values moved. Null where that is not a finite number."""

    max_change: float | None
    relative_change: float | None
    """The norm of the difference over the norm of the values before."""
    cosine_similarity: float | None


@dataclass(slots=True)
class TensorChange:
    name: str
    change: Literal["added", "removed", "reshaped", "changed"]
    before: Tensor | None
    after: Tensor | None
    movement: Movement | None = None
    layer: str | None = None
    """The path of the layer that holds it."""

    def __post_init__(self) -> None:
        if tensor := self.after or self.before:
            self.layer = tensor.layer


@dataclass(frozen=True, slots=True)
class Diff:
    before: str
    after: str
    compatible: bool | None
    """Whether callers of the version before can call the one after. Null if that is not known."""
    reasons: list[str]
    """Why not, or what is not known."""
    same_model: bool | None
    """Whether the fingerprints are equal, and the labels and metadata that bear on its use."""
    inputs: list[PortChange]
    outputs: list[PortChange]
    layers: list[LayerChange]
    tensors: list[TensorChange]
    files: list[Change]
    """By SHA-256, of the files that the layers and tensors do not speak for."""
    metrics: list[Change]
    tags: list[Change]
    properties: list[Change] = field(default_factory=list)
    """Of a model as a whole: its task, labels and metadata, and an ONNX graph's opsets."""
