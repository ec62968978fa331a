"""The terms in which layers say what shapes they take and give.

The rules stand with each type in `types`. A rule raises Mismatch only where BigDL would fail,
and answers None wherever it is not sure.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from modelyard.domain.description import show_shape
from modelyard.formats.bigdl import classes
from modelyard.formats.bigdl.module import Module, Shape

Dims: TypeAlias = tuple[int | None, ...]


@dataclass(eq=False, slots=True)
class Open:
    """An input of the model that no layer has said anything about yet."""

    shape: "Activity" = None
    is_tensor: bool = False


Activity: TypeAlias = Dims | list["Activity"] | Open | None
"""A tensor's dimensions, a table of activities, or unknown."""

Run: TypeAlias = Callable[[Module, Activity], Activity]


class Mismatch(Exception):
    """A layer cannot take its input."""

    module: Module | None = None
    given: Activity = None


def settle(given: Open | None, shape: Activity) -> Activity:
    if given:
        given.shape = shape
    return shape


def resolve(activity: Activity) -> Activity:
    """The activity with all that has been learned about open inputs."""
    if isinstance(activity, Open):
        return resolve(activity.shape)
    return [resolve(each) for each in activity] if isinstance(activity, list) else activity


def tensor(activity: Activity) -> Dims | None:
    found = resolve(activity)
    if isinstance(found, list):
        raise Mismatch("it takes one tensor")
    return found if isinstance(found, tuple) else None


def table(activity: Activity, length: int | None = None) -> list[Activity] | None:
    """The elements of a table. Given a length, an unknown table is that many unknowns."""
    while isinstance(activity, Open) and activity.shape is not None:
        activity = activity.shape
    if isinstance(activity, tuple):
        raise Mismatch("it takes a table of several tensors")
    if isinstance(activity, list):
        if length is not None and len(activity) < length:
            raise Mismatch(f"it takes {length} inputs")
        return activity
    if length is None:
        return None
    elements: list[Activity] = [Open() if activity else None for _ in range(length)]
    settle(activity, elements)
    return elements


def tensors(activity: Activity) -> list[Dims] | None:
    """The shapes in a table of tensors, if all are known."""
    found = [tensor(each) for each in table(activity) or [None]]
    known = [dims for dims in found if dims is not None]
    return known if len(known) == len(found) else None


def rank(dims: Dims, *allowed: int) -> None:
    if len(dims) not in allowed:
        raise Mismatch(f"it takes {' or '.join(map(str, allowed))} dimensions")


def expect(found: int | None, expected: int, what: str) -> None:
    if found is not None and found != expected:
        raise Mismatch(f"it takes {expected} {what}")


def axis(dims: Dims, dimension: int, sample_rank: int = -1) -> int:
    """A 1-based dimension as an index. It counts within a sample of that rank, or from the end."""
    if dimension < 0:
        dimension += len(dims) + 1
    elif sample_rank > 0 and len(dims) == sample_rank + 1:
        dimension += 1
    if not 1 <= dimension <= len(dims):
        raise Mismatch(f"it works on dimension {dimension}")
    return dimension - 1


def replace(dims: Dims, index: int, *sizes: int | None) -> Dims:
    return (*dims[:index], *sizes, *dims[index + 1 :])


def elements(dims: Dims) -> int | None:
    known = [size for size in dims if size is not None]
    return math.prod(known) if len(known) == len(dims) else None


def from_stored(shape: Shape | None) -> Activity:
    if isinstance(shape, list):
        return [from_stored(each) for each in shape]
    return tuple(size if size >= 0 else None for size in shape) if shape else None


def stored_input(module: Module) -> Activity:
    """A Merge of branches records what the branches give, as does a model that starts with it."""
    first = module
    while first.simple_name == "Sequential" and first.children:
        first = first.children[0]
    branches = first.value("layers") if first.simple_name == "Merge" else None
    if isinstance(branches, list) and branches and all(type(each) is Module for each in branches):
        return [stored_input(branch) for branch in branches]
    return from_stored(module.input_shape)


def show(activity: Activity) -> str:
    found = resolve(activity)
    if isinstance(found, list):
        return f"({', '.join(map(show, found[:8]))})"
    if isinstance(found, tuple):
        return show_shape(found)
    return "?"


def through_cell(module: Module, given: Activity, run: Run) -> Activity:
    step, state = (table(given, 2) or [])[:2]
    if module.get("includePreTopology", bool, False):
        step = run(module.get("preTopology", Module), step)
    return run(module.get("cell", Module), [step, state])


def through_keras(module: Module, given: Activity, run: Run) -> Activity:
    if given is None or isinstance(given, Open):
        given = settle(given, stored_input(module)) or given
    # WordEmbedding does not run its implementation, and a user's layer need not either.
    delegates = module.type in classes.SHIPPED and module.type != "zoo.WordEmbedding"
    output = run(module.children[0], given) if len(module.children) == 1 and delegates else None
    while isinstance(given, list) and given:
        given = given[0]
    batch = given[0] if isinstance(given, tuple) and given else None
    return _complete(resolve(output), from_stored(module.output_shape), batch)


def _complete(inferred: Activity, stored: Activity, batch: int | None) -> Activity:
    """Fill the gaps in an inferred shape from the one that Keras recorded."""
    if isinstance(stored, list):
        found = inferred if isinstance(inferred, list) else [None] * len(stored)
        if inferred is None or (found is inferred and len(found) == len(stored)):
            return [_complete(*pair, batch) for pair in zip(found, stored, strict=True)]
    elif isinstance(stored, tuple):
        if inferred is None:
            return (batch, *stored[1:]) if stored[0] is None else stored
        if isinstance(inferred, tuple) and len(inferred) == len(stored):
            return tuple(a if a is not None else b for a, b in zip(inferred, stored, strict=True))
    return inferred
