"""Layers that rearrange, cut, pad or reduce a tensor."""

import math

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_RANK
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import Serializer, registry
from modelyard.formats.bigdl.shapes import Activity, Dims, Mismatch, axis, elements, rank, replace

_UNSET, _NO_BATCH = 0, 1


def _sizes(module: Module, name: str) -> tuple[int, ...]:
    sizes = tuple(module.array(name, int))
    if len(sizes) > MAX_RANK:
        raise InvalidModel(f"{name} has more than {MAX_RANK} dimensions")
    return sizes


def _reshape(module: Module, dims: Dims) -> Activity:
    size, mode = _sizes(module, "size"), module.get("batchMode", int)
    count, total = math.prod(size), elements(dims)
    if not dims:
        return None
    if mode == _NO_BATCH or (mode == _UNSET and total == count and dims[0] != 1):
        if total not in (None, count):
            raise Mismatch(f"it takes {count} values")
        return size
    if elements(dims[1:]) not in (None, count):
        if mode == _UNSET and total is None and count % (elements(dims[1:]) or 1) == 0:
            return size
        raise Mismatch(f"it takes {count} values per sample")
    return (dims[0], *size)


def _reshaped_batch(module: Module) -> Activity:
    size = _sizes(module, "size")
    return size if module.get("batchMode", int) == _NO_BATCH else (None, *size)


def _viewed_batch(module: Module) -> Activity:
    sizes = _sizes(module, "sizes")
    return (None, *sizes) if min(sizes, default=0) > 0 else None


def _view(module: Module, dims: Dims) -> Activity:
    sizes, total = _sizes(module, "sizes"), elements(dims)
    if total is None or min(sizes, default=0) < 1:
        return _viewed_batch(module)
    batch, rest = divmod(total, math.prod(sizes))
    if rest:
        raise Mismatch(f"it takes a multiple of {math.prod(sizes)} values")
    return sizes if batch == 1 else (batch, *sizes)


