"""Mends what onnx's checker objects to, but ONNX Runtime runs.

The checker stops at its first objection, so these would otherwise hide real damage. Each function
changes the model in memory, and yields a warning for what it found.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator

import onnx

from modelyard.errors import sample
from modelyard.formats.naming import printable
from modelyard.formats.onnx.structure import all_nodes, subgraphs

DEFAULT_DOMAINS = ("", "ai.onnx")

NEWEST_OPSETS: dict[str, int] = {
    domain or "ai.onnx": versions[1]
    for domain, versions in onnx.defs.C.schema_version_map().items()
}

_ALWAYS = range(1, 2**62)
# Operators that ONNX Runtime has in the default domain, at opsets where the standard has none.
_RUNTIME_OPERATORS = {
    "LayerNormalization": range(1, 17),
    "GroupNormalization": range(18, 21),
    "MeanVarianceNormalization": range(1, 9),
    "ThresholdedRelu": range(1, 10),
    **dict.fromkeys(("SimplifiedLayerNormalization", "MemcpyFromHost", "MemcpyToHost"), _ALWAYS),
}
_RUNTIME_DOMAIN = "com.microsoft"
_STRICT = "strict tools such as onnx's checker refuse this"


def every_node(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        yield from all_nodes(nodes)


def _every_graph(model: onnx.ModelProto) -> Iterator[onnx.GraphProto]:
    yield model.graph
    yield from (graph for node in every_node(model) for _, graph in subgraphs(node))


def sort_nodes(model: onnx.ModelProto) -> Iterator[str]:
    """Put each node after those that feed it. Nodes that are in order stay as they are."""
    moved: list[bool] = []
    _sort(model.graph, moved)
    if moved:
        yield f"its nodes are not in the order in which they run; {_STRICT}"


def _sort(graph: onnx.GraphProto, moved: list[bool]) -> set[str]:
    """Gives the names that the graph takes from outside."""
    needs = [
        set(node.input).union(*(_sort(inner, moved) for _, inner in subgraphs(node)))
        for node in graph.node
    ]
    makers = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
    if any(makers.get(name, -1) >= at for at, names in enumerate(needs) for name in names):
        order = _order([{makers[name] for name in names if name in makers} for names in needs])
        if len(order) == len(needs):  # A cycle is refused later, with the node's name.
            nodes = [graph.node[at].SerializeToString() for at in order]
            del graph.node[:]
            graph.node.extend(map(onnx.NodeProto.FromString, nodes))
            moved.append(True)
    used = {each.name for each in graph.output}.union(*needs)
    return used.difference(makers, _names(graph.input), _names(graph.initializer))


def _order(sources: list[set[int]]) -> list[int]:
    takers: dict[int, list[int]] = defaultdict(list)
    for at, own in enumerate(sources):
        for source in own:
            takers[source].append(at)
    ready, order = [at for at, own in enumerate(sources) if not own], []
    while ready:
        order.append(at := heapq.heappop(ready))
        for taker in takers[at]:
            sources[taker].remove(at)
            if not sources[taker]:
                heapq.heappush(ready, taker)
    return order


def settle_domains(model: onnx.ModelProto) -> Iterator[str]:
    """Have every operator in a domain that is imported, and where the checker can judge it."""
    imported = {each.domain or "ai.onnx": each.version for each in model.opset_import}
    defined = {(function.domain, function.name) for function in model.functions}
    custom, used = set[str](), set[str]()
    for node in every_node(model):
        if node.domain in DEFAULT_DOMAINS:
            own = imported.get("ai.onnx", 0) in _RUNTIME_OPERATORS.get(node.op_type, ())
            node.domain = _RUNTIME_DOMAIN if own or node.op_type.endswith("_TRT") else ""
            used.update([] if node.domain else ["ai.onnx"])
        elif isinstance(node.domain, str):
            used.add(node.domain)
        known = not node.domain or node.domain in NEWEST_OPSETS
        if not (known or (node.domain, node.op_type) in defined):
            custom.add(printable(f"{node.domain}.{node.op_type}"))
    if custom:
        yield f"operators outside the ONNX standard are not checked: {sample(sorted(custom))}"
    if not imported:  # The imports follow the graph, so the file was cut short.
        return
    if missing := sorted(used - imported.keys()):
        yield f"it imports no opset for {sample(list(map(printable, missing)))}; {_STRICT}"
    for domain in {*missing, _RUNTIME_DOMAIN} - imported.keys():
        model.opset_import.add(domain=domain, version=NEWEST_OPSETS.get(domain, 1))
    for each in model.opset_import:
        if each.domain == "ai.onnx":
            each.domain = ""


def complete_graphs(model: onnx.ModelProto) -> Iterator[str]:
    for graph in _every_graph(model):
        graph.name = graph.name or "unnamed"
    if 0 < model.ir_version < 4:
        for graph in _every_graph(model):
            if _names(graph.initializer) - _names(graph.input):
                yield f"IR version {model.ir_version} wants initializers as inputs; {_STRICT}"
                break
        model.ir_version = 4
    untyped = [each for each in model.graph.output if not _is_complete(each)]
    unranked = [each for each in model.graph.input if not _is_complete(each)]
    if names := [printable(each.name) for each in (*unranked, *untyped)]:
        yield f"no type or shape is declared for {sample(names)}; {_STRICT}"


def with_complete_ports(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """A copy for the checker alone, if it needs one: shapes inferred from it would be false."""
    if all(map(_is_complete, (*model.graph.input, *model.graph.output))):
        return None
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in (*copy.graph.input, *copy.graph.output):
        if not _is_complete(value):
            tensor = value.type.tensor_type
            tensor.elem_type = tensor.elem_type or onnx.TensorProto.FLOAT
            tensor.shape.SetInParent()
    return copy


def _is_complete(value: onnx.ValueInfoProto) -> bool:
    kind = value.type.WhichOneof("value")
    tensor = value.type.tensor_type
    return bool(tensor.elem_type and tensor.HasField("shape") if kind == "tensor_type" else kind)


def _names(values: Iterable[onnx.TensorProto | onnx.ValueInfoProto]) -> set[str]:
    return {each.name for each in values}
