"""Returns to the system what transfers have freed. glibc would keep it, for each thread."""

import ctypes

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
_set_option = getattr(ctypes.CDLL(None), "mallopt", None)
_M_ARENA_MAX = -8


def share_heap() -> None:
    """Only the main heap can be trimmed at its end. Under the GIL, others gain nothing."""
    if _trim and _set_option:
        _set_option(_M_ARENA_MAX, 1)


def trim() -> None:
    if _trim:
        _trim(0)
