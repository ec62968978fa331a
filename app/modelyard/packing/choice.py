"""Chooses how to pack a chunk, by trying each way on a sample of it."""

from collections.abc import Iterable

from modelyard.packing import codec
from modelyard.packing.blocks import Block
from modelyard.packing.codec import Base
from modelyard.packing.header import Data, Flag

SMALLEST_CHUNK = 16 << 10
"""A smaller one would save less than a disk's block."""
WORTHWHILE = 0.97
"""What takes more work to read must be no larger than this share of what takes less."""

_SAMPLE_RUNS, _RUN = 4, 16 << 10
_FLOAT_WIDTHS = {"float16": 2, "bfloat16": 2, "float32": 4, "complex64": 4, "float64": 8}
_INTEGER_WIDTHS = {f"{sign}int{8 * width}": width for sign in ("", "u") for width in (2, 4, 8)}
_GUESSES = [(1, Flag(0)), (2, Flag.FLOAT), (4, Flag.FLOAT)]

_Way = tuple[int, Flag, Base | None]


def pack(
    digest: str,
    data: Data,
    block: Block | None,
    bases: Iterable[Base] = (),
    *,
    thorough: bool = False,
) -> bytes | None:
    """None if it is not worth it. `thorough` may halve the speed, to save up to a tenth more."""
    if len(data) < SMALLEST_CHUNK:
        return None
    sample = _sample(data)

    def size(way: _Way) -> int:
        width, flags, base = way
        return len(codec.pack(digest, sample, width, flags, base and Base("-", _sample(base.data))))

    def better(present: _Way, others: list[_Way]) -> _Way:
        if not others:
            return present
        least, best = min((size(way), index) for index, way in enumerate(others))
        return others[best] if least <= WORTHWHILE * size(present) else present

    first, *others = ((width, flags, None) for width, flags in _elements(block))
    width, flags, _ = way = better(first, list(others))
    way = better(way, [(width, flags, base) for base in bases if len(base.data) == len(data)])
    if thorough and way[2] and flags & Flag.FLOAT:
        way = _grouped_if_smaller(digest, data, way)
    packed = codec.pack(digest, data, *way)
    return packed if len(packed) <= WORTHWHILE * len(data) else None


def _grouped_if_smaller(digest: str, data: Data, way: _Way) -> _Way:
    """Grouping pays only over a whole block, so that is the sample here."""
    width, flags, base = way
    assert base
    block, earlier = (memoryview(each)[: codec.BLOCK_SIZE] for each in (data, base.data))
    plain, grouped = (
        len(codec.pack(digest, block, width, each, Base("-", earlier)))
        for each in (flags, flags | Flag.GROUPED)
    )
    return (width, flags | Flag.GROUPED, base) if grouped <= WORTHWHILE * plain else way


def _elements(block: Block | None) -> list[tuple[int, Flag]]:
    if block is None or block.dtype is None:
        return _GUESSES
    order = Flag.BIG_ENDIAN if block.big_endian else Flag(0)
    if width := _FLOAT_WIDTHS.get(block.dtype):
        return [(width, Flag.FLOAT | order)]
    return [(_INTEGER_WIDTHS.get(block.dtype, 1), order)]


def _sample(data: Data) -> Data:
    if len(data) <= _SAMPLE_RUNS * _RUN:
        return data
    view, step = memoryview(data), len(data) // _SAMPLE_RUNS // 8 * 8
    return b"".join(view[index * step : index * step + _RUN] for index in range(_SAMPLE_RUNS))
