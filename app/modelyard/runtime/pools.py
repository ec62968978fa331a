"""Threads that work ahead of their callers, within a shared budget."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Pool(ThreadPoolExecutor):
    def __init__(self, threads: int, name: str) -> None:
        super().__init__(threads, name)
        self._lead = threading.Semaphore(threads)

    def ahead(
        self, work: Callable[[T], R], items: Sequence[T], window: int, *, settle: bool = False
    ) -> Generator[R, None, None]:
        """Like `map`, working at most `window` items ahead of the caller.

        All callers share a budget for that, so results that wait for slow callers stay few. A
        caller that finds it used up does its own work, and is not held up by the others. With
        `settle`, a failure is raised only when no item is at work, so that all can be undone.
        """
        running: deque[Future[R]] = deque()
        taken = 0
        try:
            for index, item in enumerate(items):
                own = running.popleft() if taken > index else None
                taken = max(taken, index + 1)
                if own:
                    self._lead.release()
                while (
                    taken < len(items)
                    and len(running) < window - 1
                    and self._lead.acquire(blocking=False)
                ):
                    running.append(self.submit(work, items[taken]))
                    taken += 1
                yield own.result() if own else work(item)
        finally:
            started = [future for future in running if not future.cancel()]
            for _ in running:
                self._lead.release()
            if settle:
                wait(started)
