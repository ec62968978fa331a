"""Builds the module tree from the parsed structure, checking each module on the way."""

import re
from dataclasses import dataclass

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_LAYERS
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl import classes
from modelyard.formats.bigdl.converters import load_attributes, load_shape
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import family_of
from modelyard.formats.bigdl.tensors import Storage, View, load_view
from modelyard.formats.bigdl.types import registry

NEWEST_RELEASE = (2, 5)

_RELEASE = re.compile(r"(\d{1,9})\.(\d{1,9})")
_MKL_FIELDS = [field.name for field in pb.BigDLModule.DESCRIPTOR.fields if field.number >= 17]


@dataclass(frozen=True, slots=True)
class Model:
    root: Module
    files: list[str]
    """The definition, then the weights file if there is one."""
    warnings: list[str]


def load_modules(message: pb.BigDLModule, storages: dict[int, Storage]) -> tuple[Module, list[str]]:
    registry.register_plugins()
    loader = _Loader(storages)
    root = loader.module(message)
    release = _RELEASE.match(root.release)
    if release and tuple(map(int, release.groups())) > NEWEST_RELEASE:
        loader.warnings[f"saved by BigDL {root.release[:40]!r}, which is newer than we know"] = None
    return root, list(loader.warnings)


class _Loader:
    def __init__(self, storages: dict[int, Storage]) -> None:
        self.warnings: dict[str, None] = {}
        self._storages = storages
        self._modules: dict[int, Module] = {}
        self._views: dict[bytes, View | None] = {}
        self._view_ids: dict[int, View] = {}
        self._trail: list[pb.BigDLModule] = []

    def view(self, message: pb.BigDLTensor) -> View | None:
        key = message.SerializeToString()  # Every ancestor of a layer repeats its tensors.
        if key not in self._views:
            view = self._views[key] = load_view(message, self._storages)
            if view and self._view_ids.setdefault(view.id, view) != view:
                raise InvalidModel(f"two different tensors have the id {view.id}")
        return self._views[key]

    def module(self, message: pb.BigDLModule) -> Module:
        self._trail.append(message)
        try:
            return self._intern(self._load(message))
        except InvalidModel as error:
            if "layer" in error.facts:
                raise
            raise InvalidModel(f"{self._place()}: {error.detail}", layer=self._path()) from None
        finally:
            self._trail.pop()

    def _load(self, message: pb.BigDLModule) -> Module:
        if not message.moduleType or not message.version:
            raise InvalidModel(f"it has no {'version' if message.moduleType else 'moduleType'}")
        name = classes.type_of(message.moduleType)
        module = Module(
            message.moduleType,
            name,
            family_of(message),
            message.id,
            message.name,
            message.namePostfix,
            message.version,
            message.train,
            load_attributes(message.attr, self),
        )
        serializer = registry.of(module)
        if message.hasParameters:
            module.parameters = [self._parameter(each) for each in message.parameters]
        else:
            module.weight = self.view(message.weight) if message.HasField("weight") else None
            module.bias = self.view(message.bias) if message.HasField("bias") else None
        if message.HasField("inputShape") or message.HasField("outputShape"):
            module.input_shape = load_shape(message.inputShape)
            module.output_shape = load_shape(message.outputShape)
        if message.isMklInt8Enabled:
            fields = {field: getattr(message, field) for field in _MKL_FIELDS}
            module.mkl_scales = pb.BigDLModule(**fields).SerializeToString()
        if not message.version.startswith("0.3."):
            module.array("module_tags", str)
            module.array("module_numerics", str)
        if message.subModules and not serializer.container:
            raise InvalidModel("it has sub-modules, which this type cannot hold")
        for warning in serializer.load(module, message, self):
            self.warnings[f"{self._place()}: {warning}"] = None
        return module

    def _parameter(self, message: pb.BigDLTensor) -> View:
        view = self.view(message)
        if view is None:
            raise InvalidModel("one of its parameters has no storage")
        return view

    def _intern(self, module: Module) -> Module:
        """A file writes a shared module out in full each time; all copies become one object."""
        first = self._modules.setdefault(module.id, module)
        if first is not module and _identity(first) != _identity(module):
            raise InvalidModel(
                f"it has the id {module.id}, as {first.name!r} does; BigDL would mix them up"
            )
        if len(self._modules) > MAX_LAYERS:
            raise InvalidModel(f"the model has more than {MAX_LAYERS:,} layers")
        return first

    def _path(self) -> str:
        return "/".join(map(_label, self._trail[1:] or self._trail))

    def _place(self) -> str:
        return f"layer {self._path()!r} ({classes.type_of(self._trail[-1].moduleType)[:200]!r})"


def _label(message: pb.BigDLModule) -> str:
    return (message.name or message.moduleType.rpartition(".")[2] + message.namePostfix)[:200]


def _identity(module: Module) -> tuple[object, ...]:
    listed = [view.id for view in registry.of(module).listed(module)]
    return module.class_name, module.name, module.parts(), listed
