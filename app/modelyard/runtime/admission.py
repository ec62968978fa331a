"""Admits work to a worker's memory. Whatever needs much of it makes a claim, and waits its turn.

with ctx.memory.work.claim(actor.name, size):  # Or `async with`.
    ...
"""

import asyncio
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Self

from modelyard.errors import TooManyRequests

WAITING_PLACES = 512


class Memory:
    """One budget in three parts, so that a slow client never holds what computing waits for.

    Claims nest only in this order: `clients`, and then `sending` or `work`.
    """

    def __init__(self, total: int, patience: float) -> None:
        self.clients = Budget(total // 4, patience, most=1 / 4, least=1 / 1024)
        """What is held for as long as a client takes: a body that arrives, an open download."""
        self.sending = Budget(total * 3 // 16, patience, most=1 / 2, least=1 / 64)
        """Chunks that are being read or unpacked. A download gives them up for others."""
        self.work = Budget(total * 9 // 16, patience, most=7 / 8, least=1 / 32)
        """What ends by itself: inspections, diffs, statistics."""


class Budget:
    """Bytes that users share.

    A user gets more only while they hold less than is free, so one user takes about half at most.
    Users who wait are served in turn. A small claim may pass a large one that does not fit yet, but
    only into the room that the large one will leave.
    """

    def __init__(self, total: int, patience: float, *, most: float, least: float) -> None:
        """A claim counts as no more than the fraction `most`, so that each fits, and leaves room.

        It counts as no less than `least`, which bounds how many run at once.
        """
        self.total, self.patience = total, patience
        self._most, self._least = int(total * most), int(total * least)
        self.aside: Callable[[], AbstractContextManager[object]] = nullcontext
        """Entered by a thread that claims, for a pool that must not count it meanwhile."""
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, list[Claim]] = {}  # In the order of the users' turns.
        self._next: Claim | None = None  # The one that room is being made for.
        self._passers: set[Claim] = set()
        self._threads: set[int] = set()

    def claim(self, user: str, size: int, *, patient: bool = False) -> "Claim":
        """Entering it raises TooManyRequests after a while, unless it is `patient`."""
        size = min(max(size, self._least), self._most)
        return Claim(self, user, size, None if patient else self.patience)

    @property
    def held(self) -> int:
        with self._lock:
            return self._held.total()

    @property
    def waiting(self) -> int:
        with self._lock:
            return sum(map(len, self._waiting.values()))

    def _join(self, claim: "Claim") -> None:
        with self._lock:
            self._waiting.setdefault(claim.user, []).append(claim)
            self._admit()
            if claim.granted or claim.patience is None:
                return
            free = WAITING_PLACES - sum(map(len, self._waiting.values()))
            if len(self._waiting[claim.user]) > free:
                raise _busy()

    def _resize(self, claim: "Claim", size: int) -> None:
        with self._lock:
            if claim.granted and size < claim.size:
                self._held -= Counter({claim.user: claim.size - size})
                claim.size = size
                self._admit()

    def _leave(self, claim: "Claim") -> None:
        with self._lock:
            if claim.granted:
                self._held -= Counter({claim.user: claim.size})
                claim.granted = False
                self._passers.discard(claim)
            else:
                self._dequeue(claim)
            self._admit()

    def _is_wanted(self, claim: "Claim") -> bool:
        with self._lock:
            own = self._held[claim.user]
            return any(user == claim.user or self._held[user] < own for user in self._waiting)

    def _admit(self) -> None:
        while claim := self._choose():
            self._dequeue(claim)
            if self._next:
                self._passers.add(claim)
            self._held[claim.user] += claim.size
            claim.granted = True
            claim.wake()

    def _choose(self) -> "Claim | None":
        free = self.total - self._held.total()
        if self._next and self._next.size <= free:
            return self._next
        passed = sum(each.size for each in self._passers)
        for user, queue in self._waiting.items():
            for claim in queue if self._held[user] < max(free, 1) else ():
                if self._next is None and claim.size > free:
                    self._next = claim
                room = self.total - self._next.size - passed if self._next else free
                if claim.size <= min(free, room):
                    return claim
        return None

    def _dequeue(self, claim: "Claim") -> None:
        queue = self._waiting.pop(claim.user)
        queue.remove(claim)
        if queue:
            self._waiting[claim.user] = queue  # Behind the other users.
        if claim is self._next:
            self._next, self._passers = None, set()


class Claim:
    """On a thread that holds a claim on the same budget already, it counts as part of that one."""

    def __init__(self, budget: Budget, user: str, size: int, patience: float | None) -> None:
        self.user, self.size, self.patience = user, size, patience
        self.granted = False
        self.wake: Callable[[], object] = lambda: None
        self._budget, self._exits = budget, ExitStack()

    def shrink(self, size: int) -> None:
        """Give back what turned out not to be needed."""
        self._budget._resize(self, size)

    @property
    def is_wanted(self) -> bool:
        """Whether someone waits who has as much right to this room."""
        return self._budget._is_wanted(self)

    def __enter__(self) -> Self:
        budget, thread = self._budget, threading.get_ident()
        if thread in budget._threads:
            return self
        granted = threading.Event()
        self.wake = granted.set
        with ExitStack() as exits:
            exits.enter_context(budget.aside())
            exits.callback(budget._leave, self)
            budget._join(self)
            if not granted.wait(self.patience):
                raise _busy()
            budget._threads.add(thread)
            exits.callback(budget._threads.discard, thread)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    async def __aenter__(self) -> Self:
        with ExitStack() as exits:
            loop, granted = asyncio.get_running_loop(), asyncio.Event()
            self.wake = lambda: loop.call_soon_threadsafe(granted.set)
            exits.callback(self._budget._leave, self)
            self._budget._join(self)
            if not self.granted:
                with suppress(TimeoutError):
                    await asyncio.wait_for(granted.wait(), self.patience)
            if not self.granted:
                raise _busy()
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._exits.close()


def _busy() -> TooManyRequests:
    return TooManyRequests("the server is busy, or you are using your share of it; try again")
