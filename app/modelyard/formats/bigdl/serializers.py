"""The serializer registry: what each type of module must hold, and how it is loaded and saved."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import ClassVar

from modelyard.errors import InvalidModel, InvalidSetup
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl import classes
from modelyard.formats.bigdl.converters import Loading, Saving
from modelyard.formats.bigdl.graph import graph_attributes, load_graph
from modelyard.formats.bigdl.module import Attribute, Family, Module
from modelyard.formats.bigdl.shapes import Activity, Dims, Run, through_cell, through_keras
from modelyard.formats.bigdl.tensors import View

ENTRY_POINT_GROUP = "modelyard.bigdl_layers"

Shapes = Mapping[str, tuple[int, ...] | None]
"""Tensors by name, in BigDL's order, each with its shape where the attributes tell it."""


@dataclass(frozen=True, kw_only=True)
class Serializer:
    """The default serializer. A module type is an instance that states what is special."""

    requires: Mapping[str, type] = field(default_factory=dict)
    """Attributes that must be there and not null, with their Python types."""
    parameters: Callable[[Module], Shapes] | None = None
    """The parameters that the attributes call for."""
    buffers: Callable[[Module], Shapes] | None = None
    """Attributes that hold state which training changes but does not optimise."""
    stored: Callable[[Module], list[View]] | None = None
    """The parameters, for a type that keeps them in attributes."""
    scratch: tuple[str, ...] = ()
    """Attributes that hold gradients or working memory, which are no part of the model."""
    fixed: bool = False
    """Whether the parameters of the modules inside are constants."""
    check: Callable[[Module], str | None] | None = None
    """Anything else to verify. Raises InvalidModel, or returns a warning."""

    output_shape: Callable[[Module, Dims], Activity] | None = None
    """The output's shape, for a layer that takes one tensor. Raises Mismatch."""
    flow: Callable[[Module, Activity, Run], Activity] | None = None
    """The same for a layer that takes a table, or runs other modules."""
    batch_input: Callable[[Module], Activity] | None = None
    """What the attributes alone say about the shape of a batch of input."""
    batch_output: Callable[[Module], Activity] | None = None
    """The same about the output, for a layer that leaves its input open."""

    container: ClassVar[bool] = False

    def load(self, module: Module, message: pb.BigDLModule, loader: Loading) -> list[str]:
        """Finish and check a module whose attributes are loaded. Returns warnings."""
        for name, kind in self.requires.items():
            module.get(name, kind)
        warning = self.check and self.check(module)
        warnings = [warning] if warning else []
        if self.parameters:
            warnings += _compare("parameter", self.parameters(module), self.listed(module))
        if self.buffers:
            expected = self.buffers(module)
            warnings += _compare("buffer", expected, [module.get(key, View) for key in expected])
        return warnings

    def save(self, module: Module, message: pb.BigDLModule, saver: Saving) -> dict[str, Attribute]:
        """Write what `load` reads. Returns attributes to write beside the module's own."""
        return {}

    def listed(self, module: Module) -> list[View]:
        """The parameters that the module lists, which may be those of its descendants."""
        listed = module.parameters
        if listed is None:
            listed = [view for view in (module.weight, module.bias) if view]
        if self.stored:
            known = {view.key for view in listed}
            return [view for view in self.stored(module) if view.key not in known] + listed
        return listed

    def named(self, module: Module) -> dict[str, View]:
        listed = self.listed(module)
        if self.parameters:
            return dict(zip(self.parameters(module), listed, strict=True))
        fields = {id(module.weight): "weight", id(module.bias): "bias"}
        return {fields.get(id(view), f"parameter_{at}"): view for at, view in enumerate(listed, 1)}


