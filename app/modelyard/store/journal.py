"""The journal: numbered segments that hold every event, and the state that the events left."""

from datetime import datetime
from typing import Any

from modelyard.domain.events import Event
from modelyard.store import keys
from modelyard.store.blobs import BlobStore
from modelyard.store.records import Record


class Segment(Record):
    number: int
    time: datetime
    """Just before the states were read."""
    events: list[Event]
    states: dict[str, dict[str, Any] | None]
    """By subject, such as `user:ci`. Null for one that is gone."""

    def tells_of(self, other: "Segment") -> bool:
        """Whether it has the same events. Two servers may have read the states at other times."""
        return [(e.time, e.type) for e in self.events] == [(e.time, e.type) for e in other.events]


def numbers(store: BlobStore) -> list[int]:
    return sorted(filter(None, (keys.parse_segment_key(e.key) for e in store.list(keys.JOURNAL))))


def has(store: BlobStore, number: int) -> bool:
    return store.size(keys.segment_key(number)) is not None


def read(store: BlobStore, number: int) -> Segment:
    key = keys.segment_key(number)
    return Segment.parse(key, store.get(key))


def append(store: BlobStore, segment: Segment) -> bool:
    """False if the store has other events under that number."""
    if store.create(keys.segment_key(segment.number), segment.dump()):
        return True
    return read(store, segment.number).tells_of(segment)


def replace(store: BlobStore, segment: Segment) -> None:
    """Only for one that is lost or damaged."""
    store.put(keys.segment_key(segment.number), [segment.dump()])
