"""Sorting for lists of up to 500,000 tensors."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

_RUN = 20_000


def in_order(items: Iterable[T], key: Callable[[T], Any]) -> Iterator[T]:
    """As `sorted`, which would hold the GIL for seconds, and all keys at once."""
    rest, runs = iter(items), []
    while run := sorted(islice(rest, _RUN), key=key):
        runs.append(run)
    return heapq.merge(*runs, key=key)
