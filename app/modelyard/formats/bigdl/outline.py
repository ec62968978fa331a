"""Gives a model's modules and tensors names that are unique, and the same in every save."""

import re
from collections import Counter
from dataclasses import dataclass, field

from modelyard.domain.description import ROOT, ROW_MAXIMA, ROW_MINIMA, ROW_SUMS, TensorRole
from modelyard.formats.base import MAX_LAYERS, MAX_TENSORS
from modelyard.formats.bigdl import classes
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import KerasSerializer
from modelyard.formats.bigdl.tensors import View, row_count
from modelyard.formats.bigdl.types import registry
from modelyard.formats.naming import UniqueNames, printable

_KERAS_MODELS = {"keras.Sequential", "keras.Model", "zoo.Sequential", "zoo.Model", "zoo.GraphNet"}
_GRADIENTS = ("initGradWeight", "initGradBias")
_RANDOM_SUFFIX = re.compile(r"[0-9a-f]{6,8}(_\w+)?")
_RANDOM_NAME = re.compile(r"[0-9a-f]{5,8}")


@dataclass(eq=False, slots=True)
class Place:
    """One place of a module in the tree."""

    module: Module
    path: str
    parent: "Place | None"
    internal: bool = False
    fixed: bool = False
    label: str = ""
    """What the names of its tensors start with."""
    children: list["Place"] = field(default_factory=list)
    """In the order of the module's children."""
    parameters: dict[tuple[object, ...], View] = field(default_factory=dict)
    """Its own and those of all inside it."""
    tensor_names: dict[tuple[object, ...], str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class NamedTensor:
    name: str
    place: Place
    role: TensorRole
    view: View


class Outline:
    def __init__(self, root: Module) -> None:
        self.places: list[Place] = []
        self.first: dict[Module, Place] = {}
        """Where each module is described. Its other places only point there."""
        self.tensors: list[NamedTensor] = []
        self._paths = UniqueNames("layers", MAX_LAYERS)
        self._names = UniqueNames("tensors", MAX_TENSORS)
        self._visit(Place(root, self._paths.claim(ROOT), None), "")

    def _visit(self, place: Place, prefix: str) -> None:
        """`prefix` starts the paths of the modules inside."""
        module = place.module
        self.places.append(place)
        first = self.first.setdefault(module, place)
        if first is not place:
            place.parameters = first.parameters
            return
        inside = self._visit_children(place, prefix) if module.children else []
        # Modules with parts go first, so that those parts are described where they run.
        for name, part in sorted(module.held(Module), key=lambda held: not held[1].parts()):
            # A wrapper names its child in an attribute too, and quantizing parts the two.
            child = place.children[0] if place.children else None
            if (
                child
                and child.module.type.startswith("quantized.")
                and child.module.name == part.name
            ):
                self.first.setdefault(part, child)
            if part not in self.first:
                # What a Keras layer holds beside its implementation is only a template for it.
                unused = isinstance(registry.of(module), KerasSerializer)
                self._enter(place, part, prefix + printable(name), internal=True, unused=unused)
            inside.append(self.first[part])
        for each in inside:
            place.parameters.update(each.parameters)
        self._name_tensors(place)

    def _visit_children(self, place: Place, prefix: str) -> list[Place]:
        module = place.module
        if isinstance(registry.of(module), KerasSerializer):
            place.children = [
                self._visit_implementation(place, each, prefix) for each in module.children
            ]
            return place.children[:]
        # The layers of a Keras model are the author's, though their container is not.
        authored = place.parent and place.parent.module.type in _KERAS_MODELS
        internal = place.parent.internal if authored and place.parent else place.internal
        order = module.graph.order if module.graph else range(len(module.children))
        counts: Counter[str] = Counter()
        found = {}
        for index in order:
            child = module.children[index]
            name = _authored_name(child, internal)
            if name is None:
                counts[child.simple_name] += 1
                name = f"{child.simple_name}_{counts[child.simple_name]}"
            found[index] = self._enter(place, child, prefix + printable(name), internal=internal)
        place.children = [found[index] for index in sorted(found)]
        return place.children[:]

    def _visit_implementation(self, place: Place, child: Module, prefix: str) -> Place:
        name = printable(_authored_name(child, internal=True) or child.simple_name)
        inner = prefix if place.module.type in _KERAS_MODELS else None
        return self._enter(place, child, prefix + name, internal=True, inner=inner)

    def _enter(
        self,
        parent: Place,
        module: Module,
        wanted: str,
        *,
        internal: bool,
        inner: str | None = None,
        unused: bool = False,
    ) -> Place:
        path = self._paths.claim(wanted)
        fixed = unused or parent.fixed or registry.of(parent.module).fixed
        # A Keras layer's tensors are named after it, not after the modules that implement it.
        implements = internal and (
            isinstance(registry.of(parent.module), KerasSerializer)
            or parent.label != _label(parent.path)
        )
        label = parent.label if implements and not _authored_name(module, True) else _label(path)
        place = Place(module, path, parent, internal, fixed, label)
        self._visit(place, f"{path}/" if inner is None else inner)
        return place

    def _name_tensors(self, place: Place) -> None:
        module, serializer = place.module, registry.of(place.module)
        # Ancestors repeat their descendants' parameters; the deepest module owns each.
        named = serializer.named(module).items()
        for name, view in [each for each in named if each[1].key not in place.parameters]:
            if not place.fixed:
                place.parameters[view.key] = view
            if not serializer.fixed and not (place.fixed and module.parts()):
                self._add(place, name, "constant" if place.fixed else "parameter", view)
        buffers = serializer.buffers(module) if serializer.buffers else {}
        for name, view in module.held(View):
            known = view.key in place.parameters or view.key in place.tensor_names
            if name in buffers:
                self._add(place, name, "buffer", view)
            elif not known and not is_scratch(module, name):
                self._add(place, name, "constant", view)

    def _add(self, place: Place, name: str, role: TensorRole, view: View) -> None:
        name = self._names.claim(place.label + printable(name))
        place.tensor_names[view.key] = name
        self.tensors.append(NamedTensor(name, place, role, view))
        if quantization := view.storage and view.storage.quantization:
            rows, storage = row_count(view), quantization.statistics
            for index, suffix in enumerate((ROW_MAXIMA, ROW_MINIMA, ROW_SUMS)):
                part = View(0, storage.dtype, (rows,), (1,), index * rows, storage)
                self.tensors.append(
                    NamedTensor(self._names.claim(name + suffix), place, "buffer", part)
                )


def is_scratch(module: Module, attribute: str) -> bool:
    return attribute.startswith(_GRADIENTS + registry.of(module).scratch)


def _label(path: str) -> str:
    return "" if path == ROOT else f"{path}."


def _authored_name(module: Module, internal: bool) -> str | None:
    """The name that a person gave the module. BigDL also saves names that it made up."""
    name = module.given_name
    if not name or name == module.simple_name + module.postfix:
        return None
    if internal and _RANDOM_NAME.fullmatch(name):
        return None
    made_up = any(
        name[:length] in classes.SIMPLE_NAMES and _RANDOM_SUFFIX.fullmatch(name, length)
        for length in range(2, min(len(name) - 5, 40))
    )
    return None if made_up else name
