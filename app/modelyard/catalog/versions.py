"""Finding and reading visible versions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import failures, seals, trash
from modelyard.catalog import models as model_queries
from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import among, json_list, unindexed
from modelyard.catalog.tables import aliases, models, versions
from modelyard.domain.derivation import Derivation
from modelyard.domain.description import Card, Port
from modelyard.domain.names import LATEST, ModelName, Ref
from modelyard.domain.options import InputShape, Source
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE, PURGED, TRASHED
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
_ALIASES = (
    sa.select(sa.func.aggregate_strings(aliases.c.name, " "))
    .where(aliases.c.version_id == versions.c.id)
    .correlate(versions)
    .scalar_subquery()
)
_STORED = [name for name in Version.__dataclass_fields__ if name in versions.c and name != "id"]
_JSON = [name for name in _STORED if isinstance(versions.c[name].type, sa.JSON)]
_PLAIN = [name for name in _STORED if name not in _JSON]
_WHOLE = sa.select(
    json_list(list(versions.c[*_JSON])).label("documents"),
    *versions.c[*_PLAIN, "public_id", "id"],
    models.c.name.label("model"),
    _ALIASES.label("aliases"),
)
_LOAD = _WHOLE.select_from(versions.join(models)).where(among(versions.c.id))
_LOAD_ONE = _WHOLE.select_from(versions.join(models)).where(versions.c.id == sa.bindparam("id"))

_Query = sa.Select[*tuple[Any, ...]]


def _by_ref(columns: _Query) -> dict[str, list[_Query]]:
    """For each kind of ref, the queries to try in turn."""
    query = columns.select_from(versions.join(models))
    query = query.where(models.c.name == sa.bindparam("model"), versions.c.state == LIVE)
    aliased = aliases.c.model_id == models.c.id, aliases.c.version_id == versions.c.id
    return {
        "latest": [query.where(versions.c.number == models.c.latest)],
        "number": [query.where(versions.c.number == _REF)],
        "name": [
            query.add_columns(aliases.c.seal).where(aliases.c.name == _REF, *aliased),
            query.where(versions.c.label == _REF),
            query.where(versions.c.public_id == _REF),
        ],
    }


_LOCATE = _by_ref(sa.select(*versions.c["id", "number", "public_id", "format", "created_at"]))
_GET = _by_ref(_WHOLE)
_LABELLED = sa.select(versions.c.number).filter_by(model_id=sa.bindparam("model"), label=_REF)


def locate(db: Connection, name: ModelName, ref: Ref) -> Located:
    row = _find(db, _LOCATE, name, ref)
    return Located(row.id, name, row.number, row.public_id, row.format, row.created_at)


def get(db: Connection, name: ModelName, ref: Ref) -> Version:
    return _version(_find(db, _GET, name, ref))


def _find(db: Connection, queries: dict[str, list[_Query]], name: ModelName, ref: Ref) -> Any:
    for query in queries[
        "latest" if ref == LATEST else "number" if isinstance(ref, int) else "name"
    ]:
        if row := db.execute(query, {"model": str(name), "ref": ref}).first():
            if "seal" in row._fields and row.seal != seals.of_alias(
                str(name), row.number, str(ref)
            ):
                raise seals.broken(f"{name}@{ref}")
            return row
    status = trash.named(db, name, ref)
    if status and status.state in (TRASHED, PURGED):
        where = "is in the trash" if status.state == TRASHED else "was purged"
        raise NotFound(
            f"{status} {where}", missing="version", state=status.state, number=status.number
        )
    model_queries.visible_id(db, name)
    kind = "version" if isinstance(ref, int) else "label or alias"
    raise NotFound(f"{name} has no {kind} {ref!r}", missing="version")


def label_number(db: Connection, model_id: int, label: str) -> int | None:
    """Of a version in any state, since a label is permanent."""
    return db.execute(_LABELLED, {"model": model_id, "ref": label}).scalar()


def input_shapes(db: Connection, version_id: int) -> list[InputShape]:
    found = db.scalar(sa.select(versions.c.input_shapes).where(versions.c.id == version_id))
    return [tuple(shape) for shape in found or ()]


def page(db: Connection, name: ModelName, window: Window) -> Page[Version]:
    """Newest first."""
    query = (
        sa.select(versions.c.id, versions.c.number)
        .where(
            versions.c.model_id == model_queries.visible_id(db, name),
            unindexed(versions.c.state) == LIVE,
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
    found = {row.id: _version(row) for row in db.execute(_LOAD, {"ids": ids}).all()}
    return [found[version_id] for version_id in ids]


def load_one(db: Connection, version_id: int) -> Version:
    return _version(db.execute(_LOAD_ONE, {"id": version_id}).one())


def _version(row: Any) -> Version:
    columns = row._mapping
    fields = dict(zip(_JSON, failures.parse_json(columns["documents"]), strict=True))
    fields |= {name: columns[name] for name in (*_PLAIN, "model")}
    fields |= {"id": columns["public_id"], "aliases": sorted((columns["aliases"] or "").split())}
    fields["card"] = fields["card"] and Card(**fields["card"])
    for name, kind in (("files", FileInfo), ("inputs", Port), ("outputs", Port)):
        fields[name] = fields[name] and [kind(**each) for each in fields[name]]
    fields["derivation"] = fields["derivation"] and Derivation(**fields["derivation"])
    fields["source"] = fields["source"] and Source(**fields["source"])
    return Version(**fields)


def has_id(db: Connection, public_id: str) -> bool:
    return db.scalar(sa.select(versions.c.id).filter_by(public_id=public_id)) is not None


def any_exist(db: Connection) -> bool:
    return db.scalar(sa.select(versions.c.id).limit(1)) is not None
