"""Namespaces, models and their aliases."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.tables import aliases, models, namespaces, now, reservations, versions
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window
from modelyard.domain.versions import Model
from modelyard.errors import NotFound

_NAMESPACE = sa.select(namespaces.c.id).where(namespaces.c.name == sa.bindparam("name"))
_ID = sa.select(models.c.id).where(models.c.name == sa.bindparam("name"))
_VISIBLE_ID = _ID.where(models.c.latest.is_not(None))
_LOCK = _ID.with_for_update(key_share=True)
_NEXT_NUMBER = (
    models.update()
    .where(models.c.id == sa.bindparam("model"))
    .values(last_number=models.c.last_number + 1)
    .returning(models.c.last_number)
)
_SELECT = sa.select(
    *models.c["id", "name", "latest", "created_at", "updated_at"], *versions.c["format", "size"]
).join(versions, (versions.c.model_id == models.c.id) & (versions.c.number == models.c.latest))
_ALIASES = (
    sa.select(aliases.c.model_id, aliases.c.name, versions.c.number)
    .join(versions, versions.c.id == aliases.c.version_id)
    .where(aliases.c.model_id.in_(sa.bindparam("ids", expanding=True)))
    .order_by(aliases.c.name)
)


def ensure_namespace(tx: Connection, name: str) -> int:
    if (found := tx.scalar(_NAMESPACE, {"name": name})) is None:
        insert = upsert(tx, namespaces).values(name=name, created_at=now())
        tx.execute(insert.on_conflict_do_nothing())
        found = tx.scalar(_NAMESPACE, {"name": name})
    return int(found)


def find_id(db: Connection, name: ModelName) -> int | None:
    """Also of a model that has no visible version."""
    return db.execute(_ID, {"name": str(name)}).scalar()


def visible_id(db: Connection, name: ModelName) -> int:
    if (found := db.scalar(_VISIBLE_ID, {"name": str(name)})) is None:
        raise missing(name)
    return int(found)


def missing(name: ModelName) -> NotFound:
    return NotFound(f"there is no model {name}", missing="model")


def lock(tx: Connection, name: ModelName) -> int:
    """Every change to a model's versions or aliases takes this lock first."""
    if (found := tx.scalar(_LOCK, {"name": str(name)})) is None:
        raise missing(name)
    return int(found)


def lock_or_create(tx: Connection, namespace_id: int, name: ModelName) -> int:
    if (found := tx.scalar(_LOCK, {"name": str(name)})) is not None:
        return int(found)
    times = dict.fromkeys(("created_at", "updated_at"), now())
    row = {"namespace_id": namespace_id, "name": str(name), "last_number": 0, **times}
    tx.execute(upsert(tx, models).values(row).on_conflict_do_nothing())
    return lock(tx, name)


def take_number(tx: Connection, model_id: int) -> int:
    return int(tx.execute(_NEXT_NUMBER, {"model": model_id}).scalar_one())


def get(db: Connection, name: ModelName) -> Model:
    rows = db.execute(_SELECT.where(models.c.name == str(name))).all()
    if not rows:
        raise missing(name)
    return _records(db, rows)[0]


def page(db: Connection, window: Window, namespace: str | None) -> Page[Model]:
    query = _SELECT.order_by(models.c.name).limit(window.limit + 1)
    if after := window.after(str):
        query = query.where(models.c.name > after[0])
    if namespace:
        query = query.where(models.c.name > f"{namespace}/", models.c.name < f"{namespace}0")
    return window.page(db.execute(query).all(), lambda row: [row.name], lambda r: _records(db, r))


def _records(db: Connection, rows: Sequence[Any]) -> list[Model]:
    named: dict[int, dict[str, int]] = defaultdict(dict)
    for model_id, alias, number in db.execute(_ALIASES, {"ids": [row.id for row in rows]}):
        named[model_id][alias] = number
    return [
        Model(name, latest, format, size, named[model_id], created_at, updated_at)
        for model_id, name, latest, created_at, updated_at, format, size in rows
    ]


def alias_number(db: Connection, model_id: int, alias: str) -> int | None:
    query = sa.select(versions.c.number).join(aliases, aliases.c.version_id == versions.c.id)
    return db.execute(query.where(aliases.c.model_id == model_id, aliases.c.name == alias)).scalar()


def is_alias(db: Connection, model_id: int, name: str) -> bool:
    """Counts an alias that a push under way is about to set."""
    coming = sa.select(reservations.c.alias).join(versions).where(versions.c.model_id == model_id)
    return alias_number(db, model_id, name) is not None or name in db.scalars(coming).all()


def set_alias(tx: Connection, model_id: int, alias: str, version_id: int) -> None:
    insert = upsert(tx, aliases).values(model_id=model_id, name=alias, version_id=version_id)
    tx.execute(
        insert.on_conflict_do_update(
            index_elements=["model_id", "name"], set_={"version_id": version_id}
        )
    )
