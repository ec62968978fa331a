"""Layers that combine, split and pick from tables of tensors."""

from collections.abc import Iterator
from itertools import zip_longest

from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import Serializer, registry
from modelyard.formats.bigdl.shapes import (
    Activity,
    Dims,
    Mismatch,
    Run,
    axis,
    elements,
    rank,
    replace,
    resolve,
    table,
    tensors,
)

MAX_TABLE_LENGTH = 4096  # Longer tables are left unknown rather than spelt out.


def join(given: Activity, dimension: int, sample_rank: int = -1) -> Activity:
    shapes = tensors(given)
    if not shapes or len({len(dims) for dims in shapes}) > 1:
        return None
    index = axis(shapes[0], dimension, sample_rank)
    joined: list[int | None] = []
    for position, sizes in enumerate(zip(*shapes, strict=True)):
        known = [size for size in sizes if size is not None]
        if position == index:
            joined.append(sum(known) if len(known) == len(sizes) else None)
        elif len(set(known)) > 1:
            raise Mismatch(f"its inputs must agree in all but dimension {index + 1}")
        else:
            joined.append(known[0] if known else None)
    return tuple(joined)


def _combine(module: Module, given: Activity, run: Run) -> Activity:
    """Element by element. BigDL also broadcasts, and pairs up equal counts of any shape."""
    shapes = tensors(given)
    if not shapes:
        return None
    result: list[int | None] = []
    for sizes in zip_longest(*(dims[::-1] for dims in shapes), fillvalue=1):
        larger = {size for size in sizes if size not in (None, 1)}
        if len(larger) > 1:
            counts = set(map(elements, shapes))
            if len(counts) > 1 and None not in counts:
                raise Mismatch("its inputs must have one shape")
            return None
        result.insert(0, larger.pop() if larger else None if None in sizes else 1)
    first = shapes[0]
    grows = len(first) != len(result) or any(
        a == 1 != b for a, b in zip(first, result, strict=True)
    )
    return None if grows else tuple(result)


def _split(module: Module, dims: Dims) -> Activity:
    index = axis(dims, module.get("dimension", int), module.get("nInputDims", int))
    count = dims[index]
    if count is None or count > MAX_TABLE_LENGTH or len(dims) == 1:
        return None
    kept = (1,) if module.get("keepDim", bool, False) else ()
    return [replace(dims, index, *kept)] * count


def _bifurcate(module: Module, dims: Dims) -> Activity:
    index = axis(dims, module.get("dimension", int))
    size = dims[index]
    if size == 1:
        raise Mismatch(f"it splits dimension {index + 1} in two")
    halves = (None, None) if size is None else (size // 2, size - size // 2)
    return [replace(dims, index, half) for half in halves]


def _select(module: Module, given: Activity, run: Run) -> Activity:
    inputs, index = table(given), module.get("index", int)
    if inputs is None:
        return None
    position = index + len(inputs) if index < 0 else index  # So -1 is the last but one.
    if not 1 <= position <= len(inputs):
        raise Mismatch(f"it picks element {index}")
    return inputs[position - 1]


def _narrow(module: Module, given: Activity, run: Run) -> Activity:
    inputs, (offset, length) = table(given), module.ints("offset", "length")
    if inputs is None or offset < 1:
        return None
    end = len(inputs) + 1 + length if length < 0 else offset - 1 + length
    if end > len(inputs):
        raise Mismatch(f"it takes at least {end} inputs")
    return inputs[offset - 1 : max(end, 0)]


def _flatten(module: Module, given: Activity, run: Run) -> Activity:
    def leaves(activity: Activity) -> Iterator[Activity]:
        if isinstance(activity, list):
            for each in activity:
                yield from leaves(each)
        else:
            yield activity

    flat = list(leaves(resolve(table(given))))
    return None if None in flat else flat


def _pack(module: Module, given: Activity, run: Run) -> Activity:
    shapes = [given] if isinstance(given, tuple) else tensors(given)
    if not shapes:
        return None
    dimension = module.get("dimension", int)
    index = axis(shapes[0] if dimension < 0 else (*shapes[0], 1), dimension)
    return (*shapes[0][:index], len(shapes), *shapes[0][index:])


def _matrix_product(module: Module, given: Activity, run: Run) -> Activity:
    shapes = tensors(table(given, 2))
    if not shapes or len(shapes[0]) not in (2, 3):
        return None
    left, right = shapes[:2]
    rank(right, len(left))
    rows, inner = left[-2:][:: -1 if module.get("transA", bool) else 1]
    other, columns = right[-2:][:: -1 if module.get("transB", bool) else 1]
    if len({inner, other} - {None}) > 1:
        raise Mismatch("the inner sizes of the two matrices must agree")
    return (*left[:-2], rows, columns)


registry.register(
    "CAddTable CSubTable CMulTable CDivTable CMaxTable CMinTable CAveTable",
    Serializer(flow=_combine),
)
registry.register(
    "JoinTable",
    Serializer(flow=lambda module, given, _: join(given, *module.ints("dimension", "nInputDims"))),
)
registry.register("SplitTable", Serializer(output_shape=_split))
registry.register("BifurcateSplitTable", Serializer(output_shape=_bifurcate))
registry.register("SelectTable", Serializer(flow=_select))
registry.register("NarrowTable", Serializer(flow=_narrow))
registry.register("FlattenTable", Serializer(flow=_flatten))
registry.register("Pack", Serializer(flow=_pack))
registry.register("MM zoo.InternalMM", Serializer(flow=_matrix_product))
registry.register(
    "MaskedSelect",
    Serializer(scratch=("maskIndices", "maskIndexBuffer", "gradBuffer", "gradMask")),
)
