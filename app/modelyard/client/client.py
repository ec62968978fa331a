"""Models, versions and aliases. A version is `team/model@ref`; the ref defaults to latest."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from modelyard.client import ci, gathering, pulling, pushing
from modelyard.client.administration import Administration
from modelyard.client.gathering import Location
from modelyard.domain.description import Layer, Tensor
from modelyard.domain.diff import Diff
from modelyard.domain.names import parse_new_ref, parse_version
from modelyard.domain.promotion import Approval, Move, Promotion
from modelyard.domain.statistics import Statistics
from modelyard.domain.trash import Trashed
from modelyard.domain.versions import Model, QuantizedVersion, Relative, Sharing, Version

if TYPE_CHECKING:
    from numpy.typing import NDArray

Shape = str | Sequence[int | None]


def _silent(*_: object) -> None:
    pass


def _options(
    tags: Mapping[str, str] | None = None,
    metrics: Mapping[str, float] | None = None,
    input_shapes: Sequence[Shape] = (),
    parents: Sequence[str] = (),
    **plain: str | None,
) -> dict[str, Any]:
    options = {
        "tag": [f"{key}={value}" for key, value in (tags or {}).items()],
        "metric": [f"{key}={float(value)!r}" for key, value in (metrics or {}).items()],
        "input_shape": [s if isinstance(s, str) else "x".join(map(str, s)) for s in input_shapes],
        "parent": list(parents),
    }
    return ci.source() | {key: value for key, value in (options | plain).items() if value}


class Client(Administration):
    def push(
        self,
        model: str,
        *paths: Location,
        label: str | None = None,
        alias: str | None = None,
        description: str | None = None,
        tags: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        input_shapes: Sequence[Shape] = (),
        parents: Sequence[str] = (),
        format: str | None = None,
        primary: str | None = None,
        repository: str | None = None,
        commit: str | None = None,
        run: str | None = None,
        idempotency_key: str | None = None,
        progress: pushing.Progress = _silent,
        notify: Callable[[str], object] = _silent,
    ) -> pushing.Pushed:
        """Make a version of files and folders. After a failure, a rerun sends only the rest."""
        said = {"label": label, "alias": alias, "description": description}
        said |= {
            "format": format,
            "primary": primary,
            "repository": repository,
            "commit": commit,
            "run": run,
        }
        options = _options(tags, metrics, input_shapes, parents, **said)
        attempt = partial(
            pushing.push, self.http, self._model(model), options, idempotency_key, progress
        )
        return gathering.completing(gathering.gather(paths, notify), attempt, notify)

    def pull(
        self, version: str, folder: Location, progress: pushing.Progress = _silent
    ) -> pulling.Pulled:
        """Write the version's files into a folder, in place of those that an earlier pull wrote."""
        found = self.resolve(version)
        path = self._version(f"{found.model}@{found.number}")  # An alias may move meanwhile.
        return pulling.pull(self.http, path, found, Path(folder), progress)

    def resolve(self, version: str) -> Version:
        return self.http.call(Version, "GET", self._version(version))

    def model(self, model: str) -> Model:
        return self.http.call(Model, "GET", self._model(model))

    def models(self, namespace: str | None = None, q: str = "") -> Iterator[Model]:
        if namespace:
            self._namespace(namespace)
        return self.http.items(Model, "/models", namespace=namespace, q=q)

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
    ) -> Version:
        """Tags and metrics are merged with those there are; None removes one."""
        body = {"description": description, "tags": tags or {}, "metrics": metrics or {}}
        return self.http.call(Version, "PATCH", self._version(version), body=body, repeatable=True)

    def describe(self, model: str, description: str) -> Model:
        return self.http.call(
            Model, "PATCH", self._model(model), body={"description": description}, repeatable=True
        )

    def quantize(self, version: str, **options: Any) -> QuantizedVersion:
        """`options` are those of `push` that describe a version."""
        return self.http.call(
            QuantizedVersion, "POST", f"{self._version(version)}/quantize", _options(**options)
        )

    def reweight(self, version: str, safetensors: Location, **options: Any) -> Version:
        path, body = f"{self._version(version)}/reweight", Path(safetensors).read_bytes()
        return self.http.call(Version, "POST", path, _options(**options), body)

    def converted(self, version: str, form: str) -> bytes:
        return self.http.send("GET", f"{self._version(version)}/converted/{form}").data

    def promote(
        self,
        version: str,
        alias: str,
        *,
        expected: int | EllipsisType | None = ...,
        reason: str = "",
        override: bool = False,
        dry_run: bool = False,
    ) -> Promotion:
        """With `expected`, only if the alias is at that number, or for None not set."""
        name, ref = parse_version(version)
        body: dict[str, Any] = {"reason": reason, "override": override, "dry_run": dry_run}
        body |= {"version": ref} | ({} if expected is ... else {"expected": expected})
        return self.http.call(
            Promotion, "PUT", self._alias(str(name), alias), body=body, repeatable=dry_run
        )

    def rollback(
        self,
        model: str,
        alias: str,
        *,
        reason: str = "",
        override: bool = False,
        dry_run: bool = False,
    ) -> Promotion:
        body = {"reason": reason, "override": override, "dry_run": dry_run}
        return self.http.call(Promotion, "POST", f"{self._alias(model, alias)}/rollback", body=body)

    def alias(self, model: str, alias: str, at: datetime | str | None = None) -> Move:
        """The move that put an alias where it is, or where it was at a time."""
        return self.http.call(Move, "GET", self._alias(model, alias), {"at": at})

    def remove_alias(self, model: str, alias: str, reason: str = "") -> None:
        self.http.send("DELETE", self._alias(model, alias), {"reason": reason})

    def history(self, model: str, alias: str | None = None) -> Iterator[Move]:
        return self.http.items(Move, f"{self._model(model)}/history", alias=alias)

    def approve(self, version: str, comment: str = "") -> None:
        self.http.send("POST", f"{self._version(version)}/approvals", body={"comment": comment})

    def withdraw_approval(self, version: str) -> None:
        self.http.send("DELETE", f"{self._version(version)}/approvals")

    def approvals(self, version: str) -> Iterator[Approval]:
        return self.http.items(Approval, f"{self._version(version)}/approvals")

    def delete(self, name: str) -> None:
        """Move `team/model@ref` to the trash, or without a ref the whole model."""
        self.http.send("DELETE", self._version(name) if "@" in name else self._model(name))

    def restore(self, name: str) -> None:
        self.http.send(
            "POST", f"{self._version(name) if '@' in name else self._model(name)}/restore"
        )

    def purge(self, version: str) -> None:
        self.http.send("POST", f"{self._version(version)}/purge", repeatable=True)

    def trash(self, model: str | None = None) -> Iterator[Trashed]:
        return self.http.items(Trashed, "/trash", model=model)

    def _alias(self, model: str, alias: str) -> str:
        return f"{self._model(model)}/aliases/{parse_new_ref('alias', alias)}"

    def _pinned(self, version: str) -> str:
        """For several requests, between which an alias might move."""
        name, ref = parse_version(version)
        return self._version(
            f"{name}@{ref if isinstance(ref, int) else self.resolve(version).number}"
        )
