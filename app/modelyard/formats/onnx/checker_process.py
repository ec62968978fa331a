"""The parser that `checker` runs. For each model it gives four answers."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import onnx
import onnx.version_converter

PROPAGATING_OPSET = 14


def attempt(step: Callable[[], bytes]) -> tuple[bytes, bytes]:
    """The step's result, and its error."""
    try:
        return step(), b""
    except Exception as error:
        return b"", (str(error) or repr(error)).encode(errors="replace")


def infer(model: bytes, strict: bool) -> bytes:
    try:
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=strict, data_prop=True)
    except Exception:  # Propagating values can need those that were left out, or too much memory.
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=strict)
    return bytes(inferred.graph.SerializeToString())


def infer_upgraded(data: bytes) -> bytes:
    """Only in later opsets does a Reshape learn its shape from the nodes that compute it."""
    model = onnx.ModelProto.FromString(data)
    old = any(not each.domain and each.version < PROPAGATING_OPSET for each in model.opset_import)
    if not (old and any(node.op_type == "Shape" for node in model.graph.node)):
        return b""
    model = onnx.version_converter.convert_version(model, PROPAGATING_OPSET)
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    return bytes(onnx.GraphProto(value_info=graph.value_info).SerializeToString())


def answer(model: bytes, _: BinaryIO) -> Iterator[bytes]:
    yield attempt(lambda: onnx.checker.check_model(model) or b"")[1]  # type: ignore[func-returns-value]
    graph, complaint = attempt(lambda: infer(model, strict=True))
    yield b"" if b"from external tensors" in complaint else complaint
    yield graph or attempt(lambda: infer(model, strict=False))[0]
    yield attempt(lambda: infer_upgraded(model))[0]
