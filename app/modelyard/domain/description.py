"""What a reader finds in a model, in terms that hold for every format."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

ROOT = "."
"""The path of the outermost layer."""

OPAQUE = "opaque"
"""The format of files that were stored without being inspected."""

FIXED_BATCH = "fixed_batch"
"""A key of `details`: whether a model takes only the first dimension that it was described with."""

BY_POSITION = "by_position"
"""A key of `details`: whether inputs must come in their order, although they have names."""

Dimension = int | str | None
"""A size, a symbol that stands for one, or unknown."""

TensorRole = Literal["parameter", "buffer", "constant", "optimizer"]
"""Only parameters are counted. `optimizer` is the state that a checkpoint keeps for training."""

ROW_MAXIMA, ROW_MINIMA, ROW_SUMS = ":max", ":min", ":sum"
"""End the names of the tensors that hold an int8 weight's statistics of its original rows."""

Encoding = Literal["little", "big", "varint", "fields", "prefixed", "blocks"]
"""How values are written: at a fixed width in either byte order, as packed protobuf varints,
as one protobuf field each, each behind a big-endian int32 length, or in the quantized blocks
that the dtype names."""


@dataclass(slots=True)
class Port:
    """One input or output of a model."""

    name: str
    dtype: str | None
    shape: list[Dimension] | None


@dataclass(slots=True)
class Edge:
    """Where a layer in a graph gets one of its inputs."""

    layer: str
    output: int | None = None
    """Which of that layer's outputs, from 0; null for all of it."""


@dataclass(slots=True)
class Layer:
    path: str
    """Unique in the version."""
    name: str
    type: str
    parent: str | None = None
    parameter_count: int = 0
    """Of the layer and all inside it, counting shared values once."""
    output_shape: list[Any] | None = None
    """Dimensions, or a list of shapes for several outputs."""
    attributes: dict[str, Any] = field(default_factory=dict)
    inputs: list[Edge] = field(default_factory=list)
    internal: bool = False
    """Whether it is a part of its parent that the framework built, not the author."""


class Placement(NamedTuple):
    """Where a tensor's values lie: bytes `start` to `end` of a file."""

    file: str
    start: int
    end: int
    encoding: Encoding = "little"
    offset: int = 0  # In elements, once the bytes are decoded.
    strides: tuple[int, ...] | None = None  # In elements; None is row-major.
    compressed: tuple[str, int, int] | None = None
    """If those bytes are compressed: the codec, and where the values lie in what they unpack to."""

    @property
    def is_plain(self) -> bool:
        """Whether the bytes are just the values, row-major and little-endian."""
        return (
            self.encoding == "little"
            and self.strides is None
            and not (self.offset or self.compressed)
        )


@dataclass(slots=True)
class Tensor:
    name: str
    """Unique in the version and stable across saves."""
    layer: str | None
    role: TensorRole
    dtype: str
    shape: tuple[int, ...]
    digest: str = ""
    """Of the values alone, however the file lays them out."""
    non_finite_count: int = 0
    key: str = ""
    """What a diff knows it by: its name, or its place where an exporter only numbered it."""

    def __post_init__(self) -> None:
        # A model can have 500,000 of these, so equal strings are held once.
        self.key = self.name if self.key in ("", self.name) else self.key
        self.dtype = sys.intern(self.dtype)


@dataclass(frozen=True, slots=True)
class Card:
    """What a folder says of its model, in its README's front matter and its configuration."""

    license: str | None = None
    """In lower case, such as `apache-2.0`."""
    task: str | None = None
    tags: list[str] = field(default_factory=list)
    base_models: list[str] = field(default_factory=list)
    """As the folder names them. An adapter's own base is the first."""
    path: str | None = None
    """The card's file, if there is one."""
    base_revision: str | None = None
    """The revision of its base that an adapter pins."""
    adapter: bool = False
    """Whether the version cannot be loaded without its base."""


@dataclass(slots=True)
class Description:
    format: str
    files: list[str]
    """The files that make up the model, the main one first."""
    layers: list[Layer]
    tensors: list[Tensor]
    placements: dict[str, Placement]
    """By tensor name."""
    parameter_count: int | None
    inputs: list[Port] | None = None
    outputs: list[Port] | None = None
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    declared: bool = False
    """Whether the file itself names its inputs and outputs, and says which sizes are free."""
    ordered: bool = True
    """Whether the order of the layers is part of the model, or edges say all."""
    code: list[str] = field(default_factory=list)
    """What loading would import or run, beyond the allow-list. A reader gives names such as
    `os.system`; an inspection covers all files, and puts the file's path in front of each."""
    card: Card | None = None
    text: str = ""
    """The start of the card's prose, for search."""
    non_finite_count: int = 0
    """Among values that lie in no tensor, such as the leaves of trees."""
    shown_paths: dict[str, str] = field(default_factory=dict)
    """For layers whose names shift from one save to the next. A reader gives them steady paths, for
    the fingerprint, and an inspection then puts these in their place."""


def show_shape(shape: Sequence[Dimension]) -> str:
    sizes = ["?" if size is None else str(size) for size in shape]
    symbolic = any(isinstance(size, str) for size in shape)
    return (" x " if symbolic else "x").join(sizes) or "a scalar"


def is_numbered(name: str, operator: str) -> bool:
    """Names such as Conv_12 and node_Conv_12, which shift from one export to the next."""
    stem = name.rstrip("0123456789")
    return stem != name and stem.strip("_").removeprefix("node").strip("_") in (operator, "", "n")
