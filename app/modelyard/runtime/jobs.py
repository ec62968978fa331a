"""Work that a server repeats in the background."""

import threading
import time
from collections.abc import Callable

from modelyard.errors import ModelyardError
from modelyard.runtime.context import log

_QUIET_SECONDS = 60


def repeat(
    stopping: threading.Event,
    seconds: float,
    what: str,
    work: Callable[[], object],
    *,
    at_end: bool = False,
) -> threading.Thread:
    """`at_end` does the work once more as the server stops."""
    quiet_until = 0.0

    def attempt() -> None:
        nonlocal quiet_until
        try:
            work()
        except Exception as error:
            if time.monotonic() >= quiet_until:  # An outage would fill the log.
                quiet_until = time.monotonic() + _QUIET_SECONDS
                unexpected = not isinstance(error, ModelyardError)
                log.warning("%s failed: %s", what, error, exc_info=unexpected)

    def loop() -> None:
        attempt()
        while not stopping.wait(seconds):
            attempt()
        if at_end:
            attempt()

    thread = threading.Thread(target=loop, name=what, daemon=True)
    thread.start()
    return thread
