"""Users, the hashes of their tokens, and their roles."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import database
from modelyard.catalog.database import Connection, put
from modelyard.catalog.paging import paged
from modelyard.catalog.store_link import UNCLAIMED
from modelyard.catalog.tables import binding, group_roles, members, namespaces, tokens, users
from modelyard.domain.access import Actor, Member, Role, Token, User
from modelyard.domain.clock import now
from modelyard.domain.paging import Page, Window

_ROLE = sa.Enum(Role, native_enum=False, values_callable=lambda roles: [r.value for r in roles])


def role_in(table: sa.Table) -> sa.Label[Any]:
    return sa.type_coerce(table.c.role, _ROLE).label("role")


def credentials(holders: sa.FromClause) -> sa.Select[*tuple[Any, ...]]:
    """Rows for `credential`, from a join that has users and tokens in it."""
    return sa.select(
        *users.c["id", "name", "kind", "admin", "groups", "groups_until"],
        *tokens.c["expires_at", "last_used_at"],
        tokens.c.id.label("token_id"),
        tokens.c.namespace.label("only_namespace"),
        role_in(tokens).label("at_most"),
        namespaces.c.name.label("namespace"),
        role_in(members),
        sa.select(sa.case((binding.c.claimed, binding.c.fault), else_=UNCLAIMED))
        .scalar_subquery()
        .label("fault"),
    ).select_from(holders.outerjoin(members, members.c.user_id == users.c.id).outerjoin(namespaces))


_BY_TOKEN = credentials(tokens.join(users)).where(tokens.c.hash == sa.bindparam("hash"))
_BY_GROUPS = (
    sa.select(namespaces.c.name.label("namespace"), role_in(group_roles))
    .join_from(group_roles, namespaces)
    .where(group_roles.c.name.in_(sa.bindparam("groups", expanding=True)))
)
_USERS = sa.select(*users.c[User.__slots__])
_TOKEN_COLUMNS = dict(tokens.c.items(), user=users.c.name.label("user"), role=role_in(tokens))
_TOKENS = sa.select(*map(_TOKEN_COLUMNS.__getitem__, Token.__slots__)).join_from(tokens, users)
_MEMBERS = sa.select(users.c.name.label("user"), role_in(members)).join_from(members, users)


class Credential(NamedTuple):
    actor: Actor
    groups: list[str]
    last_used_at: datetime | None
    fault: str | None
    """The catalog's. It comes along, so that asking for it costs nothing."""


def lock(tx: Connection) -> None:
    """Changes of access take turns, so that no token is made while its maker is revoked."""
    database.lock(tx, b"myaccess")


def find_by_token(db: Connection, token_hash: str) -> Credential | None:
    return credential(db, db.execute(_BY_TOKEN, {"hash": token_hash}).all())


def find_again(db: Connection, actor: Actor) -> Credential | None:
    """As it is now. None if the user was removed since, or the token revoked."""
    holders = users.outerjoin(
        tokens, (tokens.c.id == actor.token_id) & (tokens.c.user_id == users.c.id)
    )
    found = credential(db, db.execute(credentials(holders).where(users.c.id == actor.id)).all())
    return found if found and found.actor.token_id == actor.token_id else None


def credential(db: Connection, rows: Sequence[Any]) -> Credential | None:
    if not rows:
        return None
    first, grants = rows[0], [row for row in rows if row.role]
    groups = (
        first.groups if first.groups and first.groups_until and first.groups_until > now() else []
    )
    if groups:
        grants += db.execute(_BY_GROUPS, {"groups": groups})
    highest_last = sorted(grants, key=lambda grant: grant.role.rank)
    actor = Actor(
        id=first.id,
        name=first.name,
        kind=first.kind,
        admin=first.admin,
        memberships={grant.namespace: grant.role for grant in highest_last},
        only_namespace=first.only_namespace,
        at_most=first.at_most,
        expires_at=first.expires_at,
        token_id=first.token_id,
    )
    return Credential(actor, groups, first.last_used_at, first.fault)


def find_id(db: Connection, name: str) -> int | None:
    return db.execute(sa.select(users.c.id).where(users.c.name == name)).scalar()


def find(db: Connection, **having: str) -> User | None:
    """By what is unique: a name, an email, or an issuer and a subject."""
    row = db.execute(_USERS.filter_by(**having)).first()
    return User(**row._mapping) if row else None


