"""Files whose large tensors were measured as they passed, and are not at hand any more.

safetensors and GGUF list their tensors before the values, and their readers look at no value. So
such a file can be inspected with holes in it. If anything else turns out to need what is missing,
`ValuesNeeded` is raised, and the caller starts again with whole files.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from modelyard.domain.chunks import CHUNK_SIZE, Span
from modelyard.domain.description import Placement
from modelyard.formats.base import File

EDGE = 1 << 20
"""So much of each end of a file is always there, since that is what files are recognised by."""


class ValuesNeeded(Exception):
    pass


class Hole(NamedTuple):
    dtype: str
    at: Placement
    digests: list[str]
    """Of each block."""
    non_finite_count: int

    def blocks(self) -> dict[Span, str]:
        path, first, end = self.at[:3]
        starts = zip(range(first, end, CHUNK_SIZE), self.digests, strict=True)
        return {Span(path, at, min(at + CHUNK_SIZE, end)): digest for at, digest in starts}


@dataclass(frozen=True, slots=True, eq=False)
class HollowFile(File):
    format: str = ""
    """The one whose reader listed the holes."""
    holes: Sequence[Hole] = ()
    """In order."""

    def find(self, format: str, dtype: str, at: Placement) -> Hole | None:
        """The hole that is this tensor, or None if all of the tensor's bytes are there."""
        if format != self.format:
            raise ValuesNeeded
        index = bisect_right(self.holes, at.start, key=lambda hole: hole.at.end)
        if index == len(self.holes) or self.holes[index].at.start >= at.end or at.start == at.end:
            return None
        if (self.holes[index].dtype, self.holes[index].at) != (dtype, at):
            raise ValuesNeeded
        return self.holes[index]
