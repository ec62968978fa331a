"""Deletes chunks. That takes two witnesses: the catalog, and the store's own records.

A chunk's row is retired only if no version, upload or other chunk needs it, and its object is
deleted after that.
 If the same bytes come again they get a new key, so even a very late delete does no harm.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import compress, groupby, islice

from modelyard.catalog import garbage
from modelyard.domain.clock import now
from modelyard.domain.states import PURGED
from modelyard.domain.upkeep import Collected
from modelyard.errors import DamagedData
from modelyard.runtime.context import Context
from modelyard.services.upkeep import consistency
from modelyard.store import chunks, manifests
from modelyard.store.chunks import Link, Stored

_ADVICE = "; run `modelyard admin check --repair`"


def sweep(ctx: Context, report: Collected, *, dry_run: bool) -> None:
    sizes = chunks.delete_unfinished(ctx.store, now() - ctx.settings.upload_time, dry_run=dry_run)
    report.objects, report.bytes = report.objects + len(sizes), report.bytes + sum(sizes)
    retired = () if dry_run else list(_retire(ctx))
    _delete(ctx, [*retired, *_strays(ctx)], report, dry_run)


def discard(ctx: Context, chunk_ids: Collection[int]) -> None:
    """Free at once those of these chunks that nothing needs, after a push that was given up."""
    retired = _retire(ctx, list(chunk_ids))
    _delete(ctx, (each for each in retired if chunks.exists(ctx.store, each)), Collected(), False)


def _retire(ctx: Context, only: list[int] | None = None) -> Iterator[Stored]:
    after = 0
    while True:
        with ctx.db.write() as tx:
            consistency.require_sound(tx)
            rows = garbage.retire(tx, after, only)
        if not rows and not after:
            return
        after = rows[-1].id if rows else 0  # Once more from the start, for the bases of these.
        yield from (Stored(row.namespace, row.name, row.size) for row in rows)


def _strays(ctx: Context) -> Iterator[Stored]:
    """What dead pushes and dead collectors left. A live chunk has its row before its object."""
    old = chunks.list_all(ctx.store, written_before=now() - ctx.settings.upload_time)
    for namespace, found in groupby(old, lambda each: each.namespace):
        while batch := {each.name: each for each in islice(found, garbage.BATCH)}:
            with ctx.db.read() as db:
                known = garbage.known(db, namespace, batch)
                consistency.require_sound(db)
            yield from (each for name, each in batch.items() if name not in known)


def _delete(ctx: Context, unwanted: Iterable[Stored], report: Collected, dry_run: bool) -> None:
    by_namespace: dict[str, dict[str, Stored]] = defaultdict(dict)
    for chunk in unwanted:
        by_namespace[chunk.namespace][chunk.name] = chunk
    for namespace, found in by_namespace.items():
        try:
            for manifest in _manifests(ctx, namespace):
                for name in manifest.chunks:
                    found.pop(name, None)
            links = chunks.list_links(ctx.store, namespace)
            _spare_bases(ctx, namespace, found, links)
        except DamagedData as damage:
            report.problems.append(f"no chunk of {namespace} was deleted: {damage}{_ADVICE}")
            continue
        if ctx.stopping.is_set():
            return
        report.objects += len(found)
        report.bytes += sum(chunk.size for chunk in found.values())
        if not dry_run:
            list(ctx.writers.ahead(partial(chunks.delete, ctx.store), list(found.values()), 4))
            ended = [link for link in links if link.base in found or link.dependent in found]
            list(ctx.writers.ahead(partial(chunks.delete_link, ctx.store, namespace), ended, 4))


def _spare_bases(
    ctx: Context, namespace: str, doomed: dict[str, Stored], links: list[Link]
) -> None:
    """Take out of `doomed` whatever an object that stays is the difference from."""
    dependents = defaultdict(list)
    for link in links:
        dependents[link.base].append(link)
    asked = set[Link]()
    while needed := [
        link
        for base in doomed.keys() & dependents.keys()
        for link in dependents[base]
        if link.dependent not in doomed and link not in asked
    ]:
        asked.update(needed)
        holding = ctx.readers.ahead(partial(chunks.depends, ctx.store, namespace), needed, 4)
        for link in compress(needed, holding):
            doomed.pop(link.base, None)


def _manifests(ctx: Context, namespace: str) -> Iterator[manifests.Manifest]:
    listed = (each for each in manifests.list_all(ctx.store, namespace) if not each.void)
    while (batch := list(islice(listed, garbage.BATCH))) and not ctx.stopping.is_set():
        yield from filter(None, ctx.readers.ahead(partial(_read, ctx), batch, 4))


def _read(ctx: Context, at: manifests.Listed) -> manifests.Manifest | None:
    try:
        return manifests.read(ctx.store, at.model, at.number)
    except DamagedData:
        if at.mark and manifests.read_mark(ctx.store, at.model, at.number, at.mark).state == PURGED:
            return None
        raise