def _infer_reshape(module: Module, dims: Dims) -> Activity:
    size, batched = _sizes(module, "size"), module.get("batchMode", bool)
    if size.count(-1) != 1 or 0 in size[len(dims) :] or min(size) < -1:
        return None
    fixed = tuple(dims[index] if each == 0 else each for index, each in enumerate(size))
    total, part = elements(dims[batched:]), elements(replace(fixed, size.index(-1)))
    if total and part and total % part:
        raise Mismatch(f"it takes a multiple of {part} values")
    inferred = replace(fixed, size.index(-1), total // part if total and part else None)
    return dims[:batched] + inferred


def _permutations(module: Module) -> list[list[int]]:
    pairs = [module.array(f"permutation_{index}", int) for index in range(module.get("size", int))]
    if any(len(pair) != 2 for pair in pairs):
        raise InvalidModel("each permutation must be a pair of dimensions")
    return pairs


def _check_transpose(module: Module) -> None:
    _permutations(module)


def _transpose(module: Module, dims: Dims) -> Activity:
    sizes = list(dims)
    for pair in _permutations(module):
        a, b = (axis(dims, dimension) for dimension in pair)
        sizes[a], sizes[b] = sizes[b], sizes[a]
    return tuple(sizes)


def _squeeze(module: Module, dims: Dims) -> Activity:
    batched = module.get("batchMode", bool)
    if module.value("dims") is None:
        kept = dims[:batched] + tuple(size for size in dims[batched:] if size != 1)
        return kept if kept[batched:] and None not in dims[1:] else None
    for dimension in module.array("dims", int):
        index = axis(dims, dimension + batched)
        if len(dims) == 1 or (dims[index] is None and index):
            return None
        dims = replace(dims, index) if dims[index] == 1 else dims
    return dims


def _unsqueeze(module: Module, dims: Dims) -> Activity:
    position = module.value("pos")  # An integer up to 0.9, then an array.
    positions = [position] if type(position) is int else module.array("pos", int)
    sample_rank = module.get("numInputDims", int)
    if len(positions) != 1 or positions[0] < 1 or sample_rank > len(dims):
        return None
    index = axis((*dims, 1), positions[0] + (len(dims) - sample_rank if sample_rank > 0 else 0))
    return (*dims[:index], 1, *dims[index:])


def _select(module: Module, dims: Dims) -> Activity:
    index, position = axis(dims, module.get("dimension", int)), module.get("index", int)
    if abs(position) > (dims[index] or abs(position)):
        raise Mismatch(f"it picks position {position} of dimension {index + 1}")
    return replace(dims, index) or None


def _narrow(module: Module, dims: Dims) -> Activity:
    dimension, offset, length = module.ints("dimension", "offset", "length")
    index = axis(dims, dimension)
    size = dims[index]
    if offset < 1:
        raise Mismatch(f"it cuts from position {offset}")
    if size is None:
        return replace(dims, index, length if length > 0 else None)
    if length < 0:
        length += size - offset + 2
    if length < 1 or offset - 1 + length > size:
        raise Mismatch(f"it cuts from position {offset} past the end of dimension {index + 1}")
    return replace(dims, index, length)


def _sum(module: Module, dims: Dims) -> Activity:
    dimension, sample_rank = module.ints("dimension", "nInputDims")
    # Unlike other layers, this one applies both rules to a negative dimension.
    index = axis(dims, axis(dims, dimension) + 1 if dimension < 0 else dimension, sample_rank)
    if not module.get("squeeze", bool):
        return replace(dims, index, 1)
    reduced = replace(dims, index)
    return None if elements(reduced) == 1 else reduced  # A scalar or not, by release.


def _extreme(module: Module, dims: Dims) -> Activity:
    return replace(dims, axis(dims, *module.ints("dim", "numInputDims"))) or (1,)


def _replicate(module: Module, dims: Dims) -> Activity:
    copies, dimension, sample_rank = module.ints("nFeatures", "dim", "nDim")
    index = axis((*dims, 1), dimension + (len(dims) > sample_rank))
    return (*dims[:index], copies, *dims[index:])


def _grow(dims: Dims, index: int, *, times: int = 1, plus: int = 0) -> Dims:
    size = dims[index]
    if size is not None and size * times + plus < 1:
        raise Mismatch(f"nothing would be left of dimension {index % len(dims) + 1}")
    return replace(dims, index % len(dims), None if size is None else size * times + plus)


def _pad(module: Module, dims: Dims) -> Activity:
    dimension, pad, sample_rank = module.ints("dim", "pad", "nInputDim")
    return _grow(dims, axis(dims, dimension + (len(dims) != sample_rank)), plus=abs(pad))


def _pad_image(module: Module, dims: Dims) -> Activity:
    rank(dims, 3, 4)
    dims = _grow(dims, -2, plus=sum(module.ints("padTop", "padBottom")))
    return _grow(dims, -1, plus=sum(module.ints("padLeft", "padRight")))


def _upsample(module: Module, dims: Dims) -> Activity:
    rank(dims, 4)
    first = 1 if module.value("format") == "NHWC" else 2
    for index, times in enumerate(module.array("size", int)[:2], first):
        dims = _grow(dims, index, times=times)
    return dims


def _tile(module: Module, dims: Dims) -> Activity:
    dimension, copies = module.ints("dim", "copies")
    return _grow(dims, dimension - 1, times=copies) if 1 <= dimension <= len(dims) else None


registry.register(
    "Reshape",
    Serializer(
        requires={"size": list, "batchMode": int},
        output_shape=_reshape,
        batch_output=_reshaped_batch,
    ),
)
registry.register("View", Serializer(output_shape=_view, batch_output=_viewed_batch))
registry.register("Transpose", Serializer(check=_check_transpose, output_shape=_transpose))
for _types, _rule in {
    "InferReshape": _infer_reshape,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Select": _select,
    "Narrow": _narrow,
    "Sum Mean": _sum,
    "Max Min": _extreme,
    "Replicate": _replicate,
    "Padding": _pad,
    "SpatialZeroPadding": _pad_image,
    "UpSampling2D": _upsample,
    "Tile": _tile,
}.items():
    registry.register(_types, Serializer(output_shape=_rule))
