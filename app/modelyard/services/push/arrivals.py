"""Gives a commit the chunks of its upload session, each as soon as it is stored.

Any worker may store a chunk, so the catalog is what tells. A chunk that arrives at this worker is
also handed over in memory, which saves reading it back.
"""

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from itertools import takewhile

from pydantic import TypeAdapter

from modelyard.catalog import sessions
from modelyard.catalog.chunks import Chunk
from modelyard.domain.access import Actor
from modelyard.domain.chunks import CHUNK_SIZE, ChunkName
from modelyard.domain.clock import now
from modelyard.errors import Conflict, DamagedData, InvalidRequest
from modelyard.formats.base import Data
from modelyard.runtime.admission import Claim
from modelyard.runtime.context import Context
from modelyard.services.versions.extents import READS_AHEAD, fetch_chunk

HELD_BYTES = 3 * CHUNK_SIZE
IDLE = timedelta(seconds=30)

_AT_A_TIME = 64
_ACTOR = TypeAdapter(Actor)
_following: dict[str, "Arrivals"] = {}


class Postponed(Exception):
    """The commit has not been asked for, and is not worth waiting for. It will start again."""


def offer(upload: str, name: str, parts: Sequence[Data]) -> None:
    """A chunk's plain bytes, once they are verified and stored."""
    if arrivals := _following.get(upload):
        arrivals.hold(name, parts)


def nudge(upload: str) -> None:
    """The session's row has changed."""
    if arrivals := _following.get(upload):
        arrivals.news.set()


def wait_for_end(upload: str, seconds: float) -> None:
    arrivals = _following.get(upload)
    (arrivals.ended if arrivals else threading.Event()).wait(seconds)


def pauses() -> Iterator[float]:
    """Between looks at the catalog."""
    pause = 0.005
    while True:
        yield pause
        pause = min(1.3 * pause, 0.2)


@contextmanager
def following(ctx: Context, upload: str, namespace: str, claim: Claim) -> Iterator["Arrivals"]:
    _following[upload] = arrivals = Arrivals(ctx, upload, namespace, claim)
    try:
        yield arrivals
    finally:
        _following.pop(upload, None)
        arrivals.ended.set()


class Arrivals:
    def __init__(self, ctx: Context, upload: str, namespace: str, claim: Claim) -> None:
        self._ctx, self._upload, self._namespace, self._claim = ctx, upload, namespace, claim
        self.news, self.ended = threading.Event(), threading.Event()
        with ctx.db.read() as db:
            self.leased: list[Chunk] = sessions.leased(db, upload)
        self._unsent = {chunk.name for chunk in self.leased if not chunk.stored}
        self._held: dict[str, Sequence[Data]] = {}
        self._lock = threading.Lock()
        self._committer: Actor | None = None

    def hold(self, name: str, parts: Sequence[Data]) -> None:
        with self._lock:
            size = sum(len(part) for each in (parts, *self._held.values()) for part in each)
            if name in self._unsent and size <= HELD_BYTES:
                self._held[name] = parts
            self._unsent.discard(name)
        self.news.set()

    def load(self, names: Sequence[str], sizes: Mapping[str, int]) -> Generator[Data, None, None]:
        """Each chunk in turn, verified. The shared threads never wait for one to arrive."""
        at = 0
        while at < len(names):
            coming = names[at : at + _AT_A_TIME]
            self._await(partial(self._has, coming[0]), coming)
            there = list(takewhile(self._has, coming))
            try:
                yield from self._ctx.readers.ahead(partial(self._take, sizes), there, READS_AHEAD)
            except DamagedData:
                self._find_all_damage()
                raise
            at += len(there)

    def committer(self) -> Actor:
        """Waits until the commit is asked for."""
        self._await(lambda: self._committer is not None, ())
        assert self._committer
        return self._committer

    def _has(self, name: str) -> bool:
        return name not in self._unsent

    def _take(self, sizes: Mapping[str, int], name: str) -> Data:
        with self._lock:
            parts = self._held.pop(name, None)
        parts = parts or [fetch_chunk(self._ctx, self._namespace, name)]
        data, digest = (
            parts[0] if len(parts) == 1 else b"".join(parts),
            ChunkName.parse(name).digest,
        )
        if len(data) != sizes[digest]:
            raise InvalidRequest(
                f"the chunk {digest} has {len(data):,} bytes, not the {sizes[digest]:,} announced"
            )
        return data

    def _await(self, ready: Callable[[], bool], wanted: Iterable[str]) -> None:
        for pause in pauses():
            self.news.clear()
            self._look(wanted)
            if ready():
                return
            if self._claim.is_wanted:
                raise Postponed
            self.news.wait(pause)

    def _look(self, wanted: Iterable[str]) -> None:
        if self._committer:
            return
        with self._ctx.db.read() as db:
            progress = sessions.progress(db, self._upload)
            if progress is None or (self._ctx.stopping.is_set() and not progress.committer):
                raise Postponed
            if progress.committer:
                found = sessions.leased(db, self._upload)
            elif progress.expires_at - self._ctx.settings.upload_time + IDLE < now():
                raise Postponed
            else:
                digests = [ChunkName.parse(name).digest for name in wanted if name in self._unsent]
                found = sessions.leased(db, self._upload, digests) if digests else []
        with self._lock:
            self._unsent -= {chunk.name for chunk in found if chunk.stored}
        if progress.committer:
            if unsent := sum(not chunk.stored for chunk in found):
                detail = f"{unsent} chunks were not sent; begin the upload again"
                raise Conflict(detail, missing="chunk")
            self._committer = _ACTOR.validate_python(progress.committer)

    def _find_all_damage(self) -> None:
        """So that one more round mends it."""
        for chunk in self.leased:
            if self._has(chunk.name):
                with suppress(DamagedData):
                    fetch_chunk(self._ctx, self._namespace, chunk.name)
