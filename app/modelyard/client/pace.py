"""Whether packing saves time: it does while the link is slower than the processors."""

import math
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import urllib3

_CORES = min(os.cpu_count() or 1, 4)
_SHARE = 1 / 2
"""Of the processors, for packing. The rest reads, hashes and sends."""
_ENOUGH_BYTES = 16 << 20
_LONG_REQUEST = 4 << 20  # A shorter one may fit in the burst that a slow link allows.
_WINDOW = 24
_PROBE = 16
"""One chunk in so many is packed in any case, since a busy processor may have become free."""
_SERVER_TIME = re.compile(r"dur=(\d+(?:\.\d+)?)")


class _Work(NamedTuple):
    start: float
    end: float
    size: int


class Pace:
    def __init__(self) -> None:
        self._requests: deque[_Work] = deque(maxlen=_WINDOW)
        self._codings: deque[_Work] = deque(maxlen=_WINDOW // 3)
        self._coded = self._chunks = 0
        self._fastest = 0.0
        self._lock = threading.Lock()
        self._cores = threading.Semaphore(_CORES)  # More at once would only delay the first.

    @contextmanager
    def coding(self, size: int) -> Iterator[None]:
        """Around the packing or unpacking of so many plain bytes."""
        with self._cores:
            start = time.monotonic()  # By the clock, since others may want the processors too.
            yield
            work = _Work(start, time.monotonic(), size)
        with self._lock:
            self._codings.append(work)
            self._coded += size

    def note(self, start: float, response: urllib3.BaseHTTPResponse, sent: int = 0) -> None:
        """A request has ended. The server works after it has a body, or before it sends one."""
        end, timing = time.monotonic(), response.headers.get("Server-Timing")
        if not timing:  # Then the link's share is unknown.
            return
        busy = min(sum(map(float, _SERVER_TIME.findall(timing))) / 1000, end - start)
        work = (
            _Work(start, end - busy, sent) if sent else _Work(start + busy, end, len(response.data))
        )
        with self._lock:
            self._requests.append(work)
            if work.size >= _LONG_REQUEST and work.end > work.start:
                self._fastest = max(self._fastest, work.size / (work.end - work.start))

    def should_pack(self) -> bool:
        """For the next chunk. It should, until the link and the codec have been measured."""
        with self._lock:
            self._chunks += 1
            if self._coded < _ENOUGH_BYTES or not self._requests or self._chunks % _PROBE == 0:
                return True
            requests, codings = sorted(self._requests), list(self._codings)
        link_seconds, until = 0.0, 0.0
        for request in requests:  # They overlap, and share the link.
            link_seconds += max(0, request.end - max(request.start, until))
            until = max(until, request.end)
        coding_seconds = sum(each.end - each.start for each in codings) / (_CORES * _SHARE)
        moved, coded = (sum(each.size for each in works) for works in (requests, codings))
        # Busy processors at either end make a link look slow, but it is as fast as it ever was.
        link = max(moved / link_seconds if link_seconds else math.inf, self._fastest)
        return link * coding_seconds <= coded
