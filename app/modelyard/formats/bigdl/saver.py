"""Turns a module tree back into its protobuf structure, and collects the storages it uses."""

from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate

from modelyard.formats import values
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.converters import save_attribute, save_shape
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.tensors import DTYPES, Storage, View
from modelyard.formats.bigdl.types import registry

DATATYPES = {dtype: number for number, dtype in DTYPES.items()}


class Saver:
    """Keeps all ids, so that the same model always gives the same bytes."""

    def __init__(self) -> None:
        self.storages: dict[Storage, View] = {}
        """Each with the first tensor that uses it."""

    def module(self, module: Module) -> pb.BigDLModule:
        message = pb.BigDLModule(
            name=module.given_name,
            moduleType=module.class_name,
            version=module.release,
            train=module.train,
            namePostfix=module.postfix,
            id=module.id,
            hasParameters=module.parameters is not None,
            parameters=map(self.view, module.parameters or ()),
            weight=self.view(module.weight) if module.weight else None,
            bias=self.view(module.bias) if module.bias else None,
            inputShape=save_shape(module.input_shape) if module.input_shape else None,
            outputShape=save_shape(module.output_shape) if module.output_shape else None,
        )
        message.MergeFromString(module.mkl_scales)
        attributes = module.attributes | registry.of(module).save(module, message, self)
        for name, attribute in attributes.items():
            message.attr[name].CopyFrom(save_attribute(attribute, self))
        return message

    def view(self, view: View) -> pb.BigDLTensor:
        if view.storage:
            self.storages.setdefault(view.storage, view)
        return tensor_message(view)


def tensor_message(view: View) -> pb.BigDLTensor:
    quantization = view.storage and view.storage.quantization
    datatype = DATATYPES[quantization.statistics.dtype if quantization else view.dtype]
    empty = view.shape == (0,)
    return pb.BigDLTensor(
        datatype=datatype,  # type: ignore[arg-type]
        size=() if empty else view.shape,
        stride=() if empty else view.strides,
        offset=0 if quantization else view.offset + 1,
        dimension=0 if empty else len(view.shape),
        nElements=view.size,
        isScalar=not view.shape,
        storage={"datatype": datatype, "id": view.storage.id if view.storage else -1},
        id=view.id,
        tensorType=pb.QUANT if quantization else pb.DENSE,
    )


def trim_storages(root: Module) -> None:
    """Cut out of each storage the runs that no tensor uses any more."""
    modules = list(root.walk())
    spans: dict[Storage, list[tuple[int, int]]] = {}
    for view in (view for module in modules for view in module.views()):
        if view.storage and view.size:
            end = view.offset + values.reach(view.shape, view.strides)
            spans.setdefault(view.storage, []).append((view.offset, end))

    moves = {}
    for storage, used in spans.items():
        runs = _merge(used)
        positions = [0, *accumulate(end - start for start, end in runs)]
        if positions[-1] < storage.size:
            kept = values.scratch(positions[-1], storage.values.dtype)
            for position, (start, end) in zip(positions, runs, strict=False):
                kept[position : position + end - start] = storage.values[start:end]
            storage.hold(kept)
            moves[storage] = [start for start, _ in runs], positions

    def move(view: View) -> View:
        if view.storage not in moves or not view.size:
            return view
        starts, positions = moves[view.storage]
        run = bisect_right(starts, view.offset) - 1
        return replace(view, offset=view.offset - starts[run] + positions[run])

    for module in modules if moves else ():
        module.replace_each(View, move)


def _merge(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
