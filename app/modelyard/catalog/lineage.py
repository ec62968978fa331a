"""Which versions were made from which."""

from collections.abc import Iterable

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import LIVE, models, parents, versions
from modelyard.domain.paging import Page, Window
from modelyard.domain.versions import Relative


def add(tx: Connection, version_id: int, parent_ids: Iterable[int]) -> None:
    if rows := [{"version_id": version_id, "parent_id": each} for each in set(parent_ids)]:
        tx.execute(parents.insert(), rows)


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
