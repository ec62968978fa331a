"""Modules that run other modules: sequences, branches, graphs and Keras-style models."""

import re

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl import classes
from modelyard.formats.bigdl.module import Module
from modelyard.formats.bigdl.serializers import (
    ContainerSerializer,
    GraphSerializer,
    KerasSerializer,
    Serializer,
    registry,
)
from modelyard.formats.bigdl.shapes import (
    Activity,
    Mismatch,
    Run,
    elements,
    table,
    tensor,
    through_keras,
)
from modelyard.formats.bigdl.tensors import View
from modelyard.formats.bigdl.types.tables import join


def _has_child(module: Module) -> None:
    if not module.children:
        raise InvalidModel("it has no sub-module")


def _sequence(module: Module, given: Activity, run: Run) -> Activity:
    for child in module.children:
        given = run(child, given)
    return given


def _branches(module: Module, given: Activity, run: Run) -> Activity:
    return [run(child, given) for child in module.children]


def _concat(module: Module, given: Activity, run: Run) -> Activity:
    return join(_branches(module, given, run), module.get("dimension", int))


def _parallel(module: Module, given: Activity, run: Run) -> Activity:
    inputs = table(given, len(module.children)) or []
    if len(inputs) > len(module.children):
        raise Mismatch(f"it takes {len(module.children)} inputs")
    return [run(child, each) for child, each in zip(module.children, inputs, strict=True)]


def _map(module: Module, given: Activity, run: Run) -> Activity:
    inputs = table(given)
    return inputs and [run(module.children[0], each) for each in inputs]


def _bottle(module: Module, given: Activity, run: Run) -> Activity:
    dims = tensor(given)
    if dims is None:
        return None
    folded = len(dims) - module.get("nInputDim", int) + 1
    if folded <= 1:
        return run(module.children[0], dims)
    output = tensor(run(module.children[0], (elements(dims[:folded]), *dims[folded:])))
    return output and dims[:folded] + output[1:]


def _graph(module: Module, given: Activity, run: Run) -> Activity:
    graph = module.graph
    assert graph is not None
    count = len(graph.inputs)
    fed = dict(
        zip(graph.inputs, [given] if count == 1 else table(given, count) or [], strict=False)
    )
    outputs: dict[int, Activity] = {}
    for node in graph.order:
        sources = [_pick(outputs.get(source), at) for source, at in graph.sources[node]]
        found = fed.get(node) if not sources else sources[0] if len(sources) == 1 else sources
        outputs[node] = run(module.children[node], found)
    results = [outputs[node] for node in graph.outputs]
    return results[0] if len(results) == 1 else results


def _pick(output: Activity, position: int | None) -> Activity:
    if position is None or (position == 1 and isinstance(output, tuple)):
        return output
    return output[position - 1] if isinstance(output, list) and position <= len(output) else None


registry.register("Sequential", ContainerSerializer(flow=_sequence))
registry.register(
    # Analytics Zoo's ready-made models, each around one child.
    " ".join(name for name in classes.SHIPPED if re.match(r"zoo\.models\.(?!seq2seq)", name)),
    ContainerSerializer(
        flow=lambda m, given, run: _sequence(m, given, run) if m.children else None
    ),
)
registry.register("ConcatTable", ContainerSerializer(flow=_branches))
registry.register("Concat", ContainerSerializer(requires={"dimension": int}, flow=_concat))
registry.register("ParallelTable", ContainerSerializer(flow=_parallel))
registry.register("MapTable", ContainerSerializer(check=_has_child, flow=_map))
registry.register("Bottle", ContainerSerializer(check=_has_child, flow=_bottle))
registry.register(
    "StaticGraph DynamicGraph Graph",
    GraphSerializer(
        stored=lambda module: module.array("sharedWeight", View, []),
        scratch=("sharedBias",),  # Despite its name, the gradients of sharedWeight.
        flow=_graph,
    ),
)
registry.register(
    "ops.ModuleToOperation",
    Serializer(
        requires={"module": Module},
        flow=lambda module, given, run: run(module.get("module", Module), given),
    ),
)

registry.register(
    "keras.Model zoo.Model zoo.GraphNet", KerasSerializer(check=_has_child, flow=through_keras)
)
registry.register("keras.Sequential zoo.Sequential", KerasSerializer(flow=through_keras))
registry.register(
    "keras.KerasLayerWrapper zoo.KerasLayerWrapper",
    KerasSerializer(requires={"torchLayer": Module}, flow=through_keras),
)
registry.register(
    "models.maskrcnn.MaskRCNN",
    ContainerSerializer(
        requires={
            **dict.fromkeys(["inChannels", "outChannels", "numClasses", "minSize"], int),
            **dict.fromkeys(["preNmsTopNTest", "postNmsTopNTest", "maxPerImage"], int),
            **dict.fromkeys(["preNmsTopNTrain", "postNmsTopNTrain", "samplingRatio"], int),
            **dict.fromkeys(["boxResolution", "maskResolution", "outputSize", "dilation"], int),
            **dict.fromkeys(["anchorSizes", "aspectRatios", "anchorStride"], list),
            "scales": list,
            "layers": list,
            "useGn": bool,
            "rpnNmsThread": float,
            "boxScoreThresh": float,
        }
    ),
)
