"""Finds the tensors and modules in what was saved, names them, and tells their roles."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import Any

from modelyard.domain.description import Description, Placement, Port, TensorRole
from modelyard.errors import InvalidModel
from modelyard.formats import allowed, dtypes, modules
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS, blaming
from modelyard.formats.modules import Entry
from modelyard.formats.naming import UniqueNames, printable
from modelyard.formats.pickle import objects
from modelyard.formats.pickle.describe import with_parts
from modelyard.formats.pickle.opcodes import MAX_OPCODES, Global, Object
from modelyard.formats.pytorch.storages import REBUILD, Storage, View

_QUANTIZED = "torch._utils._rebuild_qtensor"
_TENSORS = (REBUILD, f"{REBUILD}_v2", f"{REBUILD}_v3", _QUANTIZED)
_PARAMETERS = ("torch._utils._rebuild_parameter", "torch.nn.parameter.Parameter")
_WRAPPERS = ("torch._utils._rebuild_device_tensor_from_cpu_tensor", "torch.jit._pickle.")
_AS_BITS = {"complex32": "uint32", "bits16": "uint16"}  # Any other odd type has one byte.
_OF_MODULE: dict[str, TensorRole | None] = {
    "_parameters": "parameter",
    "_buffers": "buffer",
    "_modules": None,
}
# A state dictionary does not say which of its tensors are buffers, but these are PyTorch's names.
_BUFFER = re.compile(
    r"running_(mean|var)$|num_batches_tracked$|position_ids$|inv_freq$|zero_point$"
)
_TRAINING = re.compile(r"(optim(i[sz]er)?|(lr_)?scheduler|(grad_)?scaler)s?(_[a-z_0-9]+)?")
# What a checkpoint has beside its model: averaged weights, and records of how training went.
_ASIDE = re.compile(
    r"(\w+_)?(ema|swa|best|loss(es)?|metrics?|scores?|acc(uracy)?|history|callbacks|loops"
    r"|hyper_parameters|hparams)(_\w+)?",
    re.IGNORECASE,
)
_MAX_SHOWN = 100


class Contents:
    def __init__(self, form: str) -> None:
        self.entries: dict[str, Entry] = {}
        self.parts: dict[str, tuple[str, dict[str, Any]]] = {}
        self.attributes: dict[str, Any] = {}
        """Of the outermost layer: what the fingerprint must cover besides tensors."""
        self.details: dict[str, Any] = {"form": form}
        self.code: set[str] = set()
        self.inputs: list[Port] | None = None
        self.outputs: list[Port] | None = None
        self._names = UniqueNames("tensors", MAX_TENSORS)
        self._loose: list[str] = []
        self._aside: set[str] = set()
        self._steps = MAX_OPCODES

    @property
    def has_parameters(self) -> bool:
        return any(entry.role == "parameter" for entry in self.entries.values())

    def gather(
        self,
        root: Any,
        path: str = "",
        role: TensorRole | None = None,
        scripted: Mapping[str, Container[str]] | None = None,
    ) -> None:
        """`scripted` has the names of the parameters of each TorchScript class."""
        seen, pending = set[int](), [iter([(path, root, role)])]
        while pending:
            if (step := next(pending[-1], None)) is None:
                pending.pop()
                continue
            path, node, role = step
            node, is_parameter = _unwrapped(node)
            if isinstance(node, Storage):
                node = Object(REBUILD, (node, 0, (node.count,), (1,)))
            if isinstance(node, Object) and node.maker in _TENSORS:
                self._add(path, node, role or ("parameter" if is_parameter else None))
            elif isinstance(node, Object | list | tuple) and id(node) not in seen:
                seen.add(id(node))
                if len(pending) > 10_000:
                    raise InvalidModel("its objects are nested more than 10,000 deep")
                pending.append(self._inside(path, node, role, scripted or {}))

    def settle(self) -> None:
        """Beside a state dictionary or a module, other tensors are such things as losses."""
        if not self.has_parameters:
            for name in self._loose:
                entry = self.entries[name]
                if (entry.dtype, len(entry.shape)) != ("uint8", 1):  # A random number generator's.
                    self.entries[name] = entry._replace(role="parameter")
        self._set_aside()

    def _set_aside(self) -> None:
        """A lone number there is a record like the epoch. A best loss is often infinite."""
        sizes = Counter[str]()
        for name, entry in self.entries.items():
            if entry.role == "parameter":
                sizes[name.partition(".")[0]] += math.prod(entry.shape)
        rest = sum(size for key, size in sizes.items() if key not in self._aside)
        for name, entry in list(self.entries.items()):
            key = name.partition(".")[0]
            if key in self._aside and rest and sizes[key] <= rest:
                if not entry.shape and sizes[key] < rest:
                    del self.entries[name]
                elif entry.role == "parameter":
                    self.entries[name] = entry._replace(role="buffer")

    def add(self, name: str, entry: Entry) -> str:
        self.entries[name := self._names.claim(name or "tensor")] = entry
        return name

    def _inside(
        self, path: str, node: Any, role: TensorRole | None, scripted: Mapping[str, Container[str]]
    ) -> Iterator[tuple[str, Any, TensorRole | None]]:
        children = list(objects.children(node))
        self._steps -= len(children)  # Many objects can share one state.
        if self._steps < 0:
            raise InvalidModel(f"its objects have over {MAX_OPCODES:,} parts")
        keys = {key for key, _ in children if isinstance(key, str)}
        maker = node.maker if isinstance(node, Object) else ""
        is_module = maker in scripted or {"_parameters", "_modules"} <= keys
        if not (path or is_module) and any(_holds_tensors(child) for _, child in children):
            self._aside |= {key for key in keys if _ASIDE.fullmatch(key)}
        if is_module and role != "optimizer":
            if len(self.parts) == MAX_LAYERS:
                raise InvalidModel(f"it has more than {MAX_LAYERS:,} layers")
            self.parts[path], role = (maker, objects.attributes(node.state)), None
        elif "param_groups" in keys:
            role = "optimizer"
        elif role is None and objects.is_mapping(node):
            tensors = sum(_is_tensor(child) for _, child in children)
            if 2 * tensors > len(children) or (tensors and node.state is not None):
                role = "parameter"
        for key, child in children:
            if not isinstance(child, Object | list | tuple | Storage):
                continue
            name, own = key if isinstance(key, str) else "", role
            if is_module and name == "_flat_weights":  # A recurrent layer's parameters again.
                continue
            if is_module and name in _OF_MODULE:
                for inner, value in objects.pairs(child):
                    self._steps -= 1
                    yield objects.extend(path, inner), value, role or _OF_MODULE[name]
                continue
            if is_module and role is None:
                own = "parameter" if name in scripted.get(maker, ()) else "buffer"
            elif _TRAINING.fullmatch(name) and not _is_tensor(child):
                own = "optimizer"
            elif role == "parameter" and (_BUFFER.search(name) or _is_scale(name, keys)):
                own = "buffer"
            yield objects.extend(path, key), child, own

    def _add(self, path: str, tensor: Object, role: TensorRole | None) -> None:
        with blaming(f"tensor {path[:200]!r}"):
            name = self.add(path, _entry(tensor)._replace(role=role or "buffer"))
        if role is None:
            self._loose.append(name)
        match tensor.maker == _QUANTIZED and tensor.args[4:5]:
            case [(_, float(scale), int(zero))]:
                self.attributes[printable(f"{name}.quantization")] = objects.plain((scale, zero))
            case [(_, scales, zeros, _)]:
                for part, values in (("scales", scales), ("zero_points", zeros)):
                    if isinstance(values, Object) and values.maker in _TENSORS:
                        self.add(f"{name}_{part}", _entry(values)._replace(role="buffer"))


def role_by_name(name: str, node: Any) -> TensorRole:
    """For a value that was saved by itself, under its whole dotted path."""
    if any(map(_TRAINING.fullmatch, name.split(".")[:-1])):
        return "optimizer"
    return "parameter" if _is_tensor(node) and not _BUFFER.search(name) else "buffer"


def _is_scale(name: str, keys: Container[str]) -> bool:
    """Of a quantized layer's output."""
    return name.endswith("scale") and f"{name.removesuffix('scale')}zero_point" in keys


