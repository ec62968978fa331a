"""Statistics of a tensor, a block at a time, so that memory does not grow with its size."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from modelyard.domain.diff import Movement
from modelyard.domain.statistics import Histogram, Statistics
from modelyard.errors import InvalidRequest, Unsupported
from modelyard.formats import values
from modelyard.formats.values import Array

T = TypeVar("T")

_STEP = 1 << 17  # Small enough that the passes over one run stay in the processor's cache.
_DIGIT = 16


def summarize(array: Array, bins: int, k: int | None = None) -> Statistics:
    """All but the counts are of the finite values. `k` counts from 1."""
    if array.dtype.kind in "Oc":
        raise Unsupported("statistics need real numbers, not text or complex ones")
    lowest, highest, finite, zeros = _fold(
        array, _extent, _join_extents, (math.inf, -math.inf, 0, 0)
    )
    if k is not None and not 1 <= k <= finite:
        raise InvalidRequest(f"k must be from 1 to {finite:,}, the number of finite values")
    result = Statistics(array.size, array.size - finite, zeros / array.size if array.size else None)
    if finite:
        result.min, result.max = lowest, highest
        # By a power of two, which is exact, so that sums of huge values cannot overflow.
        scale = math.ldexp(1, math.frexp(max(-lowest, highest))[1] - 1)
        _, mean, squares = _fold(
            array, lambda run: _moments(run, scale), _join_moments, (0, 0.0, 0.0)
        )
        result.mean, result.std = mean * scale, math.sqrt(squares / finite) * scale
        result.histogram = _histogram(array, bins, lowest, highest, finite, scale)
        result.kth_largest_magnitude = k and _kth_largest_magnitude(array, k)
    return result


def _fold(array: Array, measure: Callable[[Array], T], join: Callable[[T, T], T], empty: T) -> T:
    """Measure each run of finite values, on several threads, and join the results in order."""
    kind = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64

    def over_block(index: int) -> T:
        block, result = values.block(array, index), empty
        for start in range(0, block.size, _STEP):
            run = block[start : start + _STEP].astype(kind)
            finite = np.isfinite(run)
            if finite.any():
                result = join(result, measure(run if finite.all() else run[finite]))
        return result

    return reduce(join, values.pool.map(over_block, range(values.block_count(array))), empty)


_Extent = tuple[float, float, int, int]
_Moments = tuple[int, float, float]


def _extent(run: Array) -> _Extent:
    return float(run.min()), float(run.max()), run.size, int(np.count_nonzero(run == 0))


def _join_extents(a: _Extent, b: _Extent) -> _Extent:
    return min(a[0], b[0]), max(a[1], b[1]), a[2] + b[2], a[3] + b[3]


def _moments(run: Array, scale: float) -> _Moments:
    scaled = np.divide(run, scale, dtype=np.float64)
    mean = float(scaled.mean())
    scaled -= mean
    return run.size, mean, float(np.square(scaled, out=scaled).sum())


def _join_moments(a: _Moments, b: _Moments) -> _Moments:
    count, step = a[0] + b[0], b[1] - a[1]
    share = b[0] / count if count else 0
    return count, a[1] + step * share, a[2] + b[2] + step * step * a[0] * share


def _histogram(
    array: Array, bins: int, low: float, high: float, count: int, scale: float
) -> Histogram:
    limits = low / scale, high / scale

    def measure(run: Array) -> Array:
        return np.histogram(np.divide(run, scale, dtype=np.float64), bins, limits)[0]

    if low < high:
        with suppress(ValueError):  # The values are too close together for that many bins.
            edges = np.histogram_bin_edges([], bins, limits) * scale
            return Histogram(
                edges.tolist(), _fold(array, measure, np.add, np.zeros(bins, int)).tolist()
            )
    return Histogram([low, high], [count])


def _kth_largest_magnitude(array: Array, k: int) -> float:
    """Radix selection: magnitudes order as their bits do, so each pass fixes sixteen bits."""
    width = 32 if np.can_cast(array.dtype, np.float32) else 64
    prefix = 0
    for shift in range(width - _DIGIT, -1, -_DIGIT):

        def count_digits(run: Array, shift: int = shift, prefix: int = prefix) -> Any:
            bits = np.abs(run).view(f"uint{width}") >> shift
            digits = bits[bits >> _DIGIT == prefix] & (2**_DIGIT - 1)
            return np.bincount(digits.astype(np.intp), minlength=2**_DIGIT)

        at_least = np.cumsum(_fold(array, count_digits, np.add, np.zeros(2**_DIGIT, int))[::-1])
        place = int(np.searchsorted(at_least, k))
        k -= int(at_least[place - 1]) if place else 0
        prefix = prefix << _DIGIT | 2**_DIGIT - 1 - place
    return float(np.array(prefix, f"uint{width}").view(f"float{width}"))


def movement(before: Array, after: Array) -> Movement | None:
    if "O" in (before.dtype.kind, after.dtype.kind) or "c" in (before.dtype.kind, after.dtype.kind):
        return None

    def measure(start: int) -> Array:
        a, b = (
            values.run(each, start, start + _STEP).astype(np.float64) for each in (before, after)
        )
        with np.errstate(all="ignore"):
            step = b - a
            sums = [np.einsum("i,i", *pair) for pair in ((step, step), (a, a), (b, b), (a, b))]
            return np.array([np.abs(step).max(), *sums])

    parts = np.array([np.zeros(5), *values.pool.map(measure, range(0, before.size, _STEP))])
    with np.errstate(all="ignore"):
        moved, old, new = np.sqrt(parts[:, 1:4].sum(0))
        figures = parts[:, 0].max(), moved / old, parts[:, 4].sum() / old / new
    return Movement(*(float(each) if np.isfinite(each) else None for each in figures))
