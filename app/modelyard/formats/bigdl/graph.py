"""The edges of a graph module, which a file spreads over its nodes and attributes."""

from collections.abc import Sequence

from modelyard.errors import InvalidModel
from modelyard.formats.bigdl import bigdl_pb2 as pb
from modelyard.formats.bigdl.module import Attribute, Graph, Module, NameList, Source

_WHOLE = -1


def load_graph(module: Module, predecessors: Sequence[Sequence[str]]) -> Graph:
    """Check the edges, and take the attributes that hold them off the module."""
    names = [child.name for child in module.children]
    index = {name: position for position, name in enumerate(names)}
    if len(index) < len(names):
        repeated = next(name for at, name in enumerate(names) if index[name] != at)
        raise InvalidModel(f"two nodes are named {repeated!r}")

    def find(name: str, use: str) -> int:
        if name not in index:
            raise InvalidModel(f"{use} is {name!r}, a node that does not exist")
        return index[name]

    inputs = [find(name, "an input") for name in module.array("inputNames", str)]
    outputs = [find(name, "an output") for name in module.array("outputNames", str)]
    if not outputs:
        raise InvalidModel("the graph has no output")
    sources = []
    for name, before in zip(names, predecessors, strict=True):
        # Release 0.3 may not have indexed edges.
        default = NameList(name, {}) if module.type == "Graph" else None
        elements = module.get(f"{name}_edges", NameList, default).attributes
        use = f"a predecessor of {name!r}"
        sources.append([Source(find(each, use), _element(elements.get(each))) for each in before])
        module.attributes.pop(f"{name}_edges", None)
    del module.attributes["inputNames"], module.attributes["outputNames"]

    order, looping = _sort(inputs + outputs + list(range(len(names))), sources)
    if looping is not None and "generateBackward" not in module.attributes:
        raise InvalidModel(f"the edges of this static graph form a cycle at {names[looping]!r}")
    return Graph(inputs, outputs, sources, order)


def _element(attribute: Attribute | None) -> int | None:
    if attribute is None or attribute.value == _WHOLE:
        return None
    if type(attribute.value) is not int or attribute.value < 1:
        raise InvalidModel("an edge picks an element that is neither -1 nor a position from 1")
    return attribute.value


def _sort(starts: list[int], sources: list[list[Source]]) -> tuple[list[int], int | None]:
    """Depth-first post-order, and a node on a cycle. Iterative: graphs can be very long."""
    finished: dict[int, None] = {}
    entered: set[int] = set()
    looping = None
    stack = [(node, False) for node in reversed(starts)]
    while stack:
        node, leaving = stack.pop()
        if leaving:
            finished[node] = None
        elif node not in entered:
            entered.add(node)
            stack.append((node, True))
            stack += [(source.node, False) for source in reversed(sources[node])]
        elif node not in finished:
            looping = node
    return list(finished), looping


def graph_attributes(graph: Graph, names: list[str]) -> dict[str, Attribute]:
    """The attributes that `load_graph` took off."""
    attributes = {
        key: Attribute(pb.ARRAY_VALUE, [names[node] for node in nodes], pb.STRING)
        for key, nodes in (("inputNames", graph.inputs), ("outputNames", graph.outputs))
    }
    for name, sources in zip(names, graph.sources, strict=True):
        elements = {names[node]: Attribute(pb.INT32, at or _WHOLE) for node, at in sources}
        attributes[f"{name}_edges"] = Attribute(pb.NAME_ATTR_LIST, NameList(name, elements))
    return attributes
