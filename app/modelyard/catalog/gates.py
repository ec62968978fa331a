"""Gates, and the approvals that they ask for."""

from typing import Any

import sqlalchemy as sa

from modelyard.catalog.database import Connection, put
from modelyard.catalog.tables import approvals, gates, models, versions
from modelyard.domain.clock import now
from modelyard.domain.gates import Approval, Gate, MetricRule, Rules
from modelyard.domain.names import ModelName
from modelyard.domain.states import PURGED

_GATES = sa.select(*gates.c[Gate.__slots__]).order_by(gates.c.alias, gates.c.model)
_GUARDING = _GATES.where(
    gates.c.namespace == sa.bindparam("namespace"),
    gates.c.model.in_(["", sa.bindparam("name")]),
    gates.c.alias == sa.bindparam("alias"),
)


def set_gate(tx: Connection, namespace: str, gate: Gate) -> None:
    key = {"namespace": namespace, "model": gate.model or "", "alias": gate.alias}
    put(tx, gates, key, {"rules": gate.rules})


def remove_gate(tx: Connection, namespace: str, model: str | None, alias: str) -> bool:
    found = gates.delete().filter_by(namespace=namespace, model=model or "", alias=alias)
    return tx.execute(found).rowcount > 0


def all_gates(db: Connection, namespace: str, model: str | None) -> list[Gate]:
    """Those of a namespace and all its models, or those that hold for one model."""
    query = _GATES.where(gates.c.namespace == namespace)
    return [
        _gate(*row)
        for row in db.execute(query.where(gates.c.model.in_(["", model])) if model else query)
    ]


def guarding(db: Connection, model: ModelName, alias: str) -> list[Rules]:
    wanted = {"namespace": model.namespace, "name": str(model), "alias": alias}
    return [_gate(*row).rules for row in db.execute(_GUARDING, wanted)]


def labelled(db: Connection, namespace_id: int, model: str | None, label: str) -> str | None:
    """A version that a gate's name would stand for, as its label."""
    query = sa.select(models.c.name, versions.c.number).join_from(models, versions)
    query = query.where(models.c.namespace_id == namespace_id, versions.c.label == label)
    query = query.where(versions.c.state != PURGED, models.c.name == model if model else sa.true())
    row = db.execute(query.limit(1)).first()
    return f"{row.name}@{row.number}" if row else None


def _gate(alias: str, model: str, rules: dict[str, Any]) -> Gate:
    rules["metrics"] = [MetricRule(**each) for each in rules["metrics"]]
    return Gate(alias, model or None, Rules(**rules))


def approve(tx: Connection, version_id: int, user: str, comment: str) -> None:
    put(
        tx, approvals, {"version_id": version_id, "user": user}, {"comment": comment, "time": now()}
    )


def withdraw_approval(tx: Connection, version_id: int, user: str) -> bool:
    return tx.execute(approvals.delete().filter_by(version_id=version_id, user=user)).rowcount > 0


def approvals_of(db: Connection, version_id: int) -> list[Approval]:
    query = sa.select(*approvals.c[Approval.__slots__]).where(approvals.c.version_id == version_id)
    return [Approval(*row) for row in db.execute(query.order_by(approvals.c.time))]


def approved_by(db: Connection, user: str) -> list[tuple[ModelName, int, int]]:
    """The model, id and number of each version, in the order in which models are locked."""
    query = sa.select(models.c.name, versions.c.id, versions.c.number).order_by(models.c.name)
    rows = db.execute(
        query.select_from(approvals.join(versions).join(models)).where(approvals.c.user == user)
    )
    return [(ModelName.parse(row.name), row.id, row.number) for row in rows]


def find(db: Connection, namespace: str, model: str | None, alias: str) -> Gate | None:
    row = db.execute(_GATES.filter_by(namespace=namespace, model=model or "", alias=alias)).first()
    return _gate(*row) if row else None
