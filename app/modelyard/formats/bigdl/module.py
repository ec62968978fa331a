"""A BigDL model in memory: a tree of modules with typed attributes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl.tensors import View

T = TypeVar("T")
Kind = type[T]  # Inside Module, `type` is a field.

Shape = tuple[int, ...] | list["Shape"]
"""A stored shape: dimensions, or a list of shapes."""

Family = Literal["layer", "container", "keras", "cell"]


class Attribute(NamedTuple):
    type: int
    """A DataType. It says how the value, or its null, is written."""
    value: Any
    element_type: int = 0
    sub_type: str = ""


class Regularizer(NamedTuple):
    kind: str
    l1: float
    l2: float


class InitMethod(NamedTuple):
    kind: str
    arguments: tuple[float, ...] = ()


class NameList(NamedTuple):
    name: str
    attributes: dict[str, Attribute]


class Custom(NamedTuple):
    """A value that only its JVM class can read. The bytes are never interpreted."""

    type_url: str
    data: bytes


class Source(NamedTuple):
    node: int
    element: int | None  # From 1; None for the node's whole output.


@dataclass(frozen=True, slots=True)
class Graph:
    """Nodes are indexes into the module's children."""

    inputs: list[int]
    outputs: list[int]
    sources: list[list[Source]]
    """What feeds each node, in argument order."""
    order: list[int]
    """Sources before their users, and the same in every save, unlike the file's order."""


_KINDS: dict[type, str] = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "a string",
    list: "an array",
    View: "a tensor",
    NameList: "a name list",
}


@dataclass(eq=False, slots=True)
class Module:
    """A layer or container. One that the file repeats is one object in several places."""

    class_name: str
    type: str
    """The class without its release's prefix, such as `Linear` or `keras.Dense`."""
    family: Family
    """What the file shows it to be. That picks the serializer for a type that has none."""
    id: int
    given_name: str
    postfix: str
    release: str
    train: bool
    attributes: dict[str, Attribute]
    children: list["Module"] = field(default_factory=list)
    graph: Graph | None = None
    parameters: list[View] | None = None
    """Those of all descendants too. None where `weight` and `bias` apply, as before 0.6."""
    weight: View | None = None
    bias: View | None = None
    input_shape: Shape | None = None
    output_shape: Shape | None = None
    mkl_scales: bytes = b""
    """The fields for MKL-DNN's int8 inference, as they were written."""

    @property
    def simple_name(self) -> str:
        return self.class_name.rpartition(".")[2]

    @property
    def name(self) -> str:
        return self.given_name or self.simple_name + self.postfix

    def value(self, name: str) -> Any:
        """An attribute's value; None where it is null or absent."""
        attribute = self.attributes.get(name)
        return attribute and attribute.value

    def get(self, name: str, kind: Kind[T], default: T | None = None) -> T:
        """An attribute of a known type. Without a default it must be there."""
        value = self.value(name)
        if value is None:
            if default is None:
                raise InvalidModel(f"the attribute {name} is missing")
            return default
        if type(value) is not kind:
            raise InvalidModel(f"the attribute {name} must be {_KINDS.get(kind, 'a module')}")
        return value

    def ints(self, *names: str) -> list[int]:
        return [self.get(name, int) for name in names]

    def array(self, name: str, kind: Kind[T], default: list[T] | None = None) -> list[T]:
        items = self.get(name, list, default)
        if any(type(item) is not kind for item in items):
            raise InvalidModel(f"each element of {name} must be {_KINDS.get(kind, 'a module')}")
        return items

    def held(self, kind: Kind[T]) -> Iterator[tuple[str, T]]:
        """The modules or tensors in the attributes, however deep in arrays and name lists."""
        for name, attribute in self.attributes.items():
            if isinstance(attribute.value, (kind, list, NameList)):
                yield from _find(name, attribute.value, kind)

    def views(self) -> list[View]:
        """Every tensor that this module itself refers to."""
        fields = [*(self.parameters or ()), self.weight, self.bias]
        return [view for view in fields if view] + [view for _, view in self.held(View)]

    def replace_each(self, kind: Kind[T], change: Callable[[T], T]) -> None:
        """Replace the modules or tensors that this module itself refers to."""
        for name in ("children", "parameters", "weight", "bias"):
            setattr(self, name, _map(getattr(self, name), kind, change))
        self.attributes = _map(NameList("", self.attributes), kind, change).attributes

    def parts(self) -> list["Module"]:
        """The modules directly inside this one, whether children or attributes."""
        return self.children + [module for _, module in self.held(Module)]

    def walk(self) -> Iterator["Module"]:
        """This module and all inside it, each once."""
        seen, stack = {self}, [self]
        while stack:
            module = stack.pop()
            yield module
            fresh = [part for part in dict.fromkeys(module.parts()) if part not in seen]
            seen.update(fresh)
            stack += reversed(fresh)


def _find(name: str, value: Any, kind: type[T]) -> Iterator[tuple[str, T]]:
    if isinstance(value, kind):
        yield name, value
    elif isinstance(value, NameList):
        for key, attribute in value.attributes.items():
            yield from _find(f"{name}.{key}", attribute.value, kind)
    elif isinstance(value, list):
        for index, item in enumerate(value, 1):
            if isinstance(item, (kind, NameList)):
                yield from _find(f"{name}_{index}", item, kind)


def _map(value: Any, kind: type[T], change: Callable[[T], T]) -> Any:
    if isinstance(value, NameList):
        items = value.attributes.items()
        return NameList(
            value.name, {k: a._replace(value=_map(a.value, kind, change)) for k, a in items}
        )
    if isinstance(value, list):
        return [_map(item, kind, change) for item in value]
    return change(value) if isinstance(value, kind) else value
