"""The rules of retention."""

import sqlalchemy as sa

from modelyard.catalog.database import Connection, put
from modelyard.catalog.tables import retention
from modelyard.domain.retention import Retention


def set_retention(tx: Connection, namespace: str, rule: Retention) -> None:
    key = {"namespace": namespace, "model": rule.model or ""}
    put(tx, retention, key, {"keep_last": rule.keep_last, "keep_days": rule.keep_days})


def remove_retention(tx: Connection, namespace: str, model: str | None) -> bool:
    return (
        tx.execute(retention.delete().filter_by(namespace=namespace, model=model or "")).rowcount
        > 0
    )


def retention_rules(db: Connection, namespace: str | None = None) -> dict[str, list[Retention]]:
    query = sa.select(retention).order_by(retention.c.model)
    found: dict[str, list[Retention]] = {}
    for row in db.execute(query.where(retention.c.namespace == namespace) if namespace else query):
        found.setdefault(row.namespace, []).append(
            Retention(row.model or None, row.keep_last, row.keep_days)
        )
    return found
