"""Which versions were made from which."""

from collections import deque
from collections.abc import Iterable

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.expressions import unindexed
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import models, parents, versions
from modelyard.domain.browsing import Descent, Family
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE
from modelyard.domain.versions import Relative

MOST_RELATIVES, MOST_SIBLINGS = 20, 6  # In each direction; and of one version.


def add(tx: Connection, version_id: int, parent_ids: Iterable[int]) -> None:
    if rows := [{"version_id": version_id, "parent_id": each} for each in set(parent_ids)]:
        tx.execute(upsert(tx, parents).on_conflict_do_nothing(), rows)


def relatives(
    db: Connection, version_id: int, allowed: Scope, window: Window, *, children: bool
) -> Page[Relative]:
    query = _relatives(allowed, children=children).params(version=version_id)
    key = query.selected_columns.id
    return paged(db, query, key, window, lambda _, *named: Relative(*named), descending=True)


def _relatives(allowed: Scope, *, children: bool) -> sa.Select[int, str, int]:
    child, parent = parents.c["version_id", "parent_id"]
    own, other = (parent, child) if children else (child, parent)
    return (
        sa.select(other.label("id"), models.c.name, versions.c.number)
        .select_from(parents.join(versions, versions.c.id == other).join(models))
        .where(own == sa.bindparam("version"), unindexed(versions.c.state) == LIVE)
        .where(within(unindexed(versions.c.namespace_id), allowed))
    )


def parent_names(db: Connection, version_id: int) -> list[str]:
    query = sa.select(models.c.name, versions.c.number).where(parents.c.version_id == version_id)
    joined = parents.join(versions, versions.c.id == parents.c.parent_id).join(models)
    return [f"{name}@{number}" for name, number in db.execute(query.select_from(joined))]


def family(db: Connection, version_id: int, own: Relative, allowed: Scope) -> Family:
    """The nearest first, until there are enough for one picture."""
    found = Family([], [], [])
    for children, more in ((False, found.more_parents), (True, found.more_children)):
        query = _relatives(allowed, children=children)
        query = query.order_by(query.selected_columns.id.desc()).limit(MOST_SIBLINGS + 1)
        seen, waiting = {version_id: own}, deque([version_id])
        while waiting:
            rows = db.execute(query, {"version": (near := waiting.popleft())}).all()
            room = min(MOST_SIBLINGS, MOST_RELATIVES + 1 - len(seen))
            for row in rows[:room]:
                if row.id not in seen:
                    seen[row.id] = Relative(row.name, row.number)
                    waiting.append(row.id)
                pair = seen[near], seen[row.id]
                found.descents.append(Descent(*(pair if children else reversed(pair))))
            if rows[room:]:
                more.append(seen[near])
    return found
