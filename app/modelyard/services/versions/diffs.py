"""Diffs of stored versions. They come from the catalog; only `movement` reads values."""

from modelyard.catalog import contents, inventory, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.diff import Diff, Snapshot, compare
from modelyard.domain.names import ModelName, Ref
from modelyard.formats import statistics
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.versions import queries
from modelyard.services.versions.tensors import Reader


def diff(
    ctx: Context,
    actor: Actor,
    old: tuple[ModelName, Ref],
    new: tuple[ModelName, Ref],
    movement: bool,
) -> Diff:
    with ctx.db.read() as db:
        located = [queries.locate(db, actor, *each) for each in (old, new)]
        cost = costs.of_rows(sum(inventory.count(db, each.id) for each in located))
    if not movement:
        return _compare(ctx, actor, located, cost)
    # This can take minutes, so it waits for a turn for each tensor, and keeps only the result.
    with ctx.memory.clients.claim(actor.name, cost // 2):
        result = _compare(ctx, actor, located, cost)
        before, after = (Reader(ctx, each) for each in located)
        for change in result.tensors:
            if change.change == "changed" and change.before:
                pair = before.find(change.before.name), after.find(change.name)
                with ctx.memory.work.claim(actor.name, costs.of_values(*(t.info for t in pair))):
                    change.movement = statistics.movement(
                        before.numbers(pair[0]), after.numbers(pair[1])
                    )
        return result


def _compare(ctx: Context, actor: Actor, located: list[Located], cost: int) -> Diff:
    with ctx.memory.work.claim(actor.name, cost):
        with ctx.db.read() as db:
            sides = [_snapshot(db, each) for each in located]
        return compare(*sides)


def _snapshot(db: Connection, located: Located) -> Snapshot:
    version = versions.load_one(db, located.id)
    return Snapshot(
        str(located),
        version,
        contents.all_layers(db, located.id),
        [each.info for each in contents.all_tensors(db, located.id)],
        version.metrics,
        version.tags,
    )
