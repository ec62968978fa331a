"""Looking into one version: its layers and tensors by name, and what it takes in the store."""

import string
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import json_list, unindexed
from modelyard.catalog.tables import chunks, layers, tensors, version_chunks, versions
from modelyard.domain.browsing import Footprint
from modelyard.domain.description import Edge, Layer, Tensor
from modelyard.domain.paging import Page, Window
from modelyard.domain.states import LIVE

_Rows = Sequence[sa.Row[*tuple[Any, ...]]]

_LAYERS = sa.select(
    *layers.c["position", "path", "name", "type", "parent", "parameter_count", "internal"],
    json_list(list(layers.c["output_shape", "attributes", "inputs"])),
).order_by(layers.c.position)
_TENSORS = sa.select(*tensors.c[Tensor.__slots__], tensors.c.position).order_by(tensors.c.position)
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # As both databases do.


def all_layers(db: Connection, version_id: int, most: int) -> list[Layer]:
    """Empty if there are more than `most`."""
    own = layers.c.version_id == version_id
    if db.scalar(sa.select(layers.c.position).where(own, layers.c.position == most)):
        return []
    return _layers(db.execute(_LAYERS.where(own)).all())


def find_layers(db: Connection, version_id: int, words: list[str], window: Window) -> Page[Layer]:
    text = layers.c.path + " " + layers.c.name + " " + layers.c.type
    rows = _matching(db, _LAYERS.where(layers.c.version_id == version_id), text, words, window)
    return window.page(rows, lambda row: [row.position], _layers)


def find_tensors(db: Connection, version_id: int, words: list[str], window: Window) -> Page[Tensor]:
    text = tensors.c.name + " " + sa.func.coalesce(tensors.c.layer, "") + " " + tensors.c.dtype
    rows = _matching(db, _TENSORS.where(tensors.c.version_id == version_id), text, words, window)
    return window.page(rows, lambda row: [row.position], _tensors)


def _matching(
    db: Connection,
    query: sa.Select[*tuple[Any, ...]],
    text: sa.ColumnElement[str],
    words: list[str],
    window: Window,
) -> _Rows:
    for word in words:
        query = query.where(sa.func.lower(text).contains(word.translate(_LOWER), autoescape=True))
    if after := window.after(int):
        (position,) = after
        query = query.where(query.selected_columns.position > position)
    return db.execute(query.limit(window.limit + 1)).all()


def layers_at(db: Connection, version_id: int, paths: Collection[str]) -> dict[str, Layer]:
    query = _LAYERS.where(layers.c.version_id == version_id, layers.c.path.in_(paths))
    return {layer.path: layer for layer in _layers(db.execute(query).all())}


def tensors_of(
    db: Connection, version_id: int, path: str, keys: Collection[str], most: int
) -> list[Tensor]:
    """Those that a layer owns, and those with these keys, which it may share with another."""
    used = (tensors.c.layer == path) | tensors.c.key.in_(keys)
    query = _TENSORS.where(tensors.c.version_id == version_id, used).limit(most)
    return _tensors(db.execute(query).all())


def _layers(rows: _Rows) -> list[Layer]:
    found = []
    for _, path, name, type, parent, parameters, internal, rest in rows:
        shape, attributes, inputs = from_json(rest)
        edges = [Edge(**edge) for edge in inputs]
        found.append(
            Layer(path, name, type, parent, parameters, shape, attributes, edges, internal)
        )
    return found


def _tensors(rows: _Rows) -> list[Tensor]:
    return [Tensor(**{name: getattr(row, name) for name in Tensor.__slots__}) for row in rows]


def recent_metrics(
    db: Connection, model_id: int, last: int, count: int
) -> dict[int, dict[str, float]]:
    """By number, of so many versions up to the number `last`."""
    query = (
        sa.select(versions.c.number, versions.c.metrics)
        .where(versions.c.model_id == model_id, versions.c.number <= last)
        .where(unindexed(versions.c.state) == LIVE)
        .order_by(versions.c.number.desc())
    )
    return {row.number: row.metrics for row in reversed(db.execute(query.limit(count)).all())}


def footprint(db: Connection, version_id: int) -> Footprint:
    other = version_chunks.alias()
    shared = sa.exists().where(other.c.chunk_id == chunks.c.id, other.c.version_id != version_id)
    stored = sa.func.coalesce(chunks.c.packed_size, chunks.c.size)
    query = (
        sa.select(chunks.c.size, stored.label("stored"), shared.label("shared"))
        .join(version_chunks)
        .where(version_chunks.c.version_id == version_id)
    )
    rows = db.execute(query).all()
    return Footprint(
        plain=sum(row.size for row in rows),
        stored=sum(row.stored for row in rows),
        shared=sum(row.stored for row in rows if row.shared),
    )