def get(db: Connection, user_id: int) -> User:
    return User(**db.execute(_USERS.where(users.c.id == user_id)).one()._mapping)


def save(tx: Connection, name: str, **fields: Any) -> int:
    """Make or change a user. That also locks the row."""
    defaults = {"kind": "person", "admin": False, "created_at": now()}
    put(tx, users, {"name": name}, fields | {"name": name}, **defaults)
    return int(tx.execute(sa.select(users.c.id).where(users.c.name == name)).scalar_one())


def remove(tx: Connection, user_id: int) -> None:
    tx.execute(users.delete().where(users.c.id == user_id))


def page(db: Connection, window: Window, words: Sequence[str]) -> Page[User]:
    query = _USERS
    for word in words:
        query = query.where(
            users.c.name.contains(word, autoescape=True)
            | users.c.email.contains(word, autoescape=True)
        )
    return paged(db, query, users.c.name, window, User)


def add_token(tx: Connection, user_id: int, token_hash: str, **fields: Any) -> Token:
    row = {"user_id": user_id, "hash": token_hash, "created_at": now(), **fields}
    token_id = tx.execute(tokens.insert().returning(tokens.c.id), row).scalar_one()
    return Token(**tx.execute(_TOKENS.where(tokens.c.id == token_id)).one()._mapping)


def find_token(db: Connection, token_id: int) -> Token | None:
    row = db.execute(_TOKENS.where(tokens.c.id == token_id)).first()
    return Token(**row._mapping) if row else None


def token_page(db: Connection, user: str | None, window: Window) -> Page[Token]:
    query = _TOKENS.where(users.c.name == user) if user else _TOKENS
    return paged(db, query, tokens.c.id, window, Token, descending=True)


def token_family(db: Connection, token_id: int) -> list[Token]:
    return _with_descendants(db, tokens.c.id == token_id)


def tokens_of(db: Connection, user: str) -> list[Token]:
    """Those that a user holds or made."""
    return _with_descendants(db, (users.c.name == user) | (tokens.c.created_by == user))


def tokens_given_by(db: Connection, user: str) -> list[Token]:
    return _with_descendants(db, (users.c.name != user) & (tokens.c.created_by == user))


def tokens_narrowed_to(db: Connection, namespace: str) -> list[Token]:
    return _with_descendants(db, tokens.c.namespace == namespace)


def _with_descendants(db: Connection, wanted: sa.ColumnElement[bool]) -> list[Token]:
    """These tokens, those that they made, and so on; the oldest first."""
    family = sa.select(tokens.c.id).join_from(tokens, users).where(wanted).cte(recursive=True)
    family = family.union(sa.select(tokens.c.id).join(family, tokens.c.parent_id == family.c.id))
    query = _TOKENS.where(tokens.c.id.in_(sa.select(family.c.id))).order_by(tokens.c.id)
    return [Token(**row._mapping) for row in db.execute(query)]


def note_use(tx: Connection, token_id: int) -> None:
    tx.execute(tokens.update().where(tokens.c.id == token_id).values(last_used_at=now()))


def remove_token(tx: Connection, token_id: int) -> None:
    tx.execute(tokens.delete().where(tokens.c.id == token_id))


def remove_tokens_expired_before(tx: Connection, time: datetime) -> None:
    tx.execute(tokens.delete().where(tokens.c.expires_at < time))


def set_member(tx: Connection, namespace_id: int, user_id: int, role: Role) -> None:
    put(tx, members, {"user_id": user_id, "namespace_id": namespace_id}, {"role": role})


def find_member(db: Connection, namespace_id: int, user: str) -> Member | None:
    query = _MEMBERS.where(members.c.namespace_id == namespace_id, users.c.name == user)
    row = db.execute(query).first()
    return Member(**row._mapping) if row else None


def all_members(db: Connection, namespace_id: int) -> list[Member]:
    query = _MEMBERS.where(members.c.namespace_id == namespace_id)
    return [Member(**row._mapping) for row in db.execute(query)]


def remove_member(tx: Connection, namespace_id: int, user_id: int) -> None:
    tx.execute(members.delete().filter_by(namespace_id=namespace_id, user_id=user_id))


def member_page(db: Connection, namespace_id: int, window: Window) -> Page[Member]:
    query = _MEMBERS.where(members.c.namespace_id == namespace_id)
    return paged(db, query, users.c.name, window, Member)
