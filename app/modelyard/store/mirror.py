"""Copies one store to another, so that the copy only ever gets better.

An object is copied only if it is sound, and only over one that is missing or damaged.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from modelyard.domain.clock import now
from modelyard.domain.upkeep import Copied
from modelyard.errors import Conflict, DamagedData
from modelyard.store import chunks, journal, keys, manifests, records
from modelyard.store.blobs import BlobStore

T = TypeVar("T")
Mapper = Callable[[Callable[[Any], int], Sequence[Any]], Iterable[int]]
"""Like `map`, but it may work on several items at once."""


class Mirror:
    def __init__(self, source: BlobStore, target: BlobStore, *, quick: bool, purge: bool) -> None:
        """`quick` trusts a chunk in the copy for its size. `purge` lets purges reach the copy."""
        self._source, self._target, self._quick, self._purge = source, target, quick, purge
        self._report = Copied()
        self._seen: set[tuple[str, str]] = set()

    def update(self, each: Mapper) -> Copied:
        marker = records.read_marker(self._source)
        if marker is None:
            raise Conflict("the store is empty, so there is nothing to copy; check its URL")
        found = records.create_marker(self._target, marker)
        if found is None or found.store != marker.store:
            raise Conflict("the target holds another registry's store; give an empty one")
        records.upgrade_marker(self._target, found)
        # Listed in one order and copied in the other, so nothing arrives before what it names.
        segments = journal.numbers(self._source)
        self._require_same_history(segments)
        versions = list(manifests.list_all(self._source))
        steps: list[tuple[Callable[[Any], int], Iterable[Any]]] = [
            (self._copy_chunk, chunks.list_all(self._source)),
            (self._copy_version, versions),
            (self._copy_segment, segments),
        ]
        for copy, items in steps:
            remaining = iter(items)
            while batch := list(islice(remaining, 1000)):
                self._report.objects += sum(each(partial(self._noting_damage, copy), batch))
        self._report.kept_versions.sort()
        return self._report

    def _require_same_history(self, segments: list[int]) -> None:
        """Two histories in one journal would replay as a third that never happened."""
        for number in sorted(
            set(segments).intersection(journal.numbers(self._target)), reverse=True
        ):
            with suppress(DamagedData):
                own, other = (journal.read(each, number) for each in (self._source, self._target))
                if own.tells_of(other):
                    return
                if own.events and other.events:
                    raise Conflict(
                        "the copy has changes of its own, as after a rebuild or a server has run "
                        "on it; copy to a new place, and try recoveries on a copy of the copy"
                    )

    def _noting_damage(self, copy: Callable[[Any], int], item: object) -> int:
        try:
            return copy(item)
        except DamagedData as damage:
            self._report.problems.append(f"{damage.detail}, and was not copied")
            return 0

    def _copy_chunk(self, listed: chunks.Stored) -> int:
        namespace, name, size = listed
        self._seen.add((namespace, name))
        if self._quick and not chunks.verify_size(self._target, namespace, name, size):
            return 0
        return self._copy_with_base(namespace, name)

    def _copy_with_base(self, namespace: str, name: str) -> int:
        if not chunks.verify(self._target, namespace, name):
            return 0
        try:
            chunk = chunks.read(self._source, namespace, name)
        except DamagedData:
            if self._source.size(keys.chunk_key(namespace, name)) is None:
                return 0  # It was collected meanwhile.
            raise DamagedData(f"{keys.chunk_key(namespace, name)} is damaged") from None
        copied, base = 1, None
        # The base may have gone since, or be packed another way in the copy.
        with suppress(DamagedData, ValueError):
            if chunk.stored.base:
                copied += self._copy_with_base(namespace, chunk.stored.base)
                base = chunks.read(self._target, namespace, chunk.stored.base)
            if chunk.stored.packed and (base is None or len(base.chain) < chunks.MAX_DEPTH):
                chunks.put_packed(self._target, namespace, name, chunk.stored.data, base)
                return copied
        chunks.put(self._target, namespace, name, [chunk.plain])
        return copied

    def _copy_version(self, listed: manifests.Listed) -> int:
        model, number, count, _ = listed
        key, parse = keys.version_key(model, number), partial(manifests.parse, model, number)
        mark = manifests.read_mark(self._source, model, number, count) if count else None
        purged = mark is not None and mark.state == "purged"
        held = _parsed(parse, self._target.get(key))
        if mark and purged and held and not self._purge:
            self._report.kept_versions.append(f"{model}@{number}")
            # It was in the trash before its purge, though the copy may never have seen that.
            trashed = mark.model_copy(update={"state": "trashed", "trashed_at": now()})
            return self._target.create(keys.version_key(model, number, count - 1), trashed.dump())
        manifest = parse(data := self._source.get(key))
        copied = 0
        if data and (not held or (purged and not manifest)):
            copied += self._put(key, data)
        elif held and (not manifest or (manifest.id, manifest.chunks) != (held.id, held.chunks)):
            raise DamagedData(f"{key} in the store differs from the sound one in the copy")
        if mark:
            key = keys.version_key(model, number, count)
            if not _parsed(partial(manifests.Mark.parse, key), self._target.get(key)):
                copied += self._put(key, mark.dump())
        if manifest and not purged:
            self._require_chunks(manifest)
        return copied

    def _require_chunks(self, manifest: manifests.Manifest) -> None:
        """A chunk that the store has lost was in no listing."""
        namespace = manifest.model.partition("/")[0]
        for name in manifest.chunks:
            if (namespace, name) not in self._seen and chunks.verify(self._target, namespace, name):
                self._report.problems.append(
                    f"{manifest.model}@{manifest.number} is not whole in the copy: the store "
                    f"lacks {keys.chunk_key(namespace, name)}"
                )

    def _copy_segment(self, number: int) -> int:
        """One that a repair wrote has other bytes, and one that was given up has no events."""
        key = keys.segment_key(number)
        segment = journal.Segment.parse(key, data := self._source.get(key))
        held = _parsed(partial(journal.Segment.parse, key), self._target.get(key))
        if data and (not held or (segment.events and not held.events)):
            return self._put(key, data)
        if held and segment.events and not segment.tells_of(held):
            raise DamagedData(f"{key} in the store differs from the sound one in the copy")
        return 0

    def _put(self, key: str, data: bytes) -> int:
        if self._target.get(key) == data:
            return 0
        self._target.put(key, [data])
        return 1


def _parsed(parse: Callable[[bytes | None], T], data: bytes | None) -> T | None:
    try:
        return parse(data)
    except DamagedData:
        return None