def _compare(kind: str, expected: Shapes, found: list[View]) -> list[str]:
    if len(found) != len(expected):
        raise InvalidModel(
            f"its attributes call for {len(expected)} {kind} tensors "
            f"({', '.join(expected) or 'none'}), but it has {len(found)}"
        )
    warnings = []
    for (name, shape), view in zip(expected.items(), found, strict=True):
        if shape is not None and shape != view.shape:
            problem = (
                f"{name} has shape {list(view.shape)}, but the attributes call for {list(shape)}"
            )
            # A layer that was given its initial weight keeps that tensor's shape.
            if math.prod(shape) != view.size or min(shape, default=0) < 0:
                raise InvalidModel(problem)
            warnings.append(problem)
    return warnings


@dataclass(frozen=True, kw_only=True)
class ContainerSerializer(Serializer):
    container: ClassVar[bool] = True

    def load(self, module: Module, message: pb.BigDLModule, loader: Loading) -> list[str]:
        module.children = [loader.module(child) for child in message.subModules]
        self.connect(module, message)
        return super().load(module, message, loader)

    def save(self, module: Module, message: pb.BigDLModule, saver: Saving) -> dict[str, Attribute]:
        message.subModules.extend(map(saver.module, module.children))
        return {}

    def connect(self, module: Module, message: pb.BigDLModule) -> None:
        """Read how the children are joined, where their order does not say it."""


@dataclass(frozen=True, kw_only=True)
class GraphSerializer(ContainerSerializer):
    def connect(self, module: Module, message: pb.BigDLModule) -> None:
        module.graph = load_graph(module, [child.preModules for child in message.subModules])

    def save(self, module: Module, message: pb.BigDLModule, saver: Saving) -> dict[str, Attribute]:
        super().save(module, message, saver)
        assert module.graph is not None
        names = [child.name for child in module.children]
        for child, sources in zip(message.subModules, module.graph.sources, strict=True):
            child.preModules[:] = child.nextModules[:] = [names[node] for node, _ in sources]
        return graph_attributes(module.graph, names)


@dataclass(frozen=True, kw_only=True)
class KerasSerializer(ContainerSerializer):
    """A Keras-style layer. Its child is the core module that implements it; BERT saves two."""


@dataclass(frozen=True, kw_only=True)
class CellSerializer(Serializer):
    """One step of a recurrent layer. Its `cell` attribute holds the modules that compute it."""

    def load(self, module: Module, message: pb.BigDLModule, loader: Loading) -> list[str]:
        module.get("cell", Module)
        return super().load(module, message, loader)


DEFAULT = Serializer()
CONTAINER = ContainerSerializer()
CELL = CellSerializer(flow=through_cell)
KERAS = KerasSerializer(flow=through_keras)
_BY_FAMILY = {"layer": DEFAULT, "container": CONTAINER, "cell": CELL, "keras": KERAS}


class Registry:
    def __init__(self) -> None:
        self._serializers: dict[str, Serializer] = {}
        self._has_plugins = False
        self._lock = threading.Lock()

    def register(self, types: str, serializer: Serializer) -> None:
        """`types` are separated by spaces: BigDL's without their prefix, others in full."""
        for name in types.split():
            if name in self._serializers:
                raise InvalidSetup(f"a serializer for {name} is already registered")
            self._serializers[name] = serializer

    def register_plugins(self) -> None:
        """Add the types that installed packages declare, each under its class's full name."""
        with self._lock:
            for entry in entry_points(group=ENTRY_POINT_GROUP) if not self._has_plugins else ():
                serializer = entry.load()
                if not isinstance(serializer, Serializer):
                    raise InvalidSetup(f"the entry point {entry.value} is not a Serializer")
                self.register(classes.type_of(entry.name), serializer)
            self._has_plugins = True

    def __getitem__(self, name: str) -> Serializer:
        return self._serializers[name]

    def __contains__(self, name: str) -> bool:
        return name in self._serializers

    def find(self, name: str, family: Family) -> Serializer:
        return self._serializers.get(name) or _BY_FAMILY[family]

    def of(self, module: Module) -> Serializer:
        return self.find(module.type, module.family)


def family_of(message: pb.BigDLModule) -> Family:
    if "is_keras_module" in message.attr:
        return "keras"
    if message.subModules:
        return "container"
    return "cell" if "is_cell_module" in message.attr else "layer"


registry = Registry()
