"""What Hugging Face's client has sent and no version holds yet, and the lists that it reads."""

from collections.abc import Collection, Iterable
from datetime import datetime

import sqlalchemy as sa

from modelyard.catalog import versions as version_queries
from modelyard.catalog.contents import StoredFile
from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import unindexed
from modelyard.catalog.namespaces import Scope, within
from modelyard.catalog.tables import (
    aliases,
    chunks,
    files,
    lfs_objects,
    models,
    reservations,
    uploads,
    version_chunks,
    versions,
    waiting_files,
)
from modelyard.domain.chunks import Extent
from modelyard.domain.clock import now
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page, Window
from modelyard.domain.repositories import BRANCH_TAG, LfsObject, LogEntry, Order, Refs
from modelyard.domain.states import LIVE
from modelyard.domain.versions import FileInfo, Version

_OBJECTS = sa.select(*lfs_objects.c[LfsObject._fields]).join(uploads)
_DAMAGED = sa.exists().where(
    version_chunks.c.version_id == versions.c.id,
    version_chunks.c.chunk_id == chunks.c.id,
    ~chunks.c.stored,
)


def add_object(tx: Connection, model_id: int, new: LfsObject) -> None:
    tx.execute(lfs_objects.insert(), {**new._asdict(), "model_id": model_id})


def find_object(db: Connection, upload: str) -> tuple[LfsObject, ModelName] | None:
    query = _OBJECTS.add_columns(models.c.name).join(models, models.c.id == lfs_objects.c.model_id)
    row = db.execute(query.where(lfs_objects.c.id == upload, uploads.c.expires_at > now())).first()
    if row is None:
        return None
    return LfsObject(row.id, row.sha256, row.size, row.complete), ModelName.parse(row.name)


def objects(db: Connection, model_id: int, lasting: datetime) -> list[LfsObject]:
    """Those that do not expire before the time, with the complete ones last."""
    query = _OBJECTS.where(lfs_objects.c.model_id == model_id, uploads.c.expires_at > lasting)
    return [LfsObject(*row) for row in db.execute(query.order_by(lfs_objects.c.complete))]


def complete_object(tx: Connection, upload: str) -> bool:
    return tx.execute(lfs_objects.update().filter_by(id=upload).values(complete=True)).rowcount > 0


def object_bytes(db: Connection, namespace_id: int) -> int:
    query = sa.select(sa.func.coalesce(sa.func.sum(lfs_objects.c.size), 0)).join(models)
    return int(db.execute(query.where(models.c.namespace_id == namespace_id)).scalar_one())


def holders(db: Connection, model_id: int, sha256s: Collection[str]) -> dict[str, int]:
    """For each of these files that it has, the id of the model's newest undamaged version."""
    query = (
        sa.select(files.c.sha256, sa.func.max(versions.c.id))
        .join(versions)
        .where(versions.c.model_id == model_id, versions.c.state == LIVE, ~_DAMAGED)
        .where(files.c.sha256.in_(sha256s))
        .group_by(files.c.sha256)
    )
    return dict(db.execute(query).all())


def is_damaged(db: Connection, version_id: int) -> bool:
    query = sa.select(versions.c.id).where(versions.c.id == version_id, _DAMAGED)
    return db.scalar(query) is not None


def is_publishing(db: Connection, model_id: int, since: datetime) -> bool:
    """Whether a version of the model has its number, and is about to become visible."""
    query = sa.select(versions.c.id).join(reservations)
    query = query.where(versions.c.model_id == model_id, versions.c.created_at > since)
    return db.scalar(query.limit(1)) is not None


def waiting(db: Connection, model_id: int) -> list[StoredFile]:
    query = sa.select(waiting_files).filter_by(model_id=model_id)
    return [
        StoredFile(
            FileInfo(row.path, row.size, row.sha256, "side"), [Extent(*e) for e in row.extents]
        )
        for row in db.execute(query)
    ]


def add_waiting(tx: Connection, model_id: int, upload: str, added: Iterable[StoredFile]) -> None:
    owners = {"model_id": model_id, "upload_id": upload}
    rows = [
        {"path": info.path, "size": info.size, "sha256": info.sha256, "extents": runs, **owners}
        for info, runs in added
    ]
    tx.execute(waiting_files.insert(), rows)


def drop_waiting(tx: Connection, model_id: int) -> None:
    """With their upload go the rows, and the leases on their chunks."""
    held = sa.select(waiting_files.c.upload_id).filter_by(model_id=model_id)
    tx.execute(uploads.delete().where(uploads.c.id.in_(held)))


def main_number(db: Connection, model: ModelName) -> int | None:
    """None if the model has only versions of other branches, or none."""
    model_id = sa.select(models.c.id).filter_by(name=str(model)).scalar_subquery()
    query = sa.select(versions.c.number).filter_by(model_id=model_id)
    query = query.where(
        unindexed(versions.c.state) == LIVE, versions.c.tags[BRANCH_TAG].as_string().is_(None)
    )
    number: int | None = db.scalar(query.order_by(versions.c.number.desc()).limit(1))
    return number


def refs(db: Connection, model_id: int) -> Refs:
    live = versions.c.model_id == model_id, versions.c.state == LIVE
    aliased = sa.select(aliases.c.name, versions.c.public_id).join(versions)
    labelled = sa.select(versions.c.label, versions.c.public_id).where(versions.c.label != "")
    return Refs(
        *(
            dict(db.execute(query.where(*live)).all())
            for query in (aliased.order_by(aliases.c.name), labelled.order_by(versions.c.number))
        )
    )


def log(db: Connection, model_id: int, newest: int, window: Window) -> Page[LogEntry]:
    query = sa.select(*versions.c[LogEntry._fields]).filter_by(model_id=model_id)
    query = query.where(unindexed(versions.c.state) == LIVE, versions.c.number <= newest)
    if after := window.after(int):
        query = query.where(versions.c.number < after[0])
    rows = db.execute(query.order_by(versions.c.number.desc()).limit(window.limit + 1)).all()
    return window.page(rows, lambda row: [row.number], lambda found: [LogEntry(*r) for r in found])


def latest_versions(
    db: Connection, allowed: Scope, words: Iterable[str], order: Order, window: Window
) -> Page[Version]:
    """One for each model. Ids grow with time, so the newest come first when they are negated."""
    key = {"name": models.c.name, "changed": -versions.c.id, "created": -models.c.id}[order]
    query = (
        sa.select(versions.c.id, key.label("key"))
        .join(models, (versions.c.model_id == models.c.id) & (versions.c.number == models.c.latest))
        .where(within(models.c.namespace_id, allowed))
        .where(*(models.c.search_text.contains(word, autoescape=True) for word in words))
    )
    if after := window.after(str if order == "name" else int):
        query = query.where(key > after[0])
    return window.page(
        db.execute(query.order_by(key).limit(window.limit + 1)).all(),
        lambda row: [row.key],
        lambda rows: version_queries.load(db, [row.id for row in rows]),
    )
