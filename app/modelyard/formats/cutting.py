"""Cuts inspected files into chunks. Client and server must agree, so both call this."""

from collections.abc import Iterable
from dataclasses import dataclass

from blake3 import blake3

from modelyard.domain.chunks import Extent, Span, cut
from modelyard.domain.sessions import Layout
from modelyard.formats import values
from modelyard.formats.base import Data, File
from modelyard.formats.inspection import Inspection


@dataclass(frozen=True, slots=True)
class Plan:
    layout: Layout
    parts: dict[str, list[memoryview]]
    """The bytes of each chunk."""


def digest_of(parts: Iterable[Data]) -> str:
    hasher = blake3()
    for part in parts:
        hasher.update(part)
    return hasher.hexdigest()


def plan(files: Iterable[File], inspection: Inspection) -> Plan:
    data = {file.path: file.data for file in files}
    pieces = cut({path: len(view) for path, view in data.items()}, inspection.tensor_spans)

    def views(spans: list[Span]) -> list[memoryview]:
        return [data[path][start:end] for path, start, end in spans]

    known = [
        inspection.hashed.get(spans[0]) if len(spans) == 1 else None for spans in pieces.chunks
    ]
    rest = [spans for spans, found in zip(pieces.chunks, known, strict=True) if not found]
    computed = (values.pool.map if rest[1:] else map)(digest_of, map(views, rest))
    digests = [found or next(computed) for found in known]
    parts = {name: views(spans) for name, spans in zip(digests, pieces.chunks, strict=True)}
    extents = {
        path: [Extent(digests[index], offset, length) for index, offset, length in runs]
        for path, runs in pieces.layouts.items()
    }
    return Plan(
        Layout({name: sum(map(len, found)) for name, found in parts.items()}, extents), parts
    )
