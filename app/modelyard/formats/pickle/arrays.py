"""NumPy arrays in pickles, where they are byte strings, and in joblib's files, where their values
follow the opcodes that describe them."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from modelyard.errors import InvalidModel
from modelyard.formats import dtypes
from modelyard.formats.base import check_shape
from modelyard.formats.modules import Entry
from modelyard.formats.pickle import objects
from modelyard.formats.pickle.opcodes import Blob, Object, Walker
from modelyard.formats.regions import Region, column_major

WRAPPER = "joblib.numpy_pickle.NumpyArrayWrapper"

_CODE = re.compile(r"([biufcmMOSUV])([0-9]{0,9})")
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


class ElementType(NamedTuple):
    name: str | None
    """Null unless it is one that the catalog has."""
    size: int | None
    """Null if the elements are objects."""
    big_endian: bool = False


@dataclass(slots=True, eq=False)
class Array:
    kind: ElementType
    shape: tuple[int, ...]
    fortran: bool
    values: Blob

    def entry(self, region: Region) -> Entry | None:
        name, _, big_endian = self.kind
        size = self.values.end - self.values.start
        if name is None or size != dtypes.byte_size(name, math.prod(self.shape)):
            return None
        strides = column_major(self.shape) if self.fortran else None
        at = region.place(
            name, self.shape, self.values.start, strides, "big" if big_endian else "little"
        )
        return Entry(name, self.shape, at, "constant")


def describe_type(code: str, order: Any) -> ElementType | None:
    """From a code such as `f8`."""
    match = _CODE.fullmatch(code)
    if match is None or not (match[2] or match[1] == "O"):
        return None
    if match[1] == "O":
        return ElementType(None, None)
    size = int(match[2])
    name = "bool" if code == "b1" else f"{_KINDS.get(match[1])}{8 * size}"
    known = name in dtypes.NAMES and name not in dtypes.PACKED_BITS
    return ElementType(name if known else None, size, order == ">")


def _element_type(node: Any) -> ElementType | None:
    match node:
        case Object(
            "numpy.dtype", (str(code), *_), (_, str(order), _, _, _, int(size), _, int(flags), *_)
        ):
            found = describe_type(code, order)
            if found and code[0] in "SUV" and size >= 0:
                return ElementType(None, None if flags & 1 else size)
            return found if found and bool(flags & 1) == (found.size is None) else None
        case Object("numpy._core._internal._convert_to_stringdtype_kwargs"):
            return ElementType(None, None)
    return None


def as_array(node: Any) -> Array | None:
    if not isinstance(node, Object):
        return node if isinstance(node, Array) else None
    match node.maker.rpartition("core.")[2], node.args, node.state:
        case ("multiarray._reconstruct", _, (_, sizes, kind, order, Blob() as blob)) | (
            "numeric._frombuffer",
            (Blob() as blob, kind, sizes, "C" | "F" as order),
            _,
        ):
            found, shape = _element_type(kind), objects.integers(sizes)
            if found and shape is not None:
                return Array(found, shape, order in (True, "F"), blob)
    return None


class Joblib:
    """Steps over each array's values, as joblib's loader does."""

    def __init__(self, walker: Walker) -> None:
        self.used = self._inside = False
        self._walker = walker

    def __call__(self, made: Object) -> Any:
        if self._inside or made.maker.removeprefix("sklearn.externals.") != WRAPPER:
            return made
        if len(getattr(made.state, "pairs", None) or ()) > 100:
            raise InvalidModel("it is damaged: an array has too many attributes")
        self.used, walker, state = True, self._walker, objects.fields(made.state)
        kind, shape = _element_type(state.get("dtype")), objects.integers(state.get("shape"))
        if kind is None or shape is None:
            raise InvalidModel(f"it is damaged: the array at byte {walker.position:,} is invalid")
        check_shape(shape)
        if kind.size is None:  # A pickle of its own follows.
            self._inside = True
            inner = walker.load()
            self._inside = False
            return inner
        if state.get("numpy_array_alignment_bytes") is not None:
            walker.take(walker.data[walker.take(1).start])
        values = walker.take(kind.size * math.prod(shape))
        return Array(kind, shape, state.get("order") == "F", values)
