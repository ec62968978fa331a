"""The client: pushing and pulling, and every other part put together."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from modelyard.client import ci, gathering, pulling, pushing
from modelyard.client.access import Access
from modelyard.client.aliases import Aliases
from modelyard.client.events import Events
from modelyard.client.gathering import Location
from modelyard.client.retention import RetentionRules
from modelyard.client.trash import Trash
from modelyard.client.versions import Versions
from modelyard.domain.options import Imported, PushOptions, Source, write_options
from modelyard.domain.versions import QuantizedVersion, Version

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    """The keywords of a push, for type checkers. `PushOptions` says what they mean."""

    label: str | None
    alias: str | None
    description: str | None
    tags: Mapping[str, str] | None
    metrics: Mapping[str, float] | None
    input_shapes: Sequence[str | Sequence[int | None]]
    parents: Sequence[str]
    format: str | None
    primary: str | None
    repository: str | None
    commit: str | None
    run: str | None
    source: Source | None
    empty_folders: Sequence[str]
    executables: Sequence[str]
    origin: str | None
    imported: Imported | None


def _silent(*_: object) -> None:
    pass


def _texts(options: Options) -> dict[str, str | list[str]]:
    given: dict[str, Any] = dict(options)
    # A version that comes from elsewhere was not made by this CI job.
    found = {} if given.get("origin") or given.get("source") else ci.source()
    said = {name: text for name in ("repository", "commit", "run") if (text := given.pop(name, ""))}
    return found | write_options(PushOptions(**given)) | said


class Client(Versions, Aliases, Trash, RetentionRules, Access, Events):
    def push(
        self,
        model: str,
        *paths: Location,
        idempotency_key: str | None = None,
        progress: pushing.Progress = _silent,
        notify: Callable[[str], object] = _silent,
        **options: "Unpack[Options]",
    ) -> pushing.Pushed:
        """Make a version of files and folders. After a failure, a rerun sends only the rest."""
        attempt = partial(
            pushing.push, self.http, self._model(model), _texts(options), idempotency_key, progress
        )
        return gathering.completing(gathering.gather(paths, notify), attempt, notify)

    def pull(
        self, version: str, folder: Location, progress: pushing.Progress = _silent
    ) -> pulling.Pulled:
        """Write the version's files into a folder, in place of those that an earlier pull wrote."""
        found = self.resolve(version)
        path = self._version(f"{found.model}@{found.number}")  # An alias may move meanwhile.
        return pulling.pull(self.http, path, found, Path(folder), progress)

    def quantize(self, version: str, **options: "Unpack[Options]") -> QuantizedVersion:
        """`options` are those of `push` that describe a version."""
        return self.http.call(
            QuantizedVersion, "POST", f"{self._version(version)}/quantize", _texts(options)
        )

    def reweight(
        self, version: str, safetensors: Location, **options: "Unpack[Options]"
    ) -> Version:
        path, body = f"{self._version(version)}/reweight", Path(safetensors).read_bytes()
        return self.http.call(Version, "POST", path, _texts(options), body)

    def converted(self, version: str, form: str) -> bytes:
        return self.http.send("GET", f"{self._version(version)}/converted/{form}").data
