"""What is inside a version: its files, layers and tensors."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog import seals
from modelyard.catalog.database import Connection
from modelyard.catalog.tables import files, layers, models, tensors, versions
from modelyard.domain.chunks import Extent
from modelyard.domain.description import Description, Edge, Layer, Placement, Tensor
from modelyard.domain.paging import Page, Window
from modelyard.domain.paths import fold_path
from modelyard.domain.versions import FileInfo, FileRole, Version
from modelyard.errors import NotFound

_BATCH = 2000
_LAYER_FIELDS = Layer.__slots__
_TENSOR_FIELDS = Tensor.__slots__
_VERSION: sa.BindParameter[int] = sa.bindparam("version")
_OWNER = models.c.name.label("model"), versions.c.number
_COUNTS = (
    sa.select(
        *_OWNER, sa.func.json_array_length(versions.c.files).label("files"), versions.c.tensor_count
    )
    .select_from(versions.join(models))
    .where(versions.c.id == _VERSION)
)
_FILES = (
    sa.select(files, *_OWNER)
    .select_from(files.join(versions).join(models))
    .where(files.c.version_id == _VERSION)
    .order_by(files.c.folded_path)
)
_FILE = _FILES.where(files.c.folded_path == sa.bindparam("path"))
_LAYERS = (
    sa.select(*layers.c[_LAYER_FIELDS], layers.c.position)
    .where(layers.c.version_id == _VERSION)
    .order_by(layers.c.position)
)
_TENSORS = (
    sa.select(tensors, *_OWNER)
    .select_from(tensors.join(versions).join(models))
    .where(tensors.c.version_id == _VERSION)
)
_BY_HASH = _TENSORS.where(tensors.c.name_hash == sa.bindparam("hash"))


class StoredFile(NamedTuple):
    info: FileInfo
    extents: list[Extent]


class StoredTensor(NamedTuple):
    info: Tensor
    placement: Placement


def insert(
    tx: Connection,
    version_id: int,
    version: Version,
    extents: Mapping[str, list[Extent]],
    description: Description,
) -> None:
    file_rows = [
        _row(version_id, info, folded_path=fold_path(info.path), extents=extents[info.path])
        for info in version.files
    ]
    for fields in file_rows:
        fields["seal"] = seals.of_file(version.model, version.number, fields)
    for table, rows in (
        (files, file_rows),
        (layers, layer_rows(version_id, description)),
        (tensors, tensor_rows(version_id, version, description)),
    ):
        if rows:
            tx.execute(table.insert(), rows)


def layer_rows(version_id: int, description: Description, start: int = 0) -> list[dict[str, Any]]:
    return [
        _row(version_id, each, position=at) for at, each in enumerate(description.layers, start)
    ]


def tensor_rows(
    version_id: int, version: Version, description: Description, start: int = 0
) -> list[dict[str, Any]]:
    rows = [
        _row(
            version_id,
            each,
            position=at,
            name_hash=_hash(each.name),
            placement=description.placements[each.name],
        )
        for at, each in enumerate(description.tensors, start)
    ]
    for fields in rows:
        fields["seal"] = seals.of_tensor(version.model, version.number, fields)
    return rows


def _row(version_id: int, item: FileInfo | Layer | Tensor, **more: Any) -> dict[str, Any]:
    fields = {name: getattr(item, name) for name in item.__slots__}
    return {"version_id": version_id, **fields, **more}


def all_files(db: Connection, version_id: int, role: FileRole | None = None) -> list[StoredFile]:
    found = list(map(_file, db.execute(_FILES, {"version": version_id}).all()))
    _require_all(db, version_id, "files", len(found))
    return [each for each in found if role in (None, each.info.role)]


def find_file(db: Connection, version_id: int, path: str) -> StoredFile | None:
    row = db.execute(_FILE, {"version": version_id, "path": fold_path(path)}).first()
    return _file(row) if row else None


def layer_page(db: Connection, version_id: int, window: Window) -> Page[Layer]:
    rows = _window(db, _LAYERS, layers, version_id, window)
    return window.page(rows, lambda row: [row.position], lambda found: list(map(_layer, found)))


def tensor_page(db: Connection, version_id: int, window: Window) -> Page[Tensor]:
    rows = _window(db, _TENSORS.order_by(tensors.c.position), tensors, version_id, window)
    return window.page(rows, lambda row: [row.position], lambda r: [_tensor(x).info for x in r])


def all_layers(db: Connection, version_id: int) -> list[Layer]:
    return list(map(_layer, _each(db, _LAYERS, layers, version_id)))


def all_tensors(db: Connection, version_id: int) -> list[StoredTensor]:
    return list(each_tensor(db, version_id))


def each_tensor(db: Connection, version_id: int) -> Iterator[StoredTensor]:
    found = 0
    for row in _each(db, _TENSORS.order_by(tensors.c.position), tensors, version_id):
        found += 1
        yield _tensor(row)
    _require_all(db, version_id, "tensor_count", found)


def _each(db: Connection, query: sa.Select[Any], table: sa.Table, version_id: int) -> Iterator[Any]:
    """In batches, since PostgreSQL's driver would hold a whole result, and SQLite its snapshot."""
    batch, last = query.where(table.c.position > sa.bindparam("last")).limit(_BATCH), -1
    while rows := db.execute(batch, {"version": version_id, "last": last}).all():
        yield from rows
        if len(rows) < _BATCH:
            return
        last = rows[-1].position


def _require_all(db: Connection, version_id: int, count: str, found: int) -> None:
    """A seal cannot tell that its row is missing."""
    version = db.execute(_COUNTS, {"version": version_id}).one()
    if not version.files:
        raise NotFound(f"{version.model}@{version.number} was purged", missing="version")
    if getattr(version, count) != found:
        raise seals.broken(f"{version.model}@{version.number}")


def find_tensor(db: Connection, version_id: int, name: str) -> StoredTensor | None:
    rows = db.execute(_BY_HASH, {"version": version_id, "hash": _hash(name)})
    return next((_tensor(row) for row in rows.all() if row.name == name), None)


def _window(
    db: Connection, query: sa.Select[Any], table: sa.Table, version_id: int, window: Window
) -> Sequence[Any]:
    if after := window.after(int):
        query = query.where(table.c.position > after[0])
    return db.execute(query.limit(window.limit + 1), {"version": version_id}).all()


def _hash(name: str) -> int:
    return zlib.crc32(name.encode())


def _file(row: Any) -> StoredFile:
    if row.seal != seals.of_file(row.model, row.number, row._mapping):
        raise seals.broken(f"a file of {row.model}@{row.number}")
    info = FileInfo(row.path, row.size, row.sha256, row.role)
    return StoredFile(info, [Extent(*extent) for extent in row.extents])


def _layer(row: Any) -> Layer:
    fields = dict(zip(_LAYER_FIELDS, row, strict=False))
    fields["inputs"] = [Edge(**edge) for edge in fields["inputs"]]
    return Layer(**fields)


def _tensor(row: Any) -> StoredTensor:
    fields = row._mapping
    if fields["seal"] != seals.of_tensor(fields["model"], fields["number"], fields):
        raise seals.broken(f"a tensor of {row.model}@{row.number}")
    tensor = Tensor(**{name: fields[name] for name in _TENSOR_FIELDS})
    tensor.shape, at = tuple(tensor.shape), Placement(*fields["placement"])
    return StoredTensor(
        tensor, at if at.strides is None else at._replace(strides=tuple(at.strides))
    )
