"""Tensors out of stored versions. Only the chunks that hold a tensor are read."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial

import numpy as np

from modelyard.catalog import contents, inventory
from modelyard.catalog.contents import StoredTensor
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.chunks import Extent
from modelyard.domain.description import ROW_MAXIMA, ROW_MINIMA
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.statistics import Statistics
from modelyard.errors import NotFound, Unsupported
from modelyard.formats import dtypes, npy, statistics, values
from modelyard.formats.base import Data, Stream
from modelyard.formats.safetensors import layout
from modelyard.formats.sorting import in_order
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.versions import queries
from modelyard.services.versions.downloads import Download, Segment
from modelyard.services.versions.extents import FileMap, cut_out, fetch_chunk, load_extents


class Reader:
    """Finds and reads the tensors of one version."""

    def __init__(self, ctx: Context, version: Located) -> None:
        self._ctx, self.version = ctx, version
        self._layouts: dict[str, FileMap] = {}
        # Small tensors share their chunks.
        self._fetch = lru_cache(4)(partial(fetch_chunk, ctx, version.model.namespace))

    def find(self, name: str) -> StoredTensor:
        with self._ctx.db.read() as db:
            found = contents.find_tensor(db, self.version.id, name)
        if found is None:
            raise NotFound(f"{self.version} has no tensor {name[:200]!r}", missing="tensor")
        return found

    def extents(self, tensor: StoredTensor) -> list[Extent]:
        path, start, end, *_ = tensor.placement
        return self._layout(path).narrow(start, end)

    def array(self, tensor: StoredTensor) -> values.Array:
        extents = self.extents(tensor)
        if not tensor.placement.is_plain and (count := math.prod(tensor.info.shape)) > 1 << 20:
            self._ctx.space.require(scratch=4 * count)  # It is decoded into a temporary file.
        if len(extents) == 1:
            data = cut_out(self._fetch(extents[0].chunk), extents[0])
        else:
            data = load_extents(self._ctx, self.version.model.namespace, extents)
        return values.array(tensor.info.dtype, tensor.info.shape, tensor.placement, data)

    def numbers(self, tensor: StoredTensor) -> values.Array:
        """What the tensor stands for: an int8 weight with row statistics gives its floats."""
        with suppress(Unsupported):
            if tensor.info.dtype == "int8":
                parts = map(self.array, (tensor, *_row_bounds(self, tensor.info.name)))
                size = 4 * math.prod(tensor.info.shape)
                return np.frombuffer(values.gather(npy.dequantized(*parts), size), np.float32)
        return self.array(tensor)

    def _layout(self, path: str) -> FileMap:
        if path not in self._layouts:
            with self._ctx.db.read() as db:
                file = contents.find_file(db, self.version.id, path)
            if file is None:
                raise NotFound(f"{self.version} is gone", missing="version")
            self._layouts[path] = FileMap(file.extents)
        return self._layouts[path]


def open_version(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Reader:
    with ctx.db.read() as db:
        return Reader(ctx, queries.locate(db, actor, name, ref))


def as_npy(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, tensor_name: str, dequantize: bool
) -> Download:
    reader = open_version(ctx, actor, name, ref)
    tensor = reader.find(tensor_name)
    dtype, shape, etag = tensor.info.dtype, tensor.info.shape, tensor.info.digest
    kind, count = dtypes.portable(dtype), math.prod(shape)
    body: list[Segment]
    if dequantize and dtype == "int8":
        parts = [tensor, *_row_bounds(reader, tensor_name)]
        kind, etag = np.dtype("float32"), "-".join(part.info.digest[:20] for part in parts)
        body = [Stream(4 * count, lambda: npy.dequantized(*map(reader.array, parts)))]
    elif dtypes.is_text(dtype):
        with ctx.memory.work.claim(actor.name, costs.LARGEST_MODEL):
            text = npy.fixed_width(reader.array(tensor), dtype)
            kind, body = text.dtype, [text.tobytes()]
    elif tensor.placement.is_plain and kind == dtypes.numpy(dtype):
        body = list(reader.extents(tensor))
    else:
        body = [Stream(count * kind.itemsize, lambda: npy.body(reader.array(tensor), kind))]
    etag = "-".join([etag, dtype, *map(str, shape)])
    filename = f"{tensor_name.rpartition('/')[2][:200]}.npy"
    return Download(reader.version, filename, etag, [npy.header(kind, shape), *body])


def _row_bounds(reader: Reader, name: str) -> list[StoredTensor]:
    """In another format than BigDL's, the same names could stand for anything."""
    with suppress(NotFound):
        count = math.prod(reader.find(name).info.shape)
        maxima, minima = (reader.find(name + suffix) for suffix in (ROW_MAXIMA, ROW_MINIMA))
        rows = math.prod(maxima.info.shape)
        kinds = {(each.info.dtype, each.info.shape) for each in (maxima, minima)}
        if kinds in ({("float32", (rows,))}, {("float64", (rows,))}) and rows and not count % rows:
            return [maxima, minima]
    raise Unsupported(f"{name} has no row statistics to dequantize it with")


