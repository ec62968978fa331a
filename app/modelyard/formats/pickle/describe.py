"""A pickled object in format-neutral terms: its parts are layers, and its arrays are tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from modelyard.domain.description import ROOT, Description, Layer
from modelyard.formats import allowed, modules
from modelyard.formats.naming import printable
from modelyard.formats.pickle import arrays, objects
from modelyard.formats.pickle.opcodes import Object
from modelyard.formats.regions import Region

MAX_LISTED = 20_000  # Parts and arrays. The digest of the content covers the rest.

Parts = Mapping[str, tuple[str, dict[str, Any]]]
"""The class and the settings of the object at each path. The path of the outermost is empty."""


@dataclass(slots=True)
class Contents:
    writer: str
    digest: str = ""
    imports: set[str] = field(default_factory=set)
    parts: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)
    entries: dict[str, modules.Entry] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def full(self) -> bool:
        return len(self.parts) + len(self.entries) >= MAX_LISTED

    @property
    def is_data(self) -> bool:
        """Whether it has only containers and numbers, and no object that could predict."""
        plain = ("builtins.", "collections.", "numpy.", "pandas.", "scipy.", "_codecs.", "joblib.")
        return all(name.startswith(plain) for name in self.imports)

    def gather(self, root: Any, region: Region) -> None:
        seen, pending = set[int](), [("", root)]
        steps = 50 * MAX_LISTED  # Many objects can share one long state.
        while pending and steps > 0 and not self.full:
            path, node = pending.pop()
            if id(node) in seen:
                continue
            seen.add(id(node))
            if array := arrays.as_array(node):
                if entry := array.entry(region):
                    self.entries[path or "array"] = entry
            elif isinstance(node, Object) and node.maker.endswith("multiarray._reconstruct"):
                if isinstance(node.state, tuple) and node.state:  # An array of objects.
                    pending.append((path, node.state[-1]))
            else:
                if isinstance(node, Object) and objects.is_mapping(node.state):
                    self.parts[path] = node.maker, objects.attributes(node.state)
                    if version := objects.fields(node.state).get("_sklearn_version"):
                        self.details.setdefault("sklearn_version", objects.plain(version))
                elif not path:
                    self.parts[path] = getattr(node, "maker", type(node).__name__), {}
                inner = list(islice(objects.children(node), MAX_LISTED))
                steps -= len(inner)
                found = [
                    (objects.extend(path, key), each) for key, each in inner if _has_parts(each)
                ]
                pending += reversed(found[: MAX_LISTED - len(pending)])

    def describe(self, path: str) -> Description:
        layers, tensors, placements = modules.from_names(self.entries)
        layers = with_parts(layers, self.parts)
        layers[0].attributes["content"] = self.digest
        kind = self.parts.get("", ("numpy.ndarray",))[0]
        details = {"class": printable(kind) or None, "writer": self.writer, **self.details}
        details["imports"] = allowed.listed(self.imports)
        code = allowed.listed(objects.code(self.imports))
        return Description(
            "pickle", [path], layers, tensors, placements, None,
            details=details, warnings=self.warnings, code=code,
        )  # fmt: skip


def _has_parts(node: Any) -> bool:
    if isinstance(node, Object):
        return not node.maker.endswith(("multiarray.scalar", "numpy.dtype"))
    return isinstance(node, list | tuple | arrays.Array)


def with_parts(layers: list[Layer], parts: Parts) -> list[Layer]:
    """Give layers their classes and settings, add those without tensors, and keep their order."""
    by_path = {layer.path: layer for layer in layers}
    rank: dict[str, int] = {}
    for original, (kind, attributes) in parts.items():
        path = parent = printable(original) or ROOT
        rank[path] = len(rank)
        if path not in by_path:
            while parent not in by_path:
                parent = parent.rpartition(".")[0] or ROOT
            by_path[path] = Layer(path, path.removeprefix(f"{parent}."), "", parent)
        by_path[path].type = printable(kind.rpartition(".")[2]) or "Module"
        by_path[path].attributes = attributes
    inside: dict[str | None, list[Layer]] = {}
    for layer in sorted(by_path.values(), key=lambda each: rank.get(each.path, len(rank))):
        inside.setdefault(layer.parent, []).append(layer)
    ordered, pending = [], inside[None]
    while pending:
        ordered.append(pending.pop())
        pending += reversed(inside.get(ordered[-1].path, ()))
    return ordered
