"""Finds the way through what the walker builds, and says which of its imports count as code."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from modelyard.formats.allowed import allow_list
from modelyard.formats.naming import MAX_NAME_LENGTH, number, printable
from modelyard.formats.pickle.opcodes import DICT, Global, Object

ORDERED_DICT = "collections.OrderedDict"
_MAX_ATTRIBUTES = 100


def code(imports: Iterable[str]) -> set[str]:
    allowed = allow_list("pickle")
    # NumPy 2 renamed `core`, and still reads both names.
    return {name for name in imports if name.replace("numpy._core.", "numpy.core.") not in allowed}


def is_mapping(node: Any) -> bool:
    return isinstance(node, Object) and node.maker in (DICT, ORDERED_DICT)


def pairs(node: Any) -> Iterator[tuple[Any, Any]]:
    if not isinstance(node, Object):
        return
    if node.maker == ORDERED_DICT and node.args and isinstance(node.args[0], list):  # Python 2's.
        yield from (tuple(e) for e in node.args[0] if isinstance(e, list | tuple) and len(e) == 2)
    yield from zip(*[iter(node.pairs or ())] * 2, strict=True)


def fields(node: Any) -> dict[str, Any]:
    """Those of a dictionary's first items that have names."""
    first = islice(pairs(node), 10 * _MAX_ATTRIBUTES)
    return {key: value for key, value in first if isinstance(key, str)}


def children(node: Any) -> Iterator[tuple[Any, Any]]:
    """What is inside, each with the key, attribute or index that leads to it."""
    if isinstance(node, list | tuple):
        for index, item in enumerate(node):
            # Such as the steps of a pipeline.
            named = type(item) is tuple and len(item) > 1 and isinstance(item[0], str)
            yield item[:2] if named and len(item) == 2 else (index, item)
    elif isinstance(node, Object):
        yield from pairs(node)
        if not is_mapping(node):
            yield from enumerate(chain(node.args, node.items or ()))
            yield from pairs(node.state) if is_mapping(node.state) else [("state", node.state)]


def extend(path: str, key: Any) -> str:
    short = isinstance(key, str) or (isinstance(key, int) and abs(key) < 2**64)
    part = str(key) if short else "?"
    return (f"{path}.{part}" if path else part)[:MAX_NAME_LENGTH]


def attributes(state: Any) -> dict[str, Any]:
    """An object's settings: those of its public attributes that are plain values."""
    found = ((key, plain(value)) for key, value in islice(pairs(state), 10 * _MAX_ATTRIBUTES))
    kept = (
        (printable(key), value)
        for key, value in found
        if isinstance(key, str) and key[:1] != "_" and key != "training" and value is not None
    )
    return dict(islice(kept, _MAX_ATTRIBUTES))


def plain(value: Any, nested: bool = False) -> Any:
    """As JSON, or None for what is not small and simple."""
    if isinstance(value, float):
        return number(value)
    if isinstance(value, int):
        return value if abs(value) < 2**63 else None
    if isinstance(value, str | Global):
        return printable((value if isinstance(value, str) else value.name)[:200])
    if isinstance(value, list | tuple) and len(value) <= 16 and not nested:
        items = [plain(item, nested=True) for item in value]
        return None if None in items else items
    return None


def integers(value: Any) -> tuple[int, ...] | None:
    """A shape or strides."""
    if isinstance(value, Object) and value.maker == "torch.Size" and value.args:
        value = value.args[0]
    if not isinstance(value, list | tuple) or len(value) > 64:
        return None
    return tuple(value) if all(type(n) is int and 0 <= n < 2**63 for n in value) else None