def _holds_tensors(node: Any) -> bool:
    """Whether it may be a module or a state dictionary."""
    return isinstance(node, Object) and not _is_tensor(node)


def _unwrapped(node: Any) -> tuple[Any, bool]:
    """The tensor inside a parameter or a subclass, and whether there was a parameter."""
    is_parameter = False
    for _ in range(4):
        match node:
            case Object("torch._tensor._rebuild_from_type_v2", (Global(maker), _, tuple(args), _)):
                if maker in _TENSORS:
                    node = Object(maker, args)
            case Object(maker, (inner, *_)) if maker.startswith(_PARAMETERS + _WRAPPERS):
                node, is_parameter = inner, is_parameter or maker.startswith(_PARAMETERS)
            case _:
                break
    return node, is_parameter


def _is_tensor(node: Any) -> bool:
    return isinstance(node, Object) and getattr(_unwrapped(node)[0], "maker", "") in _TENSORS


def _entry(tensor: Object) -> Entry:
    args: tuple[Any, ...] = (*tensor.args[:4], None, None, None, None)
    storage, offset, (shape, strides) = args[0], args[1], map(objects.integers, args[2:4])
    if not objects.integers([offset]) or shape is None or strides is None:
        raise InvalidModel("it is damaged: its offset, shape or strides are invalid")
    if isinstance(storage, View):
        offset, storage = offset + storage.offset, storage.storage
    if not isinstance(storage, Storage) or storage.region is None:
        raise InvalidModel("it is damaged: it has no storage")
    dtype = storage.dtype
    match tensor.args[6:7]:
        case [Global(name)]:
            name = name.removeprefix("torch.")
            known = name in dtypes.NAMES and name.startswith(("uint", "float", "int"))
            dtype = (
                name if known and name not in dtypes.PACKED_BITS else _AS_BITS.get(name, "uint8")
            )
    start = dtypes.byte_size(dtype, offset)
    return Entry(dtype, shape, storage.region.place(dtype, shape, start, strides, storage.encoding))


