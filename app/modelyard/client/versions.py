"""Reading and editing models and versions. A version is `team/model@ref`."""

import io
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from modelyard.client.base import Connection
from modelyard.domain.description import Layer, Tensor
from modelyard.domain.diff import Diff
from modelyard.domain.names import parse_version
from modelyard.domain.statistics import Statistics
from modelyard.domain.versions import EditedVersion, Model, Relative, Sharing, Version

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Versions(Connection):
    def resolve(self, version: str) -> Version:
        return self.http.call(Version, "GET", self._version(version))

    def model(self, model: str) -> Model:
        return self.http.call(Model, "GET", self._model(model))

    def models(
        self, namespace: str | None = None, q: str = "", *, empty: bool = False
    ) -> Iterator[Model]:
        """`empty` includes the models that have no version."""
        if namespace:
            self._namespace(namespace)
        return self.http.items(Model, "/models", namespace=namespace, q=q, empty=empty)

    def versions(self, model: str) -> Iterator[Version]:
        return self.http.items(Version, f"{self._model(model)}/versions")

    def search(self, q: str = "", **filters: Any) -> Iterator[Version]:
        """With the filters of `GET /versions`, such as `tag="data=v2"` and `sort="-metric:f1"`."""
        if scope := filters.get("model") or filters.get("namespace"):
            self._subject(scope)
        return self.http.items(Version, "/versions", q=q, **filters)

    def layers(self, version: str) -> Iterator[Layer]:
        return self.http.items(Layer, f"{self._pinned(version)}/layers", limit=1000)

    def tensors(self, version: str) -> Iterator[Tensor]:
        return self.http.items(Tensor, f"{self._pinned(version)}/tensors", limit=1000)

    def tensor(self, version: str, name: str, *, dequantize: bool = False) -> "NDArray[Any]":
        import numpy as np

        path = f"{self._version(version)}/tensors/{name}"
        array: NDArray[Any] = np.load(
            io.BytesIO(self.http.send("GET", path, {"dequantize": dequantize}).data)
        )
        return array

    def statistics(
        self, version: str, name: str, bins: int = 32, k: int | None = None
    ) -> Statistics:
        return self.http.call(
            Statistics, "GET", f"{self._version(version)}/statistics/{name}", {"bins": bins, "k": k}
        )

    def diff(self, old: str, new: str, *, movement: bool = False) -> Diff:
        """`new` may be a bare ref of the same model."""
        path = f"{self._model(str(parse_version(old)[0]))}/diff"
        return self.http.call(Diff, "GET", path, {"from": old, "to": new, "movement": movement})

    def parents(self, version: str) -> Iterator[Relative]:
        return self.http.items(Relative, f"{self._version(version)}/parents")

    def children(self, version: str) -> Iterator[Relative]:
        return self.http.items(Relative, f"{self._pinned(version)}/children")

    def sharing(self, version: str) -> Iterator[Sharing]:
        return self.http.items(Sharing, f"{self._pinned(version)}/sharing")

    def edit(
        self,
        version: str,
        description: str | None = None,
        tags: Mapping[str, str | None] | None = None,
        metrics: Mapping[str, float | None] | None = None,
    ) -> EditedVersion:
        """Tags and metrics are merged with those there are; None removes one."""
        body = {"description": description, "tags": tags or {}, "metrics": metrics or {}}
        return self.http.call(
            EditedVersion, "PATCH", self._version(version), body=body, repeatable=True
        )

    def describe(
        self,
        model: str,
        description: str | None = None,
        tags: Mapping[str, str | None] | None = None,
    ) -> Model:
        """Tags are merged with those there are; None removes one."""
        body = {"description": description, "tags": tags or {}}
        return self.http.call(Model, "PATCH", self._model(model), body=body, repeatable=True)

    def create_model(
        self, model: str, description: str = "", tags: Mapping[str, str] | None = None
    ) -> Model:
        """Make a model that has no version yet. A push makes its model by itself."""
        body = {"description": description, "tags": tags or {}}
        return self.http.call(Model, "PUT", self._model(model), body=body)

    def _pinned(self, version: str) -> str:
        """For several requests, between which an alias might move."""
        name, ref = parse_version(version)
        return self._version(
            f"{name}@{ref if isinstance(ref, int) else self.resolve(version).number}"
        )
