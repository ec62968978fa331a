"""Diffs of stored versions. They come from the catalog; only `movement` reads values."""

from modelyard.catalog import contents, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.diff import Diff, Snapshot, compare
from modelyard.domain.names import ModelName, Ref
from modelyard.formats import statistics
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
        sides = [_snapshot(db, each) for each in located]
    result = compare(*sides)
    before, after = (Reader(ctx, each) for each in located)
    for change in result.tensors if movement else ():
        if change.change == "changed" and change.before:
            change.movement = statistics.movement(
                before.numbers(change.before.name), after.numbers(change.name)
            )
    return result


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
