"""Tunes the allocator and the interpreter for a server that moves large files."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.runtime.admission import Budget

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
_set_option = getattr(ctypes.CDLL(None), "mallopt", None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_FEW_OBJECTS = 1_000_000  # An idle server has half of these.


def share_heap() -> None:
    """Only the main heap can be trimmed at its end. Under the GIL, others gain nothing."""
    if _trim and _set_option:
        _set_option(_M_ARENA_MAX, 1)
        # A chunk's buffer is used again for the next, in place of new pages for each.
        _set_option(_M_MMAP_THRESHOLD, 2 * CHUNK_SIZE)
        _set_option(_M_TRIM_THRESHOLD, 16 * CHUNK_SIZE)


def trim() -> None:
    """Return to the system what has been freed. glibc would keep it."""
    gc.collect(1)  # A quiet server would not get round to it, and a cycle can hold a chunk.
    if _trim:
        _trim(0)


@contextmanager
def responsive() -> Iterator[None]:
    """Sets the interpreter up so that work on many objects holds up other threads only briefly."""
    thresholds, interval = gc.get_threshold(), sys.getswitchinterval()
    gc.freeze()  # What is loaded by now stays; collections need not walk it.
    # At the usual 700, collections take 40% of inspecting many layers. Full ones are left to
    # `collect_cycles`.
    gc.set_threshold(20_000, 10, 2**30)
    sys.setswitchinterval(0.0005)  # A read waits this long each time an inspection has the GIL.
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        sys.setswitchinterval(interval)


def collect_cycles(work: Budget) -> None:
    """A full collection stops all threads, for half a second while a large model is described.

    So it waits until the objects are few, or not in use, or more than the budget can explain.
    """
    objects = sys.getallocatedblocks()
    if objects < _FEW_OBJECTS or work.held < work.total // 8 or objects * 50 > work.total:
        gc.collect()
