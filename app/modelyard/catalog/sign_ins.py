"""Browsers that are signed in, and links that sign one in. Only hashes are kept."""

from datetime import datetime

import sqlalchemy as sa

from modelyard.catalog import users as user_queries
from modelyard.catalog.database import Connection
from modelyard.catalog.tables import sign_ins, tokens, users
from modelyard.domain.clock import now

_BY_HASH = user_queries.credentials(
    sign_ins.join(users).outerjoin(tokens, tokens.c.id == sign_ins.c.token_id)
).where(
    sign_ins.c.hash == sa.bindparam("hash"),
    sign_ins.c.expires_at > sa.bindparam("now"),
    ~sign_ins.c.link,
)


def add(
    tx: Connection, digest: str, user_id: int, token_id: int | None, until: datetime, *, link: bool
) -> None:
    tx.execute(sign_ins.delete().where(sign_ins.c.expires_at < now()))
    row = {"user_id": user_id, "token_id": token_id, "expires_at": until, "link": link}
    tx.execute(sign_ins.insert(), row | {"hash": digest})


def find(db: Connection, digest: str) -> user_queries.Credential | None:
    rows = db.execute(_BY_HASH, {"hash": digest, "now": now()}).all()
    return user_queries.credential(db, rows)


def redeem(tx: Connection, link: str, digest: str, until: datetime) -> bool:
    """Turn a link into a sign-in with another secret."""
    unused = sign_ins.update().filter_by(hash=link, link=True).where(sign_ins.c.expires_at > now())
    return tx.execute(unused.values(hash=digest, link=False, expires_at=until)).rowcount > 0


def end_single_sign_on(tx: Connection, user_id: int) -> None:
    tx.execute(sign_ins.delete().filter_by(user_id=user_id, token_id=None))


def remove(tx: Connection, digest: str) -> None:
    tx.execute(sign_ins.delete().filter_by(hash=digest))


def remove_all(tx: Connection) -> None:
    tx.execute(sign_ins.delete())
