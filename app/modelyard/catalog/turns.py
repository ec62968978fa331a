"""Who gets a connection next. Urgent work never waits behind a queue of other work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from modelyard.errors import Unavailable


class Turns:
    """Admits `places` threads at once. Urgent ones go first, and have `reserve` more places."""

    def __init__(self, places: int, reserve: int, timeout: float) -> None:
        self._places, self._reserve, self._timeout = places, reserve, timeout
        self._taken = self._urgent_waiting = 0
        lock = threading.Lock()
        self._ordinary, self._urgent = threading.Condition(lock), threading.Condition(lock)

    @contextmanager
    def take(self, *, urgent: bool) -> Iterator[None]:
        with self._ordinary:
            if not self._wait(urgent):
                self._wake_next()
                raise Unavailable("the database is too busy")
            self._taken += 1
            self._wake_next()
        try:
            yield
        finally:
            with self._ordinary:
                self._taken -= 1
                self._wake_next()

    def _wait(self, urgent: bool) -> bool:
        if not urgent:
            return self._ordinary.wait_for(self._open_to_all, self._timeout)
        self._urgent_waiting += 1
        try:
            return self._urgent.wait_for(self._open_to_urgent, self._timeout)
        finally:
            self._urgent_waiting -= 1

    def _open_to_all(self) -> bool:
        return self._taken < self._places and not self._urgent_waiting

    def _open_to_urgent(self) -> bool:
        return self._taken < self._places + self._reserve

    def _wake_next(self) -> None:
        if self._open_to_all():
            self._ordinary.notify()
        elif self._open_to_urgent():
            self._urgent.notify()
