"""The client: pushing and pulling, and every other part put together."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from modelyard.client import ci
from modelyard.client.access import Access
from modelyard.client.aliases import Aliases
from modelyard.client.copies import Copies
from modelyard.client.events import Events
from modelyard.client.files import Location, Notify, Selection
from modelyard.client.pull import Pulled, pull
from modelyard.client.push import push
from modelyard.client.retention import RetentionRules
from modelyard.client.sessions import Progress, Pushed
from modelyard.client.trash import Trash
from modelyard.client.versions import Versions
from modelyard.client.watch import watch
from modelyard.domain.names import ModelName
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
    found = {} if any(map(given.get, ("origin", "imported", "source"))) else ci.source()
    said = {name: text for name in ("repository", "commit", "run") if (text := given.pop(name, ""))}
    return found | write_options(PushOptions(**given)) | said


class Client(Versions, Aliases, Trash, RetentionRules, Access, Events, Copies):
    def push(
        self,
        model: str,
        *paths: Location,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        everything: bool = False,
        idempotency_key: str | None = None,
        progress: Progress = _silent,
        notify: Notify = _silent,
        **options: "Unpack[Options]",
    ) -> Pushed:
        """Make a version of files and folders. After a failure, a rerun sends only the rest.

        With `everything`, no file of a folder is skipped, and every link is followed.
        """
        name, texts = str(ModelName.parse(model)), _texts(options)
        chosen = Selection(paths, notify, include=include, exclude=exclude, everything=everything)
        return chosen.completing(
            lambda: push(self.http, name, chosen, texts, idempotency_key, progress, notify)
        )

    def pull(
        self,
        version: str,
        folder: Location,
        progress: Progress = _silent,
        *,
        force: bool = False,
        only: Sequence[str] | None = None,
    ) -> Pulled:
        """Write the version's files into a folder, in place of those of an earlier version.

        `force` replaces files of the user's own too. `only` names the files and folders to pull.
        """
        found = self.resolve(version)
        return pull(self.http, found, Path(folder), progress, force=force, only=only)

    def watch(
        self,
        version: str,
        folder: Location,
        interval: float = 5,
        progress: Progress = _silent,
        notify: Notify = _silent,
    ) -> Iterator[Pulled]:
        """Keep a folder at an alias for as long as this is iterated. Yields after each switch."""
        resolve = partial(self.resolve, version)
        return watch(self.http, resolve, Path(folder), interval, progress, notify)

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
