"""Which part of which tensor a chunk holds, and which chunk of another version holds the same."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from modelyard.domain.chunks import Extent
from modelyard.domain.description import Placement, Tensor

_PREFIX_PARTS = 3  # As in PEFT's `base_model.model.model.`.


@dataclass(frozen=True)
class Block:
    """What most of a chunk is."""

    name: str
    """The tensor's, or the file's if no tensor is known there."""
    dtype: str | None
    shape: tuple[int, ...]
    offset: int
    """In bytes, from the start of the tensor or the file."""
    size: int
    """The chunk's."""
    big_endian: bool = False


@dataclass(frozen=True)
class Packing:
    """How the chunks of a version can be packed. They go by their digests."""

    blocks: dict[str, Block]
    bases: dict[str, str]
    """For a chunk that is stored as a difference: the chunk that it is the difference from."""


def describe(
    files: Mapping[str, Sequence[Extent]], tensors: Iterable[tuple[Tensor, Placement]]
) -> dict[str, Block]:
    """For each chunk of the files. A chunk of many small tensors goes by the first of them."""
    placed: dict[str, dict[int, tuple[Tensor, Placement]]] = defaultdict(dict)
    for tensor, at in tensors:
        if at.encoding in ("little", "big"):
            placed[at.file].setdefault(at.start, (tensor, at))
    plain: dict[str, Block] = {}
    found: dict[str, Block] = {}
    sizes, covered = Counter[str](), Counter[str]()
    for path in sorted(files):
        starts, position = sorted(placed[path]), 0
        for chunk, offset, length in files[path]:
            end = position + length
            sizes[chunk] = max(sizes[chunk], offset + length)
            plain.setdefault(chunk, Block(path, None, (), position, 0))
            for start in starts[
                max(bisect_right(starts, position) - 1, 0) : bisect_right(starts, end)
            ]:
                tensor, at = placed[path][start]
                if (overlap := min(at.end, end) - max(start, position)) > 0:
                    covered[chunk] += overlap
                    place = max(position - start, 0), 0, at.encoding == "big"
                    found.setdefault(chunk, Block(tensor.key, tensor.dtype, tensor.shape, *place))
            position = end
    return {
        chunk: replace(found[chunk] if 2 * covered[chunk] > size else plain[chunk], size=size)
        for chunk, size in sizes.items()
    }


class Counterparts:
    """Finds the chunk of an earlier version that holds the same part of the same tensor.

    A fine-tune often puts a prefix, such as `bert.`, before the names of its base, or drops one.
    """

    def __init__(self, blocks: Mapping[str, Block]) -> None:
        self._whole = {block: chunk for chunk, block in blocks.items()}
        self._shortened: dict[Block, str] = {}
        for block, chunk in self._whole.items():
            for shorter in _without_prefixes(block):
                self._shortened.setdefault(shorter, chunk)

    def find(self, block: Block) -> str | None:
        for name in (block, *_without_prefixes(block)):  # The longest name in common decides.
            for index in (self._whole, self._shortened):
                if chunk := index.get(name):
                    return chunk
        return None


def _without_prefixes(block: Block) -> Iterator[Block]:
    parts = block.name.split(".")
    for dropped in range(1, min(_PREFIX_PARTS + 1, len(parts) - 1)) if block.dtype else ():
        yield replace(block, name=".".join(parts[dropped:]))
