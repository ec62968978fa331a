"""What every service works with."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from modelyard.blobs import open_store
from modelyard.blobs.local import disk_errors
from modelyard.catalog.database import Database
from modelyard.settings import Settings

T = TypeVar("T")
R = TypeVar("R")


class Pool(ThreadPoolExecutor):
    def ahead(
        self, work: Callable[[T], R], items: Sequence[T], window: int
    ) -> Generator[R, None, None]:
        """Like `map`, with only `window` items under way: one job cannot take all the threads."""
        if len(items) == 1:  # Not worth waking a thread.
            yield work(items[0])
            return
        running: deque[Future[R]] = deque()
        try:
            for item in items:
                running.append(self.submit(work, item))
                if len(running) == window:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with disk_errors("the data folder"):
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            settings.spool_dir.mkdir(exist_ok=True)
        self.db = Database(settings.database)
        self.store = open_store(settings.storage)
        self.store_verified = False
        # Apart, so that large pushes cannot hold up pulls.
        self.hashers = Pool(8, "hash")
        self.writers = Pool(16, "write")
        self.readers = Pool(16, "read")

    def close(self) -> None:
        for pool in (self.hashers, self.writers, self.readers):
            pool.shutdown()
        self.db.close()
