"""What every service works with."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

from modelyard.catalog.database import Database
from modelyard.disk import disk_errors
from modelyard.errors import ModelyardError
from modelyard.runtime.admission import Memory
from modelyard.runtime.pools import Pool
from modelyard.runtime.space import Space
from modelyard.runtime.throttle import LoginThrottle
from modelyard.settings import Settings
from modelyard.store.blobs import open_store

log = logging.getLogger("modelyard")


class Context:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        with disk_errors("the data folder"):
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            settings.spool_dir.mkdir(exist_ok=True)
        self.db = Database(settings.database, settings.backend_timeout, settings.database_pool_size)
        self.store = open_store(settings.storage, settings.backend_timeout)
        self.store_verified = False
        self.logins = LoginThrottle(settings.max_failed_logins)
        self.memory = Memory(settings.memory_budget, patience=settings.client_timeout / 2)
        self.space = Space(settings)
        self.stopping = threading.Event()
        self.compared = threading.Event()  # Set when the first comparison with the store has ended.
        # Apart, so that large pushes cannot hold up pulls.
        self.writers = Pool(12, "write")
        self.readers = Pool(8, "read")
        self.senders = Pool(8, "send")
        self.lookups = Pool(40, "look up")
        self.committers = Pool(64, "commit")
        self._chores = Pool(1, "chore")
        self._waiting: set[Hashable] = set()

    def later(self, key: Hashable, chore: Callable[[], object]) -> None:
        """Do something off the request's path, unless the same is waiting already."""
        if key not in self._waiting:
            self._waiting.add(key)
            self._chores.submit(chore).add_done_callback(lambda _: self._waiting.discard(key))

    def close(self) -> None:
        self.stopping.set()
        pools = self.committers, self.writers, self.readers, self.senders
        for pool in (*pools, self.lookups, self._chores):
            pool.shutdown()
        self.db.close()


@contextmanager
def logging_failure(what: str) -> Iterator[None]:
    """For background work, which has no caller to tell."""
    try:
        yield
    except ModelyardError as error:
        log.warning("%s failed: %s", what, error)
    except Exception:
        log.exception("%s failed", what)
