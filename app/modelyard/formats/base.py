"""What a format is given and what it must provide."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple, Protocol

from numpy.typing import NDArray

from modelyard.disk import map_file
from modelyard.domain.derivation import QuantizedLayer
from modelyard.domain.description import Description
from modelyard.domain.extensions import EXTENSIONS
from modelyard.errors import InvalidModel

MAX_STRUCTURE_BYTES = 64 << 20  # All of a model file that is not tensor values.
MAX_LAYERS = 200_000
MAX_TENSORS = 500_000
MAX_RANK = 32


InputShapes = Sequence[tuple[int | None, ...]]
"""The shape of each input, as the user gives it. Empty when none is given."""


Data = bytes | memoryview


class Stream(NamedTuple):
    """Bytes of known length that are made only when they are asked for."""

    length: int
    produce: Callable[[], Iterable[Data]]

    @classmethod
    def join(cls, *parts: "bytes | Stream") -> "Stream":
        def produce() -> Iterator[Data]:
            for part in parts:
                yield from [part] if isinstance(part, bytes) else part.produce()

        return cls(sum(len(p) if isinstance(p, bytes) else p.length for p in parts), produce)


class Checksum(Protocol):
    def update(self, data: bytes | memoryview, /) -> None: ...

    def verify(self) -> None:
        """Raises InvalidModel, once it has been given the whole file."""


@dataclass(frozen=True, slots=True, eq=False)
class File:
    path: str
    data: memoryview
    verified: bool = False
    """Whether the checksums inside it are checked elsewhere."""

    @classmethod
    def open(cls, location: str | os.PathLike[str], path: str | None = None) -> "File":
        """Map a file into memory, which reads only the pages that are touched."""
        return cls(path or Path(location).name, map_file(Path(location)))

    @property
    def extension(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    def head(self, size: int) -> bytes:
        return bytes(self.data[:size])


class Found(NamedTuple):
    """A model that was read. Only the one that the catalog describes is given input shapes."""

    format: str
    files: list[str]
    describe: Callable[[InputShapes], Description]
    auxiliary: bool = False
    """Whether it is sound but holds no model, as with an optimizer's state or pickled settings."""


def described(model: Description) -> Found:
    """For a format that is described as it is read, and has no use for input shapes."""
    return Found(model.format, model.files, lambda _: model)


class Format(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    has_graph: ClassVar[bool] = True
    """Whether its files say how the layers are connected."""

    @property
    def extensions(self) -> tuple[str, ...]:
        return EXTENSIONS[self.name]

    def extension_for(self, file: File) -> str:
        """For a file that arrives without a name."""
        return self.extensions[0] if self.extensions else ""

    @abstractmethod
    def recognises(self, file: File) -> bool:
        """Whether the content is of this format, intact or not. Looks at little of it."""

    @abstractmethod
    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        """Validate each model among the recognised files `own`."""

    def running_checksum(self, head: bytes) -> Checksum | None:
        """The check that `read` makes of a file that starts so, unless that is `verified`."""
        return None


class WritableFormat(Format):
    """A format that Modelyard also writes. The methods take the files of one model."""

    forms: ClassVar[tuple[str, ...]]
    """The names of the files that `convert` can give."""

    @abstractmethod
    def convert(self, files: Sequence[File], form: str) -> Stream: ...

    @abstractmethod
    def replace_tensors(
        self, files: Sequence[File], arrays: Mapping[str, NDArray[Any]]
    ) -> dict[str, Stream]:
        """The model's files, by path, with these values in place of the present ones."""

    @abstractmethod
    def quantize(self, files: Sequence[File]) -> tuple[dict[str, Stream], list[QuantizedLayer]]:
        """The files of the model with int8 weights, and what became of each layer."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Put the place at fault in front of any complaint about the model."""
    try:
        yield
    except InvalidModel as error:
        raise InvalidModel(f"{place}: {error.detail}", **error.facts) from None


def check_shape(shape: Sequence[int]) -> None:
    if (
        len(shape) > MAX_RANK
        or min(shape, default=0) < 0
        or math.prod(filter(None, shape)) >= 2**58
    ):
        raise InvalidModel(f"its shape {list(shape[:MAX_RANK])} is impossible")
