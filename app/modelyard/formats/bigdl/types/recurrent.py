"""Layers that run over time steps, their cells, and the Transformer."""

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import (
    CellSerializer,
    ContainerSerializer,
    Serializer,
    registry,
)
from modelyard.formats.bigdl.shapes import (
    Activity,
    Dims,
    Mismatch,
    Run,
    elements,
    expect,
    rank,
    table,
    tensor,
    through_cell,
)

# Per cell: the attribute with its width, its number of gates, and its spatial dimensions.
_CELLS = {
    "RnnCell": ("hiddenSize", 1, 0),
    "GRU": ("outputSize", 3, 0),
    "LSTM": ("hiddenSize", 4, 0),
    "LSTMPeephole": ("hiddenSize", 4, 0),
    "ConvLSTMPeephole": ("outputSize", 4, 2),
    "ConvLSTMPeephole3D": ("outputSize", 4, 3),
}
_LANGUAGE_MODEL = 1


def _check_cell(cell: Module) -> None:
    width, gates, _ = _CELLS[cell.type]
    expected = [cell.get("inputSize", int), gates * cell.get(width, int)]
    first = cell.value("preTopology")
    if isinstance(first, Module) and first.simple_name == "Linear":
        found = first.ints("inputSize", "outputSize")
        if found != expected:
            raise InvalidModel(
                f"its input layer maps {found[0]} to {found[1]} values, but the attributes call "
                f"for {expected[0]} to {expected[1]}"
            )


def _check_batch_norm(module: Module) -> None:
    if module.get("bnorm", bool):
        module.get("bnormEps", float)
        module.get("bnormMomentum", float)
        module.get("bnormAffine", bool)


def _stack(cell: Module) -> list[Module]:
    """The cell, or those stacked in it; none unless all are of a known type."""
    cells = cell.array("cells", Module) if cell.type == "MultiRNNCell" else [cell]
    return cells if all(each.type in _CELLS for each in cells) else []


def _hidden(cell: Module, step: Dims) -> Dims:
    return (step[0], cell.get(_CELLS[cell.type][0], int), *step[2:])


def _state(cell: Module, step: Dims) -> Activity:
    if cell.type == "MultiRNNCell":
        return [_state(each, step) for each in _stack(cell)]
    hidden = _hidden(cell, step)
    return [hidden, hidden] if "LSTM" in cell.type else hidden


def _batch_of_steps(module: Module) -> Dims | None:
    cells = _stack(module.get("topology", Module))
    if not cells:
        return None
    return (None, cells[0].get("inputSize", int), *[None] * _CELLS[cells[0].type][2])


def _batch_of_sequences(module: Module) -> Activity:
    step = _batch_of_steps(module)
    return step and (None, *step)


def _recurrent(module: Module, given: Activity, run: Run) -> Activity:
    cell, dims = module.get("topology", Module), tensor(given)
    if dims is None or cell.type not in _CELLS:
        return None
    rank(dims, 3 + _CELLS[cell.type][2])
    expect(dims[2], cell.get("inputSize", int), "features")
    prepared = dims
    if isinstance(first := module.value("preTopology"), Module):
        prepared = tensor(run(first, dims)) or ()
    step = (dims[0], *dims[2:])
    run(cell, [prepared[:1] + prepared[2:] or None, _state(cell, step)])
    return (*dims[:2], *_hidden(cell, step)[1:])


def _decoder(module: Module, given: Activity, run: Run) -> Activity:
    cell, step, expected = module.get("topology", Module), tensor(given), _batch_of_steps(module)
    if step is None or expected is None:
        return None
    rank(step, len(expected))
    run(cell, [step, _state(cell, step)])
    return (step[0], module.get("seqLength", int), *step[1:])


def _stacked(module: Module, given: Activity, run: Run) -> Activity:
    cells = module.array("cells", Module)
    step, before = (table(given, 2) or [])[:2]
    after = []
    for cell, state in zip(cells, table(before, len(cells)) or [], strict=False):
        step, state = (table(run(cell, [step, state]), 2) or [])[:2]
        after.append(state)
    return [step, after]


def _time_distributed(module: Module, given: Activity, run: Run) -> Activity:
    layer, dims = module.get("layer", Module), tensor(given)
    if dims is None:
        return None
    if len(dims) < 3:
        raise Mismatch("it takes at least 3 dimensions")
    output = tensor(run(layer, (elements(dims[:2]), *dims[2:])))
    return dims[:2] + output[1:] if output and len(output) == len(dims) - 1 else None


def _batch_over_time(module: Module) -> Activity:
    layer = module.get("layer", Module)
    rule = registry.of(layer).batch_input
    step = rule and rule(layer)
    return (None, *step) if isinstance(step, tuple) else None


def _tree(module: Module, given: Activity, run: Run) -> Activity:
    trees = tensor((table(given, 2) or [])[1])
    return trees and (*trees[:2], module.get("hiddenSize", int))


def _transformer(module: Module, given: Activity, run: Run) -> Activity:
    if module.get("transformerType", int) != _LANGUAGE_MODEL or (dims := tensor(given)) is None:
        return None
    rank(dims, 2)
    width = "vocabSize" if module.get("withShareWeightsLinear", bool) else "hiddenSize"
    return (*dims, module.get(width, int))


registry.register(" ".join(_CELLS), CellSerializer(check=_check_cell, flow=through_cell))
registry.register("MultiRNNCell", Serializer(requires={"cells": list}, flow=_stacked))
registry.register(
    "Recurrent zoo.InternalRecurrent",
    Serializer(
        requires={"topology": Module},
        check=_check_batch_norm,
        scratch=("bnormInitGradWeight", "bnormInitGradBias"),
        batch_input=_batch_of_sequences,
        flow=_recurrent,
    ),
)
registry.register(
    "BiRecurrent",
    ContainerSerializer(
        requires={"birnn": Module, "isSplitInput": bool},
        check=_check_batch_norm,
        scratch=("bnormInitGradWeight", "bnormInitGradBias"),
        flow=lambda module, given, run: run(module.get("birnn", Module), given),
    ),
)
registry.register(
    "RecurrentDecoder",
    Serializer(
        requires={"topology": Module, "seqLength": int}, batch_input=_batch_of_steps, flow=_decoder
    ),
)
registry.register(
    "TimeDistributed zoo.InternalTimeDistributed",
    Serializer(requires={"layer": Module}, batch_input=_batch_over_time, flow=_time_distributed),
)
registry.register(
    "BinaryTreeLSTM",
    Serializer(
        requires={"composer": Module, "leafModule": Module, "composers": list, "leafModules": list},
        batch_input=lambda module: [(None, None, module.get("inputSize", int)), (None, None, None)],
        flow=_tree,
    ),
)
registry.register(
    "Transformer",
    Serializer(
        requires={
            "model": Module,
            "withShareWeightsLinear": bool,
            "paddingValue": float,
            **dict.fromkeys(["vocabSize", "hiddenSize", "numHeads", "filterSize"], int),
            **dict.fromkeys(["numHiddenlayers", "transformerType"], int),
            **dict.fromkeys(["embeddingDropout", "attentionDropout", "ffnDropout"], float),
        },
        batch_input=lambda m: (
            (None, None) if m.value("transformerType") == _LANGUAGE_MODEL else None
        ),
        flow=_transformer,
    ),
)
