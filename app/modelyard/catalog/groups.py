"""The roles that groups of the identity provider have."""

import sqlalchemy as sa

from modelyard.catalog.database import Connection, put
from modelyard.catalog.tables import group_roles
from modelyard.catalog.users import role_in
from modelyard.domain.access import GroupRole

_SELECT = sa.select(group_roles.c.name.label("group"), role_in(group_roles))


def set_role(tx: Connection, namespace_id: int, given: GroupRole) -> None:
    put(tx, group_roles, {"name": given.group, "namespace_id": namespace_id}, {"role": given.role})


def remove_role(tx: Connection, namespace_id: int, group: str) -> None:
    tx.execute(group_roles.delete().filter_by(namespace_id=namespace_id, name=group))


def roles(db: Connection, namespace_id: int) -> dict[str, GroupRole]:
    query = _SELECT.where(group_roles.c.namespace_id == namespace_id).order_by(group_roles.c.name)
    return {row.group: GroupRole(**row._mapping) for row in db.execute(query)}


def have_a_role(db: Connection, groups: list[str]) -> bool:
    return db.execute(_SELECT.where(group_roles.c.name.in_(groups)).limit(1)).first() is not None
