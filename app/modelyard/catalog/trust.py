"""OIDC issuers, the rules under which their tokens are trusted, and the tokens already used."""

from datetime import datetime

import sqlalchemy as sa

from modelyard.catalog.database import Connection, put, upsert
from modelyard.catalog.paging import paged
from modelyard.catalog.tables import issuers, members, trust_rules, used_once, users
from modelyard.catalog.users import role_in
from modelyard.domain.access import Issuer, TrustRule
from modelyard.domain.clock import now
from modelyard.domain.paging import Page, Window

_RULES = (
    sa.select(*trust_rules.c["name", "issuer", "audience", "claims"], role_in(members))
    .join(members, members.c.user_id == trust_rules.c.user_id)
    .where(members.c.namespace_id == trust_rules.c.namespace_id)
)


def set_issuer(tx: Connection, issuer: Issuer) -> None:
    put(tx, issuers, {"name": issuer.name}, {"url": issuer.url})


def remove_issuer(tx: Connection, name: str) -> None:
    tx.execute(issuers.delete().where(issuers.c.name == name))


def all_issuers(db: Connection) -> dict[str, Issuer]:
    return {row.name: Issuer(**row._mapping) for row in db.execute(sa.select(issuers))}


def issuer_page(db: Connection, window: Window) -> Page[Issuer]:
    return paged(db, sa.select(*issuers.c[Issuer.__slots__]), issuers.c.name, window, Issuer)


def set_rule(tx: Connection, namespace_id: int, user_id: int, rule: TrustRule) -> None:
    fields = {name: getattr(rule, name) for name in ("name", "issuer", "audience", "claims")}
    put(tx, trust_rules, {"user_id": user_id}, fields | {"namespace_id": namespace_id})


def rules(db: Connection, namespace_id: int) -> list[TrustRule]:
    query = _RULES.where(trust_rules.c.namespace_id == namespace_id).order_by(trust_rules.c.name)
    return [TrustRule(**row._mapping) for row in db.execute(query)]


def accounts_trusting(db: Connection, issuer: str) -> list[str]:
    query = sa.select(users.c.name).join_from(trust_rules, users)
    return list(db.scalars(query.where(trust_rules.c.issuer == issuer)))


def use_once(tx: Connection, digest: str, expires_at: datetime) -> bool:
    """False if it was used before."""
    insert = upsert(tx, used_once).values(digest=digest, expires_at=expires_at)
    return (
        tx.execute(insert.on_conflict_do_nothing().returning(used_once.c.digest)).first()
        is not None
    )


def forget_expired(tx: Connection) -> None:
    tx.execute(used_once.delete().where(used_once.c.expires_at < now()))
