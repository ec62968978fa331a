"""A model's inputs and outputs, and the shape that each layer gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from modelyard.domain.description import Port
from modelyard.errors import InvalidModel
from modelyard.formats.base import InputShapes
from modelyard.formats.bigdl import classes, shapes
from modelyard.formats.bigdl.inference import Inference
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.outline import Outline, Place
from modelyard.formats.bigdl.shapes import Activity, Mismatch, Open

_NUMERIC_TYPES = {"Float": "float32", "Double": "float64"}
_MIXED_TYPE_FAMILIES = ("tf.", "ops.", "onnx.", "utils.")


@dataclass(frozen=True, slots=True)
class Signature:
    inputs: list[Port] | None
    outputs: list[Port] | None
    layer_shapes: dict[Module, list[Any] | None]
    warnings: list[str]
    fixed_batch: bool


def numeric_type(module: Module) -> str | None:
    return _NUMERIC_TYPES.get(next(iter(module.array("module_tags", str, [])), ""))


def infer_signature(outline: Outline, input_shapes: InputShapes) -> Signature:
    root = outline.places[0]
    input_names, output_names = _port_names(root)
    stored = shapes.stored_input(root.module)
    given: Activity = Open()
    if input_shapes:
        given = input_shapes[0] if len(input_shapes) == 1 else list(input_shapes)
        _check_given(input_shapes, stored, input_names, root)

    inference = Inference(assume_batch=not input_shapes or any(None in s for s in input_shapes))
    warnings = []
    try:
        output = inference.run(root.module, given)
    except Mismatch as mismatch:
        place = outline.first[mismatch.module or root.module]
        problem = (
            f"layer {place.path!r} ({place.module.type}) cannot take an input of shape "
            f"{shapes.show(mismatch.given)}: {mismatch}"
        )
        if input_shapes:
            raise InvalidModel(
                f"input_shape {shapes.show(given)} does not fit: {problem}", layer=place.path
            ) from None
        warnings.append(f"with a batch as input, {problem}")
        output = None

    uniform = all(
        module.type in classes.SHIPPED and not module.type.startswith(_MIXED_TYPE_FAMILIES)
        for module in outline.first
    )
    dtype = numeric_type(root.module) if uniform else None
    output = shapes.from_stored(root.module.output_shape) or output
    found = {m: inference.outputs.get(m, shapes.from_stored(m.output_shape)) for m in outline.first}
    afford = Inference(assume_batch=False).affordable  # Open inputs have been filled in since.
    return Signature(
        _ports(afford(stored or given), input_names, "input", dtype),
        _ports(afford(output), output_names, "output", dtype),
        {module: _plain(shapes.resolve(afford(shape))) for module, shape in found.items()},
        warnings,
        bool(input_shapes) and not _takes_other_batches(root.module, input_shapes),
    )


def _takes_other_batches(root: Module, input_shapes: InputShapes) -> bool:
    larger: list[Activity] = [(first and first + 1, *rest) for first, *rest in input_shapes]
    try:
        Inference(assume_batch=False).run(root, larger if larger[1:] else larger[0])
    except Mismatch:
        return False
    return True


def _check_given(given: InputShapes, stored: Activity, names: list[str], root: Place) -> None:
    expected = list(_leaves(stored)) if stored else []
    count = len(expected) or len(names)
    # A graph's one input may be a table.
    if count and len(given) != count and (expected or count > 1):
        raise InvalidModel(
            f"the model takes {count} input{'s' * (count > 1)}, but input_shape was given "
            f"{len(given)} time{'s' * (len(given) > 1)}"
        )
    for position, (dims, wanted) in enumerate(zip(given, expected, strict=False)):
        if isinstance(wanted, tuple) and (
            len(dims) != len(wanted)
            or any(
                None not in pair and pair[0] != pair[1] for pair in zip(dims, wanted, strict=True)
            )
        ):
            layer = names[position] if len(names) == count else _first_layer(root).path
            raise InvalidModel(
                f"input_shape {shapes.show(dims)} does not fit: layer {layer!r} takes "
                f"{shapes.show(wanted)}",
                layer=layer,
            )


def _first_layer(place: Place) -> Place:
    while place.children and place.module.simple_name == "Sequential":
        place = place.children[0]
    return place


def _port_names(place: Place) -> tuple[list[str], list[str]]:
    while len(place.children) == 1 and not place.module.graph:
        place = place.children[0]
    graph = place.module.graph
    if graph is None:
        return [], []
    paths = [child.path for child in place.children]
    return [paths[node] for node in graph.inputs], [paths[node] for node in graph.outputs]


def _leaves(activity: Activity) -> Iterator[Activity]:
    while isinstance(activity, Open) and activity.shape is not None:
        activity = activity.shape
    if isinstance(activity, list):
        for each in activity:
            yield from _leaves(each)
    else:
        yield activity


def _ports(activity: Activity, names: list[str], kind: str, dtype: str | None) -> list[Port] | None:
    leaves = list(_leaves(activity))
    is_tensor = [isinstance(e, tuple) or (isinstance(e, Open) and e.is_tensor) for e in leaves]
    if is_tensor == [False]:  # Not even the number of tensors is known.
        return [Port(name, dtype, None) for name in names] or None
    if len(names) != len(leaves):
        if None in leaves:  # It may be a table of any length.
            return None
        names = [kind] if len(leaves) == 1 else [f"{kind}_{at + 1}" for at in range(len(leaves))]
    return [
        Port(name, dtype, list(leaf) if isinstance(leaf, tuple) else None)
        for name, leaf in zip(names, leaves, strict=True)
    ]


def _plain(activity: Activity) -> list[Any] | None:
    if isinstance(activity, list):
        parts = [_plain(each) for each in activity]
        return parts if parts and None not in parts else None
    return list(activity) if isinstance(activity, tuple) else None
