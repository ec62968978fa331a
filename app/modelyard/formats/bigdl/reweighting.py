"""Takes a model's tensors out by name, and puts new values in."""

from collections import Counter
from collections.abc import Mapping

from modelyard.errors import InvalidModel, sample
from modelyard.formats import dtypes, values
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.outline import NamedTensor, Outline


def tensors(root: Module) -> dict[str, values.Array]:
    """Every parameter, buffer and constant, as a view of the model's own values."""
    return {each.name: each.view.array() for each in Outline(root).tensors}


def replace_tensors(root: Module, arrays: Mapping[str, values.Array]) -> None:
    """Write new values into the storages, so that what was shared or compacted stays so."""
    outline = Outline(root)
    named = {each.name: each for each in outline.tensors}
    if unknown := [repr(name[:200]) for name in arrays if name not in named]:
        raise InvalidModel(f"the model has no tensor {sample(unknown)}")
    constants = Counter(module.name for module in outline.first if module.simple_name == "Const")
    for name, array in arrays.items():
        _check(named[name], array, constants)

    targets = {name: named[name].view for name in arrays if named[name].view.size}
    for storage in {view.storage for view in targets.values() if view.storage}:
        copy = values.scratch(storage.size, dtypes.numpy(storage.dtype))
        copy[:] = storage.values
        storage.hold(copy)
    for name, view in targets.items():
        view.array()[...] = arrays[name]
    for name, view in targets.items():
        if not values.identical(view.array(), arrays[name]):
            sharers = [n for n, v in targets.items() if v.storage is view.storage and n != name]
            raise InvalidModel(
                f"{name} shares its values with {sample(sharers) or 'itself'}, and the new values "
                "disagree"
            )


def _check(tensor: NamedTensor, array: values.Array, constants: Counter[str]) -> None:
    view, module = tensor.view, tensor.place.module
    if array.shape != view.shape:
        raise InvalidModel(f"{tensor.name} has shape {list(view.shape)}, not {list(array.shape)}")
    if array.dtype.name != dtypes.numpy(view.dtype).name:
        raise InvalidModel(f"{tensor.name} is {view.dtype}, not {array.dtype.name}")
    # BigDL itself attaches constants by their bare names.
    if module.simple_name == "Const" and constants[module.name] > 1:
        raise InvalidModel(
            f"{tensor.name}: the model has several Const layers named {module.name!r}"
        )
