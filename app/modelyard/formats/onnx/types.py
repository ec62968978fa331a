"""ONNX's value types as a dtype and a shape."""

from collections.abc import Iterable

import onnx

from modelyard.domain.description import Dimension, Port
from modelyard.formats.naming import printable
from modelyard.formats.onnx.structure import DTYPES


def port(value: onnx.ValueInfoProto) -> Port:
    return Port(printable(value.name), dtype(value.type), shape(value.type))


def dtype(kind: onnx.TypeProto) -> str | None:
    match kind.WhichOneof("value"):
        case "tensor_type":
            return DTYPES.get(kind.tensor_type.elem_type)
        case "sparse_tensor_type":
            return f"sparse<{DTYPES.get(kind.sparse_tensor_type.elem_type, '?')}>"
        case "sequence_type":
            return f"sequence<{_element(kind.sequence_type.elem_type)}>"
        case "optional_type":
            return f"optional<{_element(kind.optional_type.elem_type)}>"
        case "map_type":
            key, value = DTYPES.get(kind.map_type.key_type, "?"), dtype(kind.map_type.value_type)
            return f"map<{key},{value or '?'}>"
    return None


def _element(kind: onnx.TypeProto) -> str:
    sizes = [str(size) if isinstance(size, int) else "?" for size in shape(kind) or ()]
    return (dtype(kind) or "?") + (f"[{','.join(sizes)}]" if sizes else "")


def shape(kind: onnx.TypeProto, *, inferred: bool = False) -> list[Dimension] | None:
    tensor = kind.sparse_tensor_type if kind.HasField("sparse_tensor_type") else kind.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [_dimension(each, inferred) for each in tensor.shape.dim]


def _dimension(dimension: onnx.TensorShapeProto.Dimension, inferred: bool) -> Dimension:
    if dimension.HasField("dim_value"):
        return int(dimension.dim_value) if dimension.dim_value >= 0 else None
    symbol = printable(dimension.dim_param)
    return None if not symbol or (inferred and symbol.startswith("unk__")) else symbol


def most_specific(values: Iterable[onnx.ValueInfoProto]) -> dict[str, onnx.TypeProto]:
    """By name. Of two inferences for one value, the one that tells more of its shape."""

    def told(kind: onnx.TypeProto) -> int:
        sizes = shape(kind, inferred=True)
        return -1 if sizes is None else len(sizes) - sizes.count(None)

    found: dict[str, onnx.TypeProto] = {}
    for value in values:
        if value.name not in found or told(value.type) >= told(found[value.name]):
            found[value.name] = value.type
    return found
