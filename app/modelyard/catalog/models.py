"""Models, and the lock that orders all changes to one."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from modelyard.catalog.database import Connection, upsert
from modelyard.catalog.expressions import among, unindexed
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.tables import aliases, models, versions
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window
from modelyard.domain.search import fold
from modelyard.domain.states import LIVE
from modelyard.domain.versions import Model
from modelyard.errors import NotFound

_MODEL: sa.BindParameter[int] = sa.bindparam("model")
_ID = sa.select(models.c.id).where(models.c.name == sa.bindparam("name"))
_VISIBLE = models.c.latest.is_not(None) | models.c.created
_VISIBLE_ID = _ID.where(_VISIBLE)
_LOCK = _ID.with_for_update(key_share=True)
_UPDATE = models.update().where(models.c.id == _MODEL)
_NEXT_NUMBER = _UPDATE.values(last_number=models.c.last_number + 1).returning(models.c.last_number)
_TOUCH = _UPDATE.values(
    updated_at=sa.bindparam("time"),
    latest=sa.select(versions.c.number)
    .where(versions.c.model_id == _MODEL, unindexed(versions.c.state) == LIVE)
    .order_by(versions.c.number.desc())
    .limit(1)
    .scalar_subquery(),
)
_SELECT = (
    sa.select(
        *models.c["id", "name", "description", "latest", "tags", "created_at", "updated_at"],
        *versions.c["format", "size", "parameter_count", "license", "task"],
    )
    .outerjoin(
        versions, (versions.c.model_id == models.c.id) & (versions.c.number == models.c.latest)
    )
    .where(_VISIBLE)
)
_COPIED = [name for name in Model.__slots__ if name != "aliases"]
_ALIASES = (
    sa.select(aliases.c.model_id, aliases.c.name, versions.c.number)
    .join(versions, versions.c.id == aliases.c.version_id)
    .where(among(aliases.c.model_id))
    .order_by(aliases.c.name)
)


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
    row = {
        **dict.fromkeys(("name", "search_text"), str(name)),
        **dict.fromkeys(("created_at", "updated_at"), now()),
        "namespace_id": namespace_id,
        "description": "",
        "last_number": 0,
    }
    tx.execute(upsert(tx, models).on_conflict_do_nothing(), row)
    return lock(tx, name)


def take_number(tx: Connection, model_id: int) -> int:
    return int(tx.execute(_NEXT_NUMBER, {"model": model_id}).scalar_one())


def note_number_taken(tx: Connection, model_id: int, number: int) -> None:
    behind = _UPDATE.where(models.c.last_number < number)
    tx.execute(behind.values(last_number=number), {"model": model_id})


def note_created_at(tx: Connection, model_id: int, time: datetime) -> None:
    """A model is as old as its oldest version."""
    younger = _UPDATE.where(models.c.created_at > time)
    tx.execute(younger.values(created_at=time), {"model": model_id})


def touch(tx: Connection, model_id: int) -> None:
    """Note a change, and find the latest version anew."""
    tx.execute(_TOUCH, {"model": model_id, "time": now()})


def describe(
    tx: Connection, model_id: int, name: ModelName, description: str, tags: dict[str, str]
) -> None:
    text = fold("\n".join([str(name), description, *(f"{k}={v}" for k, v in tags.items())]))
    fields = {"description": description, "tags": tags, "search_text": text}
    tx.execute(_UPDATE.values(fields), {"model": model_id})


def set_created(tx: Connection, model_id: int, created: bool) -> None:
    """A model that was created by itself exists until it is deleted, even with no version."""
    tx.execute(_UPDATE.values(created=created), {"model": model_id})


def all_ids(db: Connection, namespace: str | None = None) -> dict[ModelName, int]:
    query = sa.select(models.c.name, models.c.id).order_by(models.c.name)
    rows = db.execute(query.where(*_in_namespace(namespace)))
    return {ModelName(*name.split("/")): model_id for name, model_id in rows}


def find(db: Connection, name: ModelName) -> Model | None:
    rows = db.execute(_SELECT.where(models.c.name == str(name))).all()
    return _records(db, rows)[0] if rows else None


def get(db: Connection, name: ModelName) -> Model:
    if (found := find(db, name)) is None:
        raise missing(name)
    return found


def load(db: Connection, ids: Sequence[int]) -> list[Model]:
    """In the order of `ids`."""
    found = {row.id: row for row in db.execute(_SELECT.where(among(models.c.id, ids)))}
    return _records(db, [found[model_id] for model_id in ids if model_id in found])


def page(
    db: Connection,
    allowed: Scope,
    window: Window,
    namespace: str | None,
    words: list[str],
    *,
    empty: bool = False,
) -> Page[Model]:
    """`empty` includes the models that have no version."""
    query = _SELECT.where(within(models.c.namespace_id, allowed), *_in_namespace(namespace))
    if not empty:
        query = query.where(models.c.latest.is_not(None))
    for word in words:
        query = query.where(models.c.search_text.contains(word, autoescape=True))
    if after := window.after(str):
        query = query.where(models.c.name > after[0])
    rows = db.execute(query.order_by(models.c.name).limit(window.limit + 1)).all()
    return window.page(rows, lambda row: [row.name], lambda found: _records(db, found))


def _in_namespace(namespace: str | None) -> list[sa.ColumnElement[bool]]:
    return [models.c.name > f"{namespace}/", models.c.name < f"{namespace}0"] if namespace else []


def _records(db: Connection, rows: Sequence[Any]) -> list[Model]:
    named: dict[int, dict[str, int]] = defaultdict(dict)
    for model_id, alias, number in db.execute(_ALIASES, {"ids": [row.id for row in rows]}):
        named[model_id][alias] = number
    return [
        Model(**{name: row._mapping[name] for name in _COPIED}, aliases=named[row.id])
        for row in rows
    ]
