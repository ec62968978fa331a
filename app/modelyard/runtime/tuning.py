"""Returns to the system what transfers have freed. glibc would keep it, for each thread."""

import ctypes
import gc

from modelyard.domain.chunks import CHUNK_SIZE

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
_set_option = getattr(ctypes.CDLL(None), "mallopt", None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def share_heap() -> None:
    """Only the main heap can be trimmed at its end. Under the GIL, others gain nothing."""
    if _trim and _set_option:
        _set_option(_M_ARENA_MAX, 1)
        # A chunk's buffer is used again for the next, in place of new pages for each.
        _set_option(_M_MMAP_THRESHOLD, 2 * CHUNK_SIZE)
        _set_option(_M_TRIM_THRESHOLD, 16 * CHUNK_SIZE)


def trim() -> None:
    gc.collect(1)  # A quiet server would not get round to it, and a cycle can hold a chunk.
    if _trim:
        _trim(0)
