"""Models as the repositories that Hugging Face's client reads and creates."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from modelyard.catalog import models, namespaces, repositories, versions
from modelyard.catalog.contents import StoredFile
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import LATEST, ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.repositories import MAIN, LogEntry, Order, Refs, Snapshot
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, DamagedData, InvalidRequest, NotFound, Unsupported
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.versions import edits
from modelyard.services.versions.extents import read_extents


def choose_namespace(ctx: Context, actor: Actor, name: str) -> str:
    """For a model that is named without one: the user's own, or the only one they write to."""
    with ctx.db.read() as db:
        allowed = namespaces.scope(db, actor, Role.WRITER)
        writable = [each.name for each in namespaces.page(db, allowed, Window(2)).items]
        if actor.has(Role.WRITER, actor.name) and namespaces.find(db, actor.name):
            return actor.name
    if len(writable) != 1:
        raise InvalidRequest(
            f"say which namespace {name[:100]!r} is in, as in team/model; for a Trainer, set "
            "hub_model_id"
        )
    return writable[0]


def create(ctx: Context, actor: Actor, name: ModelName, *, private: bool) -> bool:
    """False if the model exists."""
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.WRITER, name.namespace)
        found = namespaces.find(db, name.namespace)
        if private and found and found.record.open:
            raise Unsupported(
                f"{name} cannot be private: everyone who is signed in can read {name.namespace}"
            )
        if models.find(db, name):
            return False
    with ctx.db.write() as tx:  # Those of a model that was deleted must not come back.
        if (model_id := models.find_id(tx, name)) and not models.find(tx, name):
            repositories.drop_waiting(tx, model_id)
    with suppress(Conflict):
        edits.create_model(ctx, actor, name, edits.Edit())
        return True
    return False


def resolve(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Ref:
    """The ref as the other services know it."""
    if ref != MAIN:
        return ref
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        return _ours(db, name, ref)


def _ours(db: Connection, name: ModelName, ref: Ref) -> Ref:
    return (repositories.main_number(db, name) or LATEST) if ref == MAIN else ref


def snapshot(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Snapshot:
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        try:
            return Snapshot.of(versions.get(db, name, _ours(db, name, ref)))
        except NotFound:
            if (waiting := _waiting(db, actor, name, ref)) is None:
                raise
    return Snapshot.waiting(file.info for file in waiting)


def waiting_file(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, path: str
) -> tuple[str, StoredFile] | None:
    """With the id of its snapshot. None if the ref is not that of a model without versions."""
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        if (waiting := _waiting(db, actor, name, ref)) is None:
            return None
    for file in waiting:
        if file.info.path == path:
            return Snapshot.waiting(each.info for each in waiting).id, file
    raise NotFound(f"{name} has no version yet, and no file {path!r}", missing="file")


def read(ctx: Context, name: ModelName, file: StoredFile) -> Iterator[memoryview]:
    """No manifest vouches for the extents, so the last piece waits for the file's SHA-256."""
    hasher = hashlib.sha256()
    for index, piece in enumerate(read_extents(ctx, name.namespace, file.extents), 1):
        hasher.update(piece)
        if index == len(file.extents) and hasher.hexdigest() != file.info.sha256:
            raise DamagedData(f"{file.info.path} is damaged; upload it again")
        yield piece


def _waiting(db: Connection, actor: Actor, name: ModelName, ref: Ref) -> list[StoredFile] | None:
    """They have passed no check, so they go only to those who could have sent them."""
    if models.get(db, name).latest is not None:
        return None
    writer = actor.has(Role.WRITER, name.namespace)
    files = repositories.waiting(db, models.visible_id(db, name)) if writer else []
    return files if ref in (MAIN, LATEST, Snapshot.waiting(f.info for f in files).id) else None


def refs(ctx: Context, actor: Actor, name: ModelName) -> Refs:
    main = snapshot(ctx, actor, name, MAIN)
    with ctx.db.read() as db:
        found = repositories.refs(db, models.visible_id(db, name))
    return Refs({MAIN: main.id, **found.branches}, found.labels)


def log(ctx: Context, actor: Actor, name: ModelName, ref: Ref, window: Window) -> Page[LogEntry]:
    if (version := snapshot(ctx, actor, name, ref).version) is None:
        return Page([], None)
    with ctx.db.read() as db:
        return repositories.log(db, models.visible_id(db, name), version.number, window)


def list_latest(
    ctx: Context, actor: Actor, author: str | None, words: list[str], order: Order, window: Window
) -> Page[Version]:
    with ctx.db.read() as db:
        allowed = namespaces.scope(db, actor)
        if author:
            found = namespaces.find(db, author)
            allowed = (
                {found.id: author} if found and (allowed is None or found.id in allowed) else {}
            )
        return repositories.latest_versions(db, allowed, words, order, window)
