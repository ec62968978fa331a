"""How many layers and tensors a version has, which says what reading them all will cost."""

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.tables import layers, tensors

_COUNTS = sa.select(
    *(
        sa.select(sa.func.coalesce(sa.func.max(table.c.position) + 1, 0))
        .where(table.c.version_id == sa.bindparam("version"))
        .scalar_subquery()
        for table in (layers, tensors)
    )
)


def count(db: Connection, version_id: int) -> int:
    """Layers and tensors together, from the ends of two indexes."""
    return sum(db.execute(_COUNTS, {"version": version_id}).one())
