"""Copies one store to another, so that the copy only ever gets better.

An object is copied only if it is sound, and only over one that is missing or damaged.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from modelyard.domain.upkeep import Copied
from modelyard.errors import Conflict, DamagedData
from modelyard.store import chunks, journal, keys, manifests, records
from modelyard.store.blobs import BlobStore

Mapper = Callable[[Callable[[Any], int], Sequence[Any]], Iterable[int]]
"""Like `map`, but it may work on several items at once."""


class Mirror:
    def __init__(self, source: BlobStore, target: BlobStore, *, quick: bool, purge: bool) -> None:
        """`quick` trusts a chunk in the copy for its size. `purge` lets purges reach the copy."""
        self._source, self._target, self._quick, self._purge = source, target, quick, purge
        self._report = Copied()

    def update(self, each: Mapper) -> Copied:
        marker = records.read_marker(self._source)
        if marker is None:
            raise Conflict("the store is empty, so there is nothing to copy; check its URL")
        found = records.create_marker(self._target, marker)
        if found is None or found.store != marker.store:
            raise Conflict("the target holds another registry's store")
        records.upgrade_marker(self._target, found)
        # Listed in one order and copied in the other, so nothing arrives before what it names.
        segments = journal.numbers(self._source)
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

    def _noting_damage(self, copy: Callable[[Any], int], item: object) -> int:
        try:
            return copy(item)
        except DamagedData as damage:
            self._report.problems.append(f"{damage.detail}, and was not copied")
            return 0

    def _copy_chunk(self, listed: chunks.Stored) -> int:
        namespace, name, size = listed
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
        model, number, mark, _ = listed
        key, parse = keys.version_key(model, number), partial(manifests.parse, model, number)
        last = manifests.read_mark(self._source, model, number, mark) if mark else None
        purged = last is not None and last.state == "purged"
        if purged and not self._purge and self._holds(key, parse):
            self._report.kept_versions.append(f"{model}@{number}")
            return 0
        copied = self._copy_record(key, parse, replace=purged)
        if mark:
            key = keys.version_key(model, number, mark)
            copied += self._copy_record(key, partial(manifests.Mark.parse, key))
        return copied

    def _copy_segment(self, number: int) -> int:
        key = keys.segment_key(number)
        return self._copy_record(key, partial(journal.Segment.parse, key))

    def _copy_record(
        self, key: str, parse: Callable[[bytes | None], object], *, replace: bool = False
    ) -> int:
        data, held = self._source.get(key), self._target.get(key)
        sound = parse(data)
        if data is None or data == held:
            return 0
        if not replace and (kept := _parsed(parse, held)):
            if kept == sound:
                return 0
            raise DamagedData(f"{key} in the store differs from the sound one in the copy")
        self._target.put(key, [data])
        return 1

    def _holds(self, key: str, parse: Callable[[bytes | None], object]) -> bool:
        return _parsed(parse, self._target.get(key)) is not None


def _parsed(parse: Callable[[bytes | None], object], data: bytes | None) -> object:
    try:
        return parse(data)
    except DamagedData:
        return None