def describe(files: list[str], shards: list[Contents]) -> Description:
    first, entries = shards[0], dict(modules.join_shards(each.entries for each in shards))
    views = _views(entries)
    # Values are counted for the tensor that holds them all, and not again for its views.
    uncounted = {entries[view].placement for view, base in views.items()}
    uncounted -= {entries[base].placement for base in views.values()}
    for name in views:
        if entries[name].placement in uncounted:
            entries[name] = entries[name]._replace(role="constant")
    layers, tensors, placements = modules.from_names(entries)
    for tensor in tensors:
        if tensor.role == "constant" and placements[tensor.name] in uncounted:
            tensor.role = "parameter"
    layers = with_parts(layers, first.parts)
    layers[0].attributes |= {k: v for each in shards for k, v in each.attributes.items()}
    shown = sorted(views.items())[:_MAX_SHOWN]
    shared = {printable(view): printable(base) for view, base in shown}
    return Description(
        format="pytorch",
        files=files,
        layers=layers,
        tensors=tensors,
        placements=placements,
        parameter_count=layers[0].parameter_count,
        inputs=first.inputs,
        outputs=first.outputs,
        details=first.details | {"shards": len(shards), "shared": shared},
        declared=first.inputs is not None,
        code=allowed.listed(name for each in shards for name in each.code),
    )


def _views(entries: Mapping[str, Entry]) -> dict[str, str]:
    """For each parameter whose values all belong to another, the name of that other."""

    def extent(at: Placement) -> tuple[Any, int, int]:
        return (
            (at[:3], *at.compressed[1:]) if at.compressed else ((at.file, 0, 0), at.start, at.end)
        )

    def order(name: str) -> tuple[Any, ...]:
        where, start, end = extent(at := entries[name].placement)
        return where, start, -end, at.strides is not None

    views, base, holder, reach = {}, "", None, 0
    for name in sorted((n for n, each in entries.items() if each.role == "parameter"), key=order):
        dtype, shape, at, _ = entries[name]
        where, start, end = extent(at)
        if where == holder and start < end <= reach:
            views[name] = base
        elif end - start == dtypes.byte_size(dtype, math.prod(shape)) > 0:  # It has no gaps.
            base, holder, reach = name, where, end
    return views
