from dataclasses import dataclass


@dataclass(slots=True)
class Histogram:
    edges: list[float]
    """One more than there are counts. The last bin includes its upper edge."""
    counts: list[int]


@dataclass(slots=True)
class Statistics:
    """Of one tensor. From `min` on, NaN and infinities are left out."""

    count: int
    non_finite_count: int
    zero_share: float | None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    histogram: Histogram | None = None
    kth_largest_magnitude: float | None = None
