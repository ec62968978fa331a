"""The state of what an event is about, as the journal keeps it. It has no ids and no secrets.

A subject is `user:NAME`, `namespace:NAME`, `issuers:`, `model:NAME` or `version:NAME@NUMBER`.
Aliases are none, since their events say all.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from modelyard.catalog import edits, models, tables, trash, versions
from modelyard.catalog.database import Connection, put, upsert
from modelyard.domain.clock import now
from modelyard.domain.events import Event
from modelyard.domain.names import ModelName, parse_version
from modelyard.domain.states import LIVE, TRASHED

State = dict[str, Any]

SECRETS = {"tokens": tables.tokens, "webhooks": tables.webhooks}
"""These are listed only by the time at which each was made, which is enough to end one."""

_OF_USER = {"members": tables.members, "trust_rules": tables.trust_rules}
_OF_NAMESPACE = {"gates": tables.gates, "retention": tables.retention}
_GRANTS = ("members", "trust_rules", "approvals")
_VERSION_CHANGES = ("edited", "approved", "approval_withdrawn", "inspected")


def of(events: Iterable[Event]) -> Iterator[str]:
    for event in events:
        noun, _, verb = event.type.partition(".")
        if noun == "version" and verb in _VERSION_CHANGES:
            yield f"version:{event.model}@{event.version}"
        elif noun == "model":
            yield f"model:{event.model}"
        elif noun == "issuer":
            yield "issuers:"
        elif noun == "trust_rule":
            yield f"user:ci:{event.namespace}/{event.data['name']}"
        elif noun in ("user", "member", "token") and "user" in event.data:
            yield f"user:{event.data['user']}"
        elif noun in ("namespace", "gate", "retention", "group", "webhook"):
            yield f"namespace:{event.namespace}"


def read(db: Connection, subject: str) -> State | None:
    kind, _, name = subject.partition(":")
    state: State | None = to_jsonable_python(_KINDS[kind][0](db, name))
    return state


def write(tx: Connection, subject: str, state: State | None, as_of: datetime) -> None:
    """Give a subject the state that it had at a time. Tokens and webhooks made since then stay."""
    kind, _, name = subject.partition(":")
    _KINDS[kind][1](tx, name, state, as_of)


def merge(before: State, ours: State | None, theirs: State | None) -> State | None:
    """Two changes of one state. Where they clash, a removal wins, and then ours."""
    if ours is None or theirs is None:
        return None
    merged = dict(theirs)
    for key in ours.keys() - SECRETS.keys():
        if ours[key] != before.get(key):
            clash = key in _GRANTS and theirs.get(key) != before.get(key)
            merged[key] = (
                [each for each in ours[key] if each in theirs[key]] if clash else ours[key]
            )
    return merged


def _read_user(db: Connection, name: str) -> State | None:
    user = db.execute(sa.select(tables.users).filter_by(name=name)).first()
    if user is None:
        return None
    parts = {key: _rows(db, table, user_id=user.id) for key, table in _OF_USER.items()}
    tokens = _times(db, "tokens", user_id=user.id)
    return _fields(user._mapping, "groups_until") | parts | {"tokens": tokens}


def _write_user(tx: Connection, name: str, state: State | None, as_of: datetime) -> None:
    users = tables.users
    if state is None:
        tx.execute(users.delete().filter_by(name=name))
        return
    row = _row(tx, users, state)
    for unique in (["email"], ["issuer", "subject"]):
        # It may have passed from another user, whose own state follows.
        if all((held := {column: row.get(column) for column in unique}).values()):
            tx.execute(users.update().filter_by(**held).values(dict.fromkeys(held)))
    put(tx, users, {"name": name}, row)
    user_id = tx.scalar(sa.select(users.c.id).filter_by(name=name))
    for part, table in _OF_USER.items():
        _set_rows(tx, table, state[part], user_id=user_id)
    _end_others(tx, "tokens", state, as_of, user_id=user_id)


def _read_namespace(db: Connection, name: str) -> State | None:
    found = db.execute(sa.select(tables.namespaces).filter_by(name=name)).first()
    if found is None:
        return None
    parts = {key: _rows(db, table, namespace=name) for key, table in _OF_NAMESPACE.items()}
    parts["groups"] = _rows(db, tables.group_roles, namespace_id=found.id)
    hooks = _times(db, "webhooks", namespace_id=found.id)
    return _fields(found._mapping) | parts | {"webhooks": hooks}


def _write_namespace(tx: Connection, name: str, state: State | None, as_of: datetime) -> None:
    if state is None:
        return
    namespace_id = adopt_namespace(tx, name)
    put(tx, tables.namespaces, {"name": name}, _row(tx, tables.namespaces, state))
    for part, table in _OF_NAMESPACE.items():
        _set_rows(tx, table, state[part], namespace=name)
    _set_rows(tx, tables.group_roles, state["groups"], namespace_id=namespace_id)
    _end_others(tx, "webhooks", state, as_of, namespace_id=namespace_id)


def _read_issuers(db: Connection, _: str) -> State:
    return {"issuers": _rows(db, tables.issuers)}


def _write_issuers(tx: Connection, _: str, state: State | None, as_of: datetime) -> None:
    _set_rows(tx, tables.issuers, state["issuers"] if state else [])


def _read_model(db: Connection, name: str) -> State | None:
    query = sa.select(*tables.models.c["description", "tags", "created"]).filter_by(name=name)
    row = db.execute(query).first()
    return _fields(row._mapping) if row else None


def _write_model(tx: Connection, text: str, state: State | None, as_of: datetime) -> None:
    if state:
        name = ModelName.parse(text)
        model_id = models.lock_or_create(tx, adopt_namespace(tx, name.namespace), name)
        models.describe(tx, model_id, name, state["description"], state["tags"])
        models.set_created(tx, model_id, state["created"])


def _kept_version(db: Connection, name: str) -> int | None:
    status = trash.named(db, *parse_version(name))
    return status.id if status and status.state in (LIVE, TRASHED) else None


def _read_version(db: Connection, name: str) -> State | None:
    if (version_id := _kept_version(db, name)) is None:
        return None
    said = tables.versions.c["description", "tags", "metrics", "format"]
    row = db.execute(sa.select(*said).filter_by(id=version_id)).one()
    return _fields(row._mapping) | {"approvals": _rows(db, tables.approvals, version_id=version_id)}


def _write_version(tx: Connection, name: str, state: State | None, as_of: datetime) -> None:
    """The format is left to the caller, who must read the files for it."""
    if state and (version_id := _kept_version(tx, name)):
        said = {key: state[key] for key in ("description", "tags", "metrics")}
        old = versions.load_one(tx, version_id)
        edits.apply(tx, version_id, old, replace(old, **said))
        _set_rows(tx, tables.approvals, state["approvals"], version_id=version_id)


_KINDS: dict[str, tuple[Any, Any]] = {
    "user": (_read_user, _write_user),
    "namespace": (_read_namespace, _write_namespace),
    "issuers": (_read_issuers, _write_issuers),
    "model": (_read_model, _write_model),
    "version": (_read_version, _write_version),
}


def adopt_namespace(tx: Connection, name: str) -> int:
    """The id of a namespace that the store names, whether or not it was removed since."""
    row = {"name": name, "open": False, "created_at": now()}
    tx.execute(upsert(tx, tables.namespaces).on_conflict_do_nothing(), row)
    return int(tx.execute(sa.select(tables.namespaces.c.id).filter_by(name=name)).scalar_one())


def _fields(row: Mapping[Any, Any], *without: str) -> State:
    return {str(name): value for name, value in row.items() if name not in ("id", *without)}


def _rows(db: Connection, table: sa.Table, **owner: object) -> list[State]:
    """In an order that does not depend on ids, and with a namespace by its name."""
    query = sa.select(table).filter_by(**owner)
    if "namespace_id" in table.c and "namespace_id" not in owner:
        query = query.add_columns(tables.namespaces.c.name.label("namespace"))
        query = query.join(tables.namespaces).order_by(tables.namespaces.c.name)
    rows = db.execute(query.order_by(*table.primary_key)).mappings()
    return [_fields(row, "namespace_id", *owner) for row in rows]


def _row(tx: Connection, table: sa.Table, fields: State) -> State:
    row = {name: value for name, value in fields.items() if name in table.c}
    for name, value in row.items():
        if value and isinstance(table.c[name].type, tables.Time):
            row[name] = datetime.fromisoformat(value)
    if "namespace_id" in table.c and "namespace" in fields:
        row["namespace_id"] = adopt_namespace(tx, fields["namespace"])
    return row


def _set_rows(tx: Connection, table: sa.Table, rows: list[State], **owner: object) -> None:
    tx.execute(table.delete().filter_by(**owner))
    for fields in rows:
        tx.execute(table.insert(), _row(tx, table, fields) | owner)


def _times(db: Connection, secret: str, **owner: object) -> list[datetime]:
    made = SECRETS[secret].c.created_at
    return list(db.scalars(sa.select(made).filter_by(**owner).order_by(made)))


def _end_others(
    tx: Connection, secret: str, state: State, as_of: datetime, **owner: object
) -> None:
    table, kept = SECRETS[secret], set(map(datetime.fromisoformat, state[secret]))
    ended = [time for time in _times(tx, secret, **owner) if time < as_of and time not in kept]
    tx.execute(table.delete().filter_by(**owner).where(table.c.created_at.in_(ended)))
