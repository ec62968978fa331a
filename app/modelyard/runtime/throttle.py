"""Slows the guessing of tokens."""

import time

from modelyard.errors import TooManyRequests

_PERIOD_SECONDS = 60
_REMEMBERED = 100_000


class LoginThrottle:
    """Counts the different wrong tokens from each address, in this process.

    Many callers can share an address. A job that repeats a revoked token counts once, and a token
    that has worked here before is never held up.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._known: set[str] = set()
        self._wrong: dict[str, set[str]] = {}
        self._since = time.monotonic()

    def admit(self, address: str, digest: str) -> None:
        if time.monotonic() - self._since > _PERIOD_SECONDS:
            self._wrong, self._since = {}, time.monotonic()
        if len(self._wrong.get(address, ())) >= self._limit and digest not in self._known:
            raise TooManyRequests("too many wrong tokens came from your address; wait a minute")

    def note(self, address: str, digest: str, *, known: bool) -> None:
        if not known:
            self._wrong.setdefault(address, set()).add(digest)
            return
        if len(self._known) >= _REMEMBERED:
            self._known = set()
        self._known.add(digest)
