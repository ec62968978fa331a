"""The client: pushing and pulling, and every other part put together."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelyard.client import ci, gathering, pulling, pushing
from modelyard.client.access import Access
from modelyard.client.aliases import Aliases
from modelyard.client.events import Events
from modelyard.client.gathering import Location
from modelyard.client.retention import RetentionRules
from modelyard.client.trash import Trash
from modelyard.client.versions import Versions
from modelyard.domain.versions import QuantizedVersion, Version

if TYPE_CHECKING:
    pass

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


class Client(Versions, Aliases, Trash, RetentionRules, Access, Events):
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
