"""What namespaces hold. Triggers note each change, and a background job folds the notes."""

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.tables import usage
from modelyard.domain.access import Usage

_TOTALS = ("versions", "logical_bytes", "trashed_bytes", "quota_bytes", "stored_bytes")
_SUMS = sa.select(*(sa.func.coalesce(sa.func.sum(usage.c[n]), 0).label(n) for n in _TOTALS))
_UNFOLDED = sa.select(usage.c.namespace_id).group_by(usage.c.namespace_id)
_UNFOLDED = _UNFOLDED.having(sa.func.count() > 100)


def of(db: Connection, allowed: Scope) -> Usage:
    row = db.execute(_SUMS.where(within(usage.c.namespace_id, allowed))).mappings().one()
    return Usage(**{name: int(total) for name, total in row.items()})


def unfolded(db: Connection) -> list[int]:
    return list(db.scalars(_UNFOLDED))


def fold(tx: Connection, namespace_id: int) -> None:
    """Replace a namespace's rows with their sum."""
    taken = usage.delete().filter_by(namespace_id=namespace_id).returning(usage)
    rows = tx.execute(taken).mappings().all()
    totals = {name: sum(row[name] for row in rows) for name in _TOTALS}
    tx.execute(usage.insert(), totals | {"namespace_id": namespace_id})
