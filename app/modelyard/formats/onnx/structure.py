"""Parses an ONNX file without its tensor values, and finds out where those lie."""

import math
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import onnx
from onnx import TensorProto

from modelyard.domain.description import Encoding, Placement
from modelyard.domain.paths import MAX_PATH_BYTES
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes, values, wire
from modelyard.formats.base import MAX_TENSORS, File, blaming, check_shape

DTYPES: dict[int, str] = {
    number: "string" if name == "object" else name
    for number in onnx.helper.get_all_tensor_dtypes()
    if (name := onnx.helper.tensor_dtype_to_np_dtype(number).name) in (*dtypes.NAMES, "object")
}

# Shape inference reads the values of small tensors, such as the target shape of a Reshape.
_KEPT_BYTES = 1024
_SPARSE_INDICES = ("SparseTensorProto", 2)  # The checker reads these.
_MAX_DEPTH = 100
_MAX_MISSING = 1000
_RAW = TensorProto.RAW_DATA_FIELD_NUMBER
_STRINGS = TensorProto.STRING_DATA_FIELD_NUMBER  # An empty one is a value.
_PAYLOADS = {
    field.number: field.name
    for field in TensorProto.DESCRIPTOR.fields
    if field.name.endswith("_data") and field.name != "external_data"
}
_HOLDERS = ("ModelProto", "GraphProto", "NodeProto", "AttributeProto", "FunctionProto")
_HOLDERS_OF_TENSORS = (*_HOLDERS, "SparseTensorProto", "TrainingInfoProto")
# For each message that can hold a tensor: the fields that lead there, and their types.
_ROUTES: dict[str, dict[int, str]] = {
    holder: {
        field.number: field.message_type.name
        for field in getattr(onnx, holder).DESCRIPTOR.fields
        if field.message_type and field.message_type.name in (*_HOLDERS_OF_TENSORS, "TensorProto")
    }
    for holder in _HOLDERS_OF_TENSORS
}


