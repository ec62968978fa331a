"""Whether packing saves time: it does while the link is slower than the processors."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import urllib3

_CORES = min(os.cpu_count() or 1, 4)
_SHARE = 1 / 2
"""Of the processors, for packing. The rest reads, hashes and sends, and may run the server too."""
_ENOUGH_MOVED, _ENOUGH_CODED = 4 << 20, 16 << 20
_WINDOW = 24
_SERVER_TIME = re.compile(r"dur=(\d+(?:\.\d+)?)")


class Pace:
    def __init__(self) -> None:
        self._requests: deque[tuple[float, float, int]] = deque(maxlen=_WINDOW)
        self._coded_bytes, self._coding_seconds = 0, 0.0
        self._lock = threading.Lock()
        # More at once would only delay the first of them.
        self._cores = threading.Semaphore(_CORES)

    @contextmanager
    def coding(self, size: int) -> Iterator[None]:
        """Around the packing or unpacking of so many plain bytes."""
        with self._cores:
            start = time.monotonic()  # By the clock, since others may want the processors too.
            yield
            seconds = time.monotonic() - start
        with self._lock:
            self._coded_bytes += size
            self._coding_seconds += seconds

    def note(self, start: float, response: urllib3.BaseHTTPResponse, sent: int = 0) -> None:
        """A request has ended. The server works after it has a body, or before it sends one."""
        end, timing = time.monotonic(), response.headers.get("Server-Timing", "")
        if not timing:  # Then the link's share is unknown.
            return
        work = min(sum(map(float, _SERVER_TIME.findall(timing))) / 1000, end - start)
        with self._lock:
            self._requests.append(
                (start, end - work, sent) if sent else (start + work, end, len(response.data))
            )

    @property
    def packing_pays(self) -> bool:
        """Until the link and the codec have been measured, it is taken to."""
        with self._lock:
            requests, size, seconds = (
                sorted(self._requests),
                self._coded_bytes,
                self._coding_seconds,
            )
        moved, busy, until = 0, 0.0, 0.0
        for start, end, length in requests:  # Requests overlap, and share the link.
            moved, busy = moved + length, busy + max(0, end - max(start, until))
            until = max(until, end)
        if moved < _ENOUGH_MOVED or size < _ENOUGH_CODED:
            return True
        return moved * seconds < size * _CORES * _SHARE * busy
