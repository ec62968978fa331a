"""Users and the hashes of their tokens."""

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.tables import now, tokens, users
from modelyard.domain.access import Actor

_BY_TOKEN = (
    sa.select(users.c.id, users.c.name, users.c.admin)
    .join(tokens)
    .where(tokens.c.hash == sa.bindparam("hash"))
)


def find_by_token(db: Connection, token_hash: str) -> Actor | None:
    row = db.execute(_BY_TOKEN, {"hash": token_hash}).first()
    return Actor(*row) if row else None


def lock_admin(tx: Connection, name: str) -> int:
    insert = upsert(tx, users).values(name=name, admin=True, created_at=now())
    locking = insert.on_conflict_do_update(index_elements=["name"], set_={"admin": True})
    return int(tx.execute(locking.returning(users.c.id)).scalar_one())


def token_hashes(db: Connection, user_id: int, name: str) -> list[str]:
    named = sa.select(tokens.c.hash).where(tokens.c.user_id == user_id, tokens.c.name == name)
    return list(db.scalars(named))


def replace_token(tx: Connection, user_id: int, name: str, token_hash: str) -> None:
    tx.execute(tokens.delete().where(tokens.c.user_id == user_id, tokens.c.name == name))
    tx.execute(
        tokens.insert().values(user_id=user_id, name=name, hash=token_hash, created_at=now())
    )