class Values(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    placement: Placement
    data: memoryview

    def array(self) -> values.Array:
        return values.array(self.dtype, self.shape, self.placement, self.data)


@dataclass(frozen=True, slots=True)
class Structure:
    model: onnx.ModelProto
    files: list[str]
    tensors: list[Values]

    def values(self, tensor: TensorProto) -> Values:
        if not tensor.doc_string:
            raise InvalidModel("a sparse tensor lacks its values or its indices")
        return self.tensors[int(tensor.doc_string)]


def read_structure(file: File, files: Mapping[str, File]) -> Structure:
    wire.check_message_size(file.data)
    stripper = _Stripper(file, files)
    stripped = stripper.strip("ModelProto", 0, len(file.data), 0)
    if stripper.missing:
        raise InvalidModel(
            next(iter(stripper.missing.values())), missing_files=list(stripper.missing)
        )
    model = wire.parse(onnx.ModelProto, stripped)
    external = sorted({each.placement.file for each in stripper.tensors} - {file.path})
    return Structure(model, [file.path, *external], stripper.tensors)


class _Missing(Exception):
    pass


class _Stripper:
    """Copies a model with each large tensor hollowed out. Its `doc_string` numbers each tensor."""

    def __init__(self, file: File, files: Mapping[str, File]) -> None:
        self.tensors: list[Values] = []
        self.missing: dict[str, str] = {}
        """The complaint about each absent data file, so that a client can add all at once."""
        self._file, self._files = file, files
        self._scanner = wire.Scanner(file.data)

    def strip(self, holder: str, start: int, end: int, depth: int) -> list[bytes | memoryview]:
        if depth > _MAX_DEPTH:
            raise InvalidModel(f"it is nested more than {_MAX_DEPTH} protobuf messages deep")
        routes, data = _ROUTES[holder], self._file.data
        pieces: list[bytes | memoryview] = []
        kept = position = start
        for number, kind, first, last in self._scanner.fields(start, end):
            if kind == wire.LENGTH and (inner := routes.get(number)):
                count = len(self.tensors)
                if inner == "TensorProto":
                    found: list[bytes | memoryview] = [
                        self._tensor(first, last, (holder, number) == _SPARSE_INDICES)
                    ]
                else:
                    found = self.strip(inner, first, last, depth + 1)
                if len(self.tensors) > count:
                    header = wire.field_header(number, sum(map(len, found)))
                    pieces += [data[kept:position], header, *found]
                    kept = last
            position = last
        return [*pieces, data[kept:end]]

    def _tensor(self, start: int, end: int, needed: bool) -> bytes:
        if len(self.tensors) == MAX_TENSORS:
            raise InvalidModel(f"it has more than {MAX_TENSORS:,} tensors")
        data = self._file.data
        runs, rest = self._scanner.runs(start, end, _PAYLOADS)
        tensor = wire.parse(TensorProto, rest)
        place = f"tensor {tensor.name[:200]!r}"
        filled = {n: r for n, r in runs.items() if r.end > r.start or n == _STRINGS}
        if _RAW in filled:  # ONNX Runtime then looks at no other field.
            runs = filled = {_RAW: runs[_RAW]}
        try:
            with blaming(place):
                found = self._locate(tensor, filled)
        except _Missing as missing:
            path, complaint = missing.args
            if len(self.missing) < _MAX_MISSING:
                self.missing.setdefault(path[:MAX_PATH_BYTES], f"{place}: {complaint}")
            found = Values("bool", (0,), Placement(self._file.path, 0, 0), data[:0])
        del tensor.external_data[:]
        tensor.ClearField("data_location")
        tensor.doc_string = str(len(self.tensors))
        self.tensors.append(found)
        if len(found.data) > _KEPT_BYTES and not needed:
            # The checker takes a location that starts with # for one that it need not open.
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="#")
        elif found.placement.file != self._file.path or not runs:
            tensor.MergeFrom(TensorProto(raw_data=bytes(found.data) or None))
        else:
            tensor.MergeFromString(b"".join(data[run.first_tag : run.end] for run in runs.values()))
        return tensor.SerializeToString()

    def _locate(self, tensor: TensorProto, runs: dict[int, wire.Run]) -> Values:
        dtype, shape = DTYPES.get(tensor.data_type), tuple(tensor.dims)
        if dtype is None:
            raise InvalidModel(f"its element type {tensor.data_type} is not one that we know")
        check_shape(shape)
        count, path = math.prod(shape), self._file.path
        external = tensor.data_location == TensorProto.EXTERNAL
        if len(runs) + external > 1:
            raise InvalidModel("it has its values in more than one place")
        needed, unit = dtypes.byte_size(dtype, count), "bytes"
        if not runs and not external:
            at, found = Placement(path, 0, 0, "fields" if dtype == "string" else "little"), 0
        elif external or _RAW in runs:
            if dtype == "string":
                raise InvalidModel("strings cannot be stored as raw bytes")
            at = (
                self._external(tensor, needed)
                if external
                else Placement(path, runs[_RAW].start, runs[_RAW].end)
            )
            found = at.end - at.start
        else:
            ((number, run),) = runs.items()
            if _PAYLOADS[number] != onnx.helper.tensor_dtype_to_field(tensor.data_type):
                raise InvalidModel(f"it is {dtype}, but has its values in {_PAYLOADS[number]}")
            at, found = self._typed(dtype, _PAYLOADS[number], run)
            if _PAYLOADS[number] not in ("float_data", "double_data"):
                packed = dtypes.PACKED_BITS.get(dtype) in (2, 4)
                needed, unit = needed if packed else count, "entries"
        if found != needed:
            raise InvalidModel(
                f"{dtype} of shape {list(shape)} takes {needed:,} {unit}, but it has {found:,}"
            )
        return Values(dtype, shape, at, self._files[at.file].data[at.start : at.end])

    def _typed(self, dtype: str, field: str, run: wire.Run) -> tuple[Placement, int]:
        """Values in the field of their type, and how many bytes or entries there are."""
        path, data = self._file.path, self._file.data
        fixed = field in ("float_data", "double_data")
        if dtype == "string":
            return Placement(path, run.first_tag, run.end, "fields"), run.count
        encoding: Encoding = "little" if fixed else "varint"
        at, payload = Placement(path, run.start, run.end, encoding), data[run.start : run.end]
        if run.count > 1:  # Not packed.
            at = Placement(path, run.first_tag, run.end, "fields")
            payload = values.join_fields(data[run.first_tag : run.end])
        return at, len(payload) if fixed else values.count_varints(payload)

    def _external(self, tensor: TensorProto, needed: int) -> Placement:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = str(entries.get("location", "")).replace("\\", "/")
        folder = posixpath.dirname(self._file.path)
        path = posixpath.normpath(posixpath.join(folder, location))
        named = f"its external data file {location[:200]!r}"
        if path.startswith(("/", "../")) or location[1:2] == ":":
            raise InvalidModel(f"{named} lies outside the version")
        if path not in self._files:
            raise _Missing(path, f"{named} is missing; push it as {path[:200]!r}")
        start, length = _number(entries, "offset"), _number(entries, "length")
        size = len(self._files[path].data)
        end = start + (length or needed)
        if end > size:
            raise InvalidModel(f"{named} is too short: it has {size:,} bytes, and needs {end:,}")
        return Placement(path, start, end)


def _number(entries: Mapping[str, Any], key: str) -> int:
    text = str(entries.get(key, 0))
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise InvalidModel(f"the {key} of its external data is {text[:40]!r}, not a number")
    return int(text)


def subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        for index, graph in enumerate(attribute.graphs, 1):
            yield f"{attribute.name}_{index}", graph


def all_nodes(nodes: Any) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for _, graph in subgraphs(node):
            yield from all_nodes(graph.node)
