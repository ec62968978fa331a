"""Ensembles of decision trees. Each tree is a layer, and the features are the signature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray

from modelyard.domain.description import BY_POSITION, ROOT, Description, Dimension, Layer, Port
from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_LAYERS
from modelyard.formats.naming import printable

MAX_NAMED_FEATURES = 5000  # More are shown as one input.

LEAF = -1


def digest(*parts: NDArray[Any] | str) -> str:
    hasher = blake3()
    for part in parts:
        data = ascii(part).encode() if isinstance(part, str) else part.tobytes()
        hasher.update(len(data).to_bytes(8, "little") + data)
    return hasher.hexdigest()


class Forest:
    def __init__(self) -> None:
        self.trees: list[Layer] = []
        self.non_finite_count = 0
        self._features = 0

    def add(
        self,
        left: list[int],
        right: list[int],
        features: list[int],
        outputs: NDArray[Any],
        digest: str,
    ) -> None:
        """The lists are by node, from the root. A leaf has LEAF on its left."""
        if len(self.trees) + 1 == MAX_LAYERS:
            raise InvalidModel(f"it has more than {MAX_LAYERS - 1:,} trees")
        level, seen, depth, leaves = [0], {0}, -1, 0
        while level:
            splits = [node for node in level if left[node] != LEAF]
            depth, leaves = depth + 1, leaves + len(level) - len(splits)
            level = [side[node] for side in (left, right) for node in splits]
            count = len(seen)
            seen.update(level)
            if level and not (min(level) > 0 and max(level) < len(left)):
                raise InvalidModel("a node's child does not exist")
            if len(seen) != count + len(level):
                raise InvalidModel("a node is reached twice")
            if used := [features[node] for node in splits]:
                if min(used) < 0:
                    raise InvalidModel(f"it splits on feature {min(used)}")
                self._features = max(self._features, max(used) + 1)
        self.count_non_finite(outputs)
        name = f"Tree_{len(self.trees)}"
        facts = {"leaves": leaves, "depth": depth, "digest": digest}
        self.trees.append(Layer(name, name, "Tree", ROOT, attributes=facts))

    def count_non_finite(self, values: NDArray[Any]) -> None:
        self.non_finite_count += int(np.count_nonzero(~np.isfinite(values)))

    def describe(
        self,
        format: str,
        path: str,
        features: int,
        columns: Sequence[tuple[str, str]],
        width: int,
        details: dict[str, Any],
        settings: dict[str, Any],
    ) -> Description:
        """`columns` are each feature's name and type, if named. `settings` bear on predictions."""
        if self._features > features:
            raise InvalidModel(f"a tree splits on feature {self._features - 1} of {features}")
        named = digest(*(part for column in columns for part in column))
        attributes = {**settings, "features": features, "feature_names": named, "outputs": width}
        inputs = [Port("features", "float32", [None, features])]
        if 0 < len(columns) <= MAX_NAMED_FEATURES:
            inputs = [Port(printable(name), dtype, [None]) for name, dtype in columns]
        shape: list[Dimension] = [None, width] if width > 1 else [None]
        warnings = []
        if self.non_finite_count:
            warnings.append(f"it has {self.non_finite_count:,} NaN or infinite output values")
        if not self.trees and "weights" not in settings:
            warnings.append("it has no trees, so it predicts the same for every input")
        return Description(
            format=format,
            files=[path],
            layers=[Layer(ROOT, "", "Booster", attributes=attributes), *self.trees],
            tensors=[],
            placements={},
            parameter_count=None,
            inputs=inputs,
            outputs=[Port("prediction", "float32", shape)],
            details={**details, "features": features, "trees": len(self.trees), BY_POSITION: True},
            warnings=warnings,
            declared=True,
            non_finite_count=self.non_finite_count,
        )
