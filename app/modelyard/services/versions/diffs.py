"""Diffs of stored versions. They come from the catalog; only `movement` reads values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from modelyard.catalog import contents, inventory, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.description import Tensor
from modelyard.domain.diff import Diff, Snapshot, compare
from modelyard.domain.names import ModelName, Ref
from modelyard.formats import statistics
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.versions import queries
from modelyard.services.versions.tensors import Reader

Side = tuple[ModelName, Ref]


def diff(ctx: Context, actor: Actor, old: Side, new: Side, movement: bool) -> Diff:
    with comparing(ctx, actor, old, new, movement) as result:
        return result


@contextmanager
def comparing(ctx: Context, actor: Actor, old: Side, new: Side, movement: bool) -> Iterator[Diff]:
    """The diff counts against the memory budget until the block ends."""
    with ctx.db.read() as db:
        located = [queries.locate(db, actor, *each) for each in (old, new)]
        cost = costs.of_diff(sum(inventory.count(db, each.id) for each in located))
    work = ctx.memory.work.claim(actor.name, cost)
    if not movement:
        with work:
            yield _compare(ctx, located)
        return
    # This can take minutes, so it keeps only the result, and waits for a turn for each tensor.
    with ctx.memory.clients.claim(actor.name, cost):
        with work:
            result = _compare(ctx, located)
        before, after = (Reader(ctx, each) for each in located)
        for change in result.tensors:
            if change.change == "changed" and change.before:
                was, now = before.find(change.before.name), after.find(change.name)
                size = costs.of_values(was.info, now.info)
                with ctx.memory.work.claim(actor.name, size, patient=True):
                    change.movement = statistics.movement(before.numbers(was), after.numbers(now))
        yield result


def _compare(ctx: Context, located: list[Located]) -> Diff:
    seen: dict[Any, Any] = {}
    with ctx.db.read() as db:
        sides = [_snapshot(db, each, seen) for each in located]
    seen.clear()
    return compare(*sides)


def _snapshot(db: Connection, located: Located, seen: dict[Any, Any]) -> Snapshot:
    def shared(tensor: Tensor) -> Tensor:
        """Most of these are equal in many tensors, or on both sides, and are kept once."""
        for field in ("name", "key", "layer", "role", "shape"):
            value = getattr(tensor, field)
            setattr(tensor, field, seen.setdefault(value, value))
        return tensor

    version = versions.load_one(db, located.id)
    return Snapshot(
        str(located),
        version,
        contents.all_layers(db, located.id),
        [shared(each.info) for each in contents.each_tensor(db, located.id)],
        version.metrics,
        version.tags,
    )