def as_safetensors(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Download:
    reader = open_version(ctx, actor, name, ref)
    with ctx.db.read() as db:
        rows = inventory.count(db, reader.version.id)
    with ctx.memory.work.claim(actor.name, costs.of_rows(rows)):
        return _as_safetensors(ctx, reader)


def _as_safetensors(ctx: Context, reader: Reader) -> Download:
    with ctx.db.read() as db:
        found = contents.all_tensors(db, reader.version.id)
    kinds = {each.info.name: _safetensors_dtype(each.info.dtype) for each in found}
    if layout.METADATA in kinds:
        kinds[layout.METADATA] = "reserved"
    # Wide types first, which aligns every tensor; then in stored order, to read each chunk once.
    kept = list(
        in_order(
            (each for each in found if kinds[each.info.name] in layout.CODES),
            lambda each: (-dtypes.numpy(kinds[each.info.name]).itemsize, each.placement[:3]),
        )
    )
    metadata = {"source": str(reader.version)}
    if omitted := [name for name, dtype in kinds.items() if dtype not in layout.CODES]:
        metadata["omitted"] = "\n".join(omitted)

    def converted(tensor: StoredTensor, dtype: str) -> Iterator[Data]:
        yield from npy.body(reader.array(tensor), dtypes.numpy(dtype))

    listed = [(each.info.name, kinds[each.info.name], each.info.shape) for each in kept]
    segments: list[Segment] = [layout.write_header(listed, metadata)]
    for tensor, (_, dtype, shape) in zip(kept, listed, strict=True):
        if tensor.placement.is_plain and dtype == tensor.info.dtype:
            for extent in reader.extents(tensor):
                _append(segments, extent)
        else:
            size = dtypes.byte_size(dtype, math.prod(shape))
            segments.append(Stream(size, partial(converted, tensor, dtype)))
    version = reader.version
    filename = f"{version.model.name}-{version.number}.safetensors"
    return Download(version, filename, f"{version.public_id}-safetensors", segments)


def _append(segments: list[Segment], extent: Extent) -> None:
    """Neighbours in one chunk are joined, so that an open download keeps few segments."""
    match segments[-1]:
        case Extent(extent.chunk, offset, length) if offset + length == extent.offset:
            segments[-1] = Extent(extent.chunk, offset, length + extent.length)
        case _:
            segments.append(extent)


def summarize(
    ctx: Context,
    actor: Actor,
    name: ModelName,
    ref: Ref,
    tensor_name: str,
    bins: int,
    k: int | None,
) -> Statistics:
    reader = open_version(ctx, actor, name, ref)
    tensor = reader.find(tensor_name)
    with ctx.memory.work.claim(actor.name, costs.of_values(tensor.info)):
        return statistics.summarize(reader.array(tensor), bins, k)


@cache
def _safetensors_dtype(dtype: str) -> str:
    """Most of its readers lack the packed types, so those are widened."""
    keeps = dtype in layout.CODES and dtype not in dtypes.PACKED_BITS
    return dtype if keeps else dtypes.portable(dtype).name
