"""Finding and reading visible versions."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from modelyard.catalog import models as model_queries
from modelyard.catalog import trash
from modelyard.catalog.database import Connection
from modelyard.catalog.tables import LIVE, PURGED, TRASHED, aliases, files, models, versions
from modelyard.domain.derivation import Derivation
from modelyard.domain.description import Port
from modelyard.domain.names import LATEST, ModelName, Ref
from modelyard.domain.options import InputShape, Source
from modelyard.domain.paging import Page, Window
from modelyard.domain.search import searchable_text
from modelyard.domain.versions import FileInfo, Version
from modelyard.errors import NotFound


class Located(NamedTuple):
    """A version that a ref was resolved to."""

    id: int
    model: ModelName
    number: int
    public_id: str
    format: str
    created_at: datetime

    def __str__(self) -> str:
        return f"{self.model}@{self.number}"


_REF: sa.BindParameter[Ref] = sa.bindparam("ref")
_IDS: sa.BindParameter[list[int]] = sa.bindparam("ids", expanding=True)
_LOCATE = (
    sa.select(*versions.c["id", "number", "public_id", "format", "created_at"])
    .select_from(versions.join(models))
    .where(models.c.name == sa.bindparam("model"), versions.c.state == LIVE)
)
_BY_NUMBER = _LOCATE.where(versions.c.number == _REF)
_LATEST = _LOCATE.where(versions.c.number == models.c.latest)
_BY_NAME = (
    _LOCATE.where(
        aliases.c.model_id == models.c.id,
        aliases.c.name == _REF,
        aliases.c.version_id == versions.c.id,
    ),
    _LOCATE.where(versions.c.label == _REF),
    _LOCATE.where(versions.c.public_id == _REF),
)
_LOAD = sa.select(versions, models.c.name).join(models).where(versions.c.id.in_(_IDS))
_FILES = (
    sa.select(*files.c["version_id", "path", "size", "sha256", "role"])
    .where(files.c.version_id.in_(_IDS))
    .order_by(files.c.version_id, files.c.folded_path)
)
_ALIASES = (
    sa.select(aliases.c.version_id, aliases.c.name)
    .where(aliases.c.version_id.in_(_IDS))
    .order_by(aliases.c.name)
)


def locate(db: Connection, name: ModelName, ref: Ref) -> Located:
    queries = (_LATEST,) if ref == LATEST else (_BY_NUMBER,) if isinstance(ref, int) else _BY_NAME
    for query in queries:
        if row := db.execute(query, {"model": str(name), "ref": ref}).first():
            return Located(row[0], name, *row[1:])
    model_id = model_queries.find_id(db, name)
    status = trash.find(db, model_id, ref) if model_id else None
    if status and status.state in (TRASHED, PURGED):
        where = "is in the trash" if status.state == TRASHED else "was purged"
        raise NotFound(f"{status} {where}", missing="version")
    model_queries.visible_id(db, name)
    kind = "version" if isinstance(ref, int) else "label or alias"
    raise NotFound(f"{name} has no {kind} {ref!r}", missing="version")


def label_number(db: Connection, model_id: int, label: str) -> int | None:
    """Of a version in any state, since a label is permanent."""
    query = sa.select(versions.c.number).where(versions.c.model_id == model_id)
    return db.execute(query.where(versions.c.label == label)).scalar()


def input_shapes(db: Connection, version_id: int) -> list[InputShape]:
    found = db.scalar(sa.select(versions.c.input_shapes).where(versions.c.id == version_id))
    return [tuple(shape) for shape in found or ()]


def page(db: Connection, name: ModelName, window: Window) -> Page[Version]:
    """Newest first."""
    query = (
        sa.select(versions.c.id, versions.c.number)
        .where(
            versions.c.model_id == model_queries.visible_id(db, name),
            versions.c.state.concat("") == LIVE,
        )
        .order_by(versions.c.number.desc())
        .limit(window.limit + 1)
    )
    if after := window.after(int):
        query = query.where(versions.c.number < after[0])
    rows = db.execute(query).all()
    return window.page(rows, lambda row: [row.number], lambda r: load(db, [row.id for row in r]))


def load(db: Connection, ids: Sequence[int]) -> list[Version]:
    """In the order of `ids`."""
    wanted = {"ids": ids}
    listed: dict[int, list[FileInfo]] = defaultdict(list)
    for version_id, *info in db.execute(_FILES, wanted):
        listed[version_id].append(FileInfo(*info))
    named: dict[int, list[str]] = defaultdict(list)
    for version_id, alias in db.execute(_ALIASES, wanted):
        named[version_id].append(alias)
    found = {
        row.id: Version(
            id=row.public_id,
            model=row.name,
            number=row.number,
            label=row.label,
            aliases=named[row.id],
            format=row.format,
            parameter_count=row.parameter_count,
            fingerprint=row.fingerprint,
            inspected=row.inspected,
            non_finite_count=row.non_finite_count,
            inputs=row.inputs and [Port(**port) for port in row.inputs],
            outputs=row.outputs and [Port(**port) for port in row.outputs],
            declared=row.declared,
            details=row.details,
            warnings=row.warnings,
            size=row.size,
            files=listed[row.id],
            description=row.description,
            tags=row.tags,
            metrics=row.metrics,
            derivation=row.derivation and Derivation(**row.derivation),
            source=row.source and Source(**row.source),
            created_at=row.created_at,
            created_by=row.created_by,
        )
        for row in db.execute(_LOAD, wanted)
    }
    return [found[version_id] for version_id in ids]


def update_metadata(tx: Connection, version_id: int, version: Version) -> None:
    fields = {name: getattr(version, name) for name in ("description", "tags", "metrics")}
    update = versions.update().where(versions.c.id == version_id)
    tx.execute(update.values(fields | {"search_text": searchable_text(version)}))


def any_exist(db: Connection) -> bool:
    return db.scalar(sa.select(versions.c.id).limit(1)) is not None


def metric_series(
    db: Connection, model_id: int, metric: str, last: int, count: int
) -> list[tuple[int, float]]:
    """By number, among so many versions up to the number `last`."""
    query = (
        sa.select(versions.c.number, versions.c.metrics)
        .where(versions.c.model_id == model_id, versions.c.state.concat("") == LIVE)
        .where(versions.c.number <= last)
        .order_by(versions.c.number.desc())
    )
    rows = db.execute(query.limit(count)).all()
    return [(number, found[metric]) for number, found in reversed(rows) if metric in found]
