"""Users, the hashes of their tokens, and their roles."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection, put
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import members, namespaces, tokens, users
from modelyard.domain.access import Actor, Member, Role, Token, User
from modelyard.domain.clock import now
from modelyard.domain.paging import Page, Window


def credentials(holders: sa.FromClause) -> sa.Select[*tuple[Any, ...]]:
    """Rows for `credential`, from a join that has users and tokens in it."""
    return sa.select(
        *users.c["id", "name", "kind", "admin"],
        *tokens.c["id", "namespace", "role", "expires_at", "last_used_at"],
        namespaces.c.name,
        members.c.role,
    ).select_from(holders.outerjoin(members, members.c.user_id == users.c.id).outerjoin(namespaces))


_BY_TOKEN = credentials(tokens.join(users)).where(tokens.c.hash == sa.bindparam("hash"))
_USERS = sa.select(*users.c[User.__slots__])
_TOKENS = sa.select(tokens.c.id, users.c.name, *tokens.c[Token.__slots__[2:]]).select_from(
    tokens.join(users)
)


class Credential(NamedTuple):
    actor: Actor
    token_id: int | None
    last_used_at: datetime | None


def find_by_token(db: Connection, token_hash: str) -> Credential | None:
    return credential(db.execute(_BY_TOKEN, {"hash": token_hash}).all())


def credential(rows: Sequence[Any]) -> Credential | None:
    if not rows:
        return None
    user_id, name, kind, admin, token_id, namespace, role, expires_at, used, *_ = rows[0]
    roles = {row[-2]: Role(row[-1]) for row in rows if row[-1]}
    actor = Actor(user_id, name, kind, admin, roles, namespace, role and Role(role), expires_at)
    return Credential(actor, token_id, used)


def find_id(db: Connection, name: str) -> int | None:
    return db.execute(sa.select(users.c.id).where(users.c.name == name)).scalar()


def name_by_email(db: Connection, email: str) -> str | None:
    return db.execute(sa.select(users.c.name).where(users.c.email == email)).scalar()


def get(db: Connection, user_id: int) -> User:
    return User(*db.execute(_USERS.where(users.c.id == user_id)).one())


def save(tx: Connection, name: str, **fields: Any) -> int:
    """Make or change a user. That also locks the row."""
    put(
        tx,
        users,
        {"name": name},
        fields | {"name": name},
        kind="person",
        admin=False,
        created_at=now(),
    )
    return int(tx.scalar(sa.select(users.c.id).where(users.c.name == name)) or 0)


def remove(tx: Connection, user_id: int) -> None:
    tx.execute(users.delete().where(users.c.id == user_id))


def page(db: Connection, window: Window) -> Page[User]:
    return paged(db, _USERS, users.c.name, window, User)


def add_token(tx: Connection, user_id: int, token_hash: str, **fields: Any) -> Token:
    row = {"user_id": user_id, "hash": token_hash, "created_at": now(), **fields}
    token_id = tx.execute(tokens.insert().returning(tokens.c.id), row).scalar_one()
    return _token(*tx.execute(_TOKENS.where(tokens.c.id == token_id)).one())


def find_token(db: Connection, token_id: int) -> Token | None:
    row = db.execute(_TOKENS.where(tokens.c.id == token_id)).first()
    return _token(*row) if row else None


def token_page(db: Connection, user: str | None, window: Window) -> Page[Token]:
    query = _TOKENS.where(users.c.name == user) if user else _TOKENS
    return paged(db, query, tokens.c.id, window, _token, descending=True)


def _token(
    id: int, user: str, name: str, namespace: str | None, role: str | None, *times: Any
) -> Token:
    return Token(id, user, name, namespace, Role(role) if role else None, *times)


def note_use(tx: Connection, token_id: int) -> None:
    tx.execute(tokens.update().where(tokens.c.id == token_id).values(last_used_at=now()))


def remove_token(tx: Connection, token_id: int) -> bool:
    return tx.execute(tokens.delete().where(tokens.c.id == token_id)).rowcount > 0


def remove_tokens_expired_before(tx: Connection, time: datetime) -> None:
    tx.execute(tokens.delete().where(tokens.c.expires_at < time))


def set_member(tx: Connection, namespace_id: int, user_id: int, role: Role) -> None:
    put(tx, members, {"user_id": user_id, "namespace_id": namespace_id}, {"role": role})


def remove_member(tx: Connection, namespace_id: int, user_id: int) -> bool:
    return (
        tx.execute(members.delete().filter_by(namespace_id=namespace_id, user_id=user_id)).rowcount
        > 0
    )


def member_page(db: Connection, namespace_id: int, window: Window) -> Page[Member]:
    query = sa.select(users.c.name, members.c.role).select_from(members.join(users))
    query = query.where(members.c.namespace_id == namespace_id)
    return paged(db, query, users.c.name, window, lambda name, role: Member(name, Role(role)))
