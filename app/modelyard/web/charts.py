"""The geometry of the plots, as percentages, so that they fit any width."""

from typing import NamedTuple

from modelyard.domain.statistics import Histogram


class Point(NamedTuple):
    x: float
    y: float
    number: int
    value: float


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    low: float
    high: float
    values: int


def line(series: list[tuple[int, float]]) -> list[Point]:
    """A metric by version number."""
    across, up = _spread([n for n, _ in series]), _spread([value for _, value in series])
    return [Point(x, 100 - y, *pair) for x, y, pair in zip(across, up, series, strict=True)]


def bars(histogram: Histogram) -> list[Bar]:
    width, tallest = 100 / len(histogram.counts), max(histogram.counts) or 1
    return [
        Bar(index * width, width * 0.85, max(1, 100 * count / tallest), low, high, count)
        for index, (low, high, count) in enumerate(
            zip(histogram.edges, histogram.edges[1:], histogram.counts, strict=False)
        )
        if count
    ]


def _spread(values: list[float]) -> list[float]:
    low, high = min(values) / 2, max(values) / 2  # Halved, so that no difference overflows.
    return [round((v / 2 - low) / (high - low) * 100, 2) if high > low else 50 for v in values]
