"""Which versions were made from which."""

from collections.abc import Iterable

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import models, parents, versions
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE
from modelyard.domain.versions import Relative

_SIDES = _PARENT, _CHILD = versions.alias(), versions.alias()
_PAIRS = (
    sa.select(
        *parents.c["version_id", "parent_id"],
        *(
            column
            for side in _SIDES
            for column in (
                sa.select(models.c.name).where(models.c.id == side.c.model_id).scalar_subquery(),
                side.c.number,
            )
        ),
    )
    .join(_PARENT, _PARENT.c.id == parents.c.parent_id)
    .join(_CHILD, _CHILD.c.id == parents.c.version_id)
    .where(*(side.c.state == LIVE for side in _SIDES))
)
_DESCENTS = [
    _PAIRS.where(own.in_(sa.bindparam("ids", expanding=True))).order_by(own.desc())
    for own in parents.c["version_id", "parent_id"]
]


def add(tx: Connection, version_id: int, parent_ids: Iterable[int]) -> None:
    if rows := [{"version_id": version_id, "parent_id": each} for each in set(parent_ids)]:
        tx.execute(upsert(tx, parents).on_conflict_do_nothing(), rows)


def relatives(
    db: Connection, version_id: int, allowed: Scope, window: Window, *, children: bool
) -> Page[Relative]:
    own, other = parents.c["version_id", "parent_id"][:: -1 if children else 1]
    query = (
        sa.select(models.c.name, versions.c.number)
        .select_from(parents.join(versions, versions.c.id == other).join(models))
        .where(
            own == version_id, versions.c.state == LIVE, within(versions.c.namespace_id, allowed)
        )
    )
    return paged(db, query, other, window, Relative, descending=True)


def parent_names(db: Connection, version_id: int) -> list[str]:
    query = sa.select(models.c.name, versions.c.number).where(parents.c.version_id == version_id)
    joined = parents.join(versions, versions.c.id == parents.c.parent_id).join(models)
    return [f"{name}@{number}" for name, number in db.execute(query.select_from(joined))]


def descents(
    db: Connection, model_id: int, numbers: list[int], allowed: Scope, limit: int
) -> list[tuple[Relative, Relative]]:
    """Pairs of parent and child, of which one is among these versions of a model."""
    chosen = versions.c.model_id == model_id, versions.c.number.in_(numbers)
    ids = list(db.scalars(sa.select(versions.c.id).where(*chosen)))
    found: dict[tuple[int, int], tuple[Relative, Relative]] = {}
    for query in _DESCENTS:
        visible = (within(side.c.namespace_id + 0, allowed) for side in _SIDES)
        for row in db.execute(query.where(*visible).limit(limit), {"ids": ids}):
            found[row[0], row[1]] = Relative(*row[2:4]), Relative(*row[4:])
    return [found[key] for key in sorted(found, reverse=True)[:limit]]
