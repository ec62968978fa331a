"""What is inside a version: its files, layers and tensors."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.tables import files, layers, tensors
from modelyard.domain.chunks import Extent
from modelyard.domain.description import Description, Edge, Layer, Placement, Tensor
from modelyard.domain.paging import Page, Window
from modelyard.domain.paths import fold_path
from modelyard.domain.versions import FileInfo, FileRole

_LAYER_FIELDS = Layer.__slots__
_TENSOR_FIELDS = Tensor.__slots__
_VERSION: sa.BindParameter[int] = sa.bindparam("version")
_FILES = (
    sa.select(*files.c["path", "size", "sha256", "role", "extents"])
    .where(files.c.version_id == _VERSION)
    .order_by(files.c.folded_path)
)
_FILE = _FILES.where(files.c.folded_path == sa.bindparam("path"))
_WITH_ROLE = _FILES.where(files.c.role == sa.bindparam("role"))
_LAYERS = (
    sa.select(*layers.c[_LAYER_FIELDS], layers.c.position)
    .where(layers.c.version_id == _VERSION)
    .order_by(layers.c.position)
)
_TENSORS = sa.select(*tensors.c[_TENSOR_FIELDS], tensors.c.placement, tensors.c.position).where(
    tensors.c.version_id == _VERSION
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
    infos: Sequence[FileInfo],
    extents: Mapping[str, list[Extent]],
    description: Description,
) -> None:
    def row(item: object, fields: Sequence[str], **more: Any) -> dict[str, Any]:
        return {"version_id": version_id, **{name: getattr(item, name) for name in fields}, **more}

    file_rows = [
        row(info, FileInfo.__slots__, folded_path=fold_path(info.path), extents=extents[info.path])
        for info in infos
    ]
    layer_rows = [
        row(each, _LAYER_FIELDS, position=at) for at, each in enumerate(description.layers)
    ]
    tensor_rows = [
        row(
            each,
            _TENSOR_FIELDS,
            position=at,
            name_hash=_hash(each.name),
            placement=description.placements[each.name],
        )
        for at, each in enumerate(description.tensors)
    ]
    for table, rows in ((files, file_rows), (layers, layer_rows), (tensors, tensor_rows)):
        if rows:
            tx.execute(table.insert(), rows)


def all_files(db: Connection, version_id: int, role: FileRole | None = None) -> list[StoredFile]:
    return list(
        map(
            _file, db.execute(_WITH_ROLE if role else _FILES, {"version": version_id, "role": role})
        )
    )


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
    return list(map(_layer, db.execute(_LAYERS, {"version": version_id})))


def all_tensors(db: Connection, version_id: int) -> list[StoredTensor]:
    rows = db.execute(_TENSORS.order_by(tensors.c.position), {"version": version_id})
    return list(map(_tensor, rows))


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
    return StoredFile(FileInfo(*row[:-1]), [Extent(*extent) for extent in row.extents])


def _layer(row: Any) -> Layer:
    layer = Layer(*row[:-1])
    layer.inputs = [Edge(**edge) for edge in row.inputs]
    return layer


def _tensor(row: Any) -> StoredTensor:
    tensor, at = Tensor(*row[:-2]), Placement(*row.placement)
    tensor.shape = tuple(tensor.shape)
    return StoredTensor(
        tensor, at if at.strides is None else at._replace(strides=tuple(at.strides))
    )


def ancestors(db: Connection, version_id: int, layer: Layer) -> list[Layer]:
    """The layers that hold this one, outermost first."""
    found: list[Layer] = []
    while layer.parent is not None:
        holder = _LAYERS.where(layers.c.path == layer.parent).limit(1)
        found.insert(0, layer := _layer(db.execute(holder, {"version": version_id}).one()))
    return found
