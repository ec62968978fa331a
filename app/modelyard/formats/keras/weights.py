"""Gives each stored weight to its layer."""

import math
import re
from collections.abc import Container, Iterator

from modelyard.domain.description import Layer, Placement, Tensor, TensorRole
from modelyard.errors import InvalidModel
from modelyard.formats import dtypes
from modelyard.formats.base import MAX_TENSORS, blaming, check_shape
from modelyard.formats.keras.config import Graph
from modelyard.formats.keras.hdf5 import Outline
from modelyard.formats.naming import UniqueNames, printable
from modelyard.formats.regions import Region

_BUFFER = re.compile(r"moving_(mean|variance)|seed_generator|(^|/)_?(compile_)?metrics/")

_Weight = tuple[str, Layer, str, TensorRole]
"""Its path in the file, its layer, its name there, and its role."""


class Weights:
    def __init__(self, graph: Graph, paths: Container[str]) -> None:
        """`paths` has the data sets of all shards, since a layer can be split over two."""
        self._paths = paths
        self.tensors: list[Tensor] = []
        self.placements: dict[str, Placement] = {}
        self.unplaced: list[str] = []
        self._graph, self._names = graph, UniqueNames("tensors", MAX_TENSORS)
        self._layers = {layer.path: layer for layer in graph.layers}

    def add(self, outline: Outline, region: Region) -> None:
        older = any("layer_names" in outline.groups.get(top, ()) for top in ("", "model_weights"))
        for path, layer, own, role in (self._older if older else self._newer)(outline):
            if (found := outline.data_sets.get(path)) is None:
                if outline.external:
                    continue
                raise InvalidModel(f"its weight {path[:200]!r} is missing")
            name = self._names.claim(
                printable(own if layer.parent is None else f"{layer.path}/{own}")
            )
            dtype, shape = found.dtype or "", tuple(found.shape)
            with blaming(name[:200]):
                check_shape(shape)
                if (
                    found.start is not None
                    and dtype in dtypes.NAMES
                    and dtypes.numpy(dtype).kind != "O"
                ):
                    at = region.place(
                        dtype, shape, found.start, None, "big" if found.big_endian else "little"
                    )
                    self.tensors.append(Tensor(name, layer.path, role, dtype, shape))
                    self.placements[name] = at
                elif math.prod(shape):
                    layer.attributes[name] = found.digest
                    self.unplaced.append(name)
            counted: Layer | None = layer if role == "parameter" else None
            while counted:
                counted.parameter_count += math.prod(shape)
                counted = self._layers.get(counted.parent or "")

    def _layer(self, parent: Layer, name: str) -> Layer:
        """Made if there is no configuration that has it."""
        path = printable(name if parent.parent is None else f"{parent.path}/{name}")
        if path not in self._layers:
            self._layers[path] = Layer(
                self._graph.paths.claim(path), printable(name), "Layer", parent.path
            )
            self._graph.layers.append(self._layers[path])
        return self._layers[path]

    def _older(self, outline: Outline) -> Iterator[_Weight]:
        """Each layer has a group, which lists its weights by name."""
        top, root = "model_weights/" if "model_weights" in outline.groups else "", self._graph.root
        own = "top_level_model_weights"
        names = outline.groups[top[:-1]].get("layer_names", [])
        for name in dict.fromkeys([*names, *[own] * (top + own in outline.groups)]):
            if top + name not in outline.groups:
                raise InvalidModel(f"the weights of its layer {name[:200]!r} are missing")
            for weight in outline.groups[top + name].get("weight_names", ()):
                layer = root if name == own else self._layer(root, name)
                short = weight.removesuffix(":0").rpartition(f"{name}/")[2]
                inner, _, rest = short.partition("/")
                if rest and f"{layer.path}/{inner}" in self._layers:  # Of a model inside the model.
                    layer, short = self._layers[f"{layer.path}/{inner}"], rest
                yield (
                    f"{top}{name}/{weight}",
                    layer,
                    short,
                    "buffer" if _BUFFER.search(short) else "parameter",
                )
        for path in outline.data_sets:
            if path.startswith("optimizer_weights/"):
                yield path, root, path.replace("_weights", "", 1).removesuffix(":0"), "optimizer"

    def _newer(self, outline: Outline) -> Iterator[_Weight]:
        """Groups follow the attributes and classes of the layers, and weights are only numbered."""
        for path in sorted(
            outline.data_sets, key=lambda each: (each.rpartition("/")[0], len(each), each)
        ):
            *parts, last = path.split("/")
            role: TensorRole = "buffer" if _BUFFER.search(path) else "parameter"
            if re.search(r"(^|[/_])optimizer/", path):
                yield path, self._graph.root, path.replace("vars/", ""), "optimizer"
                continue
            layer, place = self._graph.root, ""
            for part in parts:
                place += f"{part}/"
                if place in self._graph.stored:
                    layer = self._graph.stored[place]
                elif part not in ("layers", "vars", "_layer_checkpoint_dependencies"):
                    named = outline.groups.get(f"{place}vars", {}).get("name")
                    layer = self._layer(
                        layer, named if named and place.endswith(f"layers/{part}/") else part
                    )
            # A batch normalization's last two weights are its moving mean and variance.
            normal = layer.type == "BatchNormalization" or "batch_normalization" in "".join(
                parts[-2:]
            )
            if normal and last.isdecimal() and f"{place}{int(last[:9]) + 2}" not in self._paths:
                role = "buffer"
            yield path, layer, last, role
