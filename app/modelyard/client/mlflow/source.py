"""Reads the registry that is being imported, with the user's own credentials."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import mlflow

from modelyard.client.mlflow.pushing import Notify, Run, logged_model_id, read_run
from modelyard.errors import NotFound, Unavailable

_PAGE = 1000  # The most models that MLflow gives at once.
_PROMPTS = "tags.`mlflow.prompt.is_prompt` = 'true'"


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each kind of store has exceptions of its own.
        raise Unavailable("the MLflow registry cannot be read") from error


def _require_file(uri: str) -> None:
    """Where a path is mistyped, MLflow would make an empty registry."""
    parts = urlsplit(uri)
    if parts.scheme == "sqlite" and "uri=true" not in parts.query:
        path = unquote(parts.path.removeprefix("/"))
    elif parts.scheme == "file":
        path = url2pathname(parts.path)
    elif not parts.scheme and not uri.startswith("databricks"):
        path = uri
    else:
        return
    if not Path(path).exists():
        raise NotFound(f"there is no {Path(path).absolute()}; a server's URI starts with https://")


class Source:
    def __init__(self, uri: str, tracking_uri: str | None) -> None:
        for each in (uri, tracking_uri or uri):
            _require_file(each)
        self.uri = uri
        # MLflow resolves `runs:/` and `mlflow-artifacts:/` by these settings of the process.
        mlflow.set_tracking_uri(tracking_uri or uri)
        mlflow.set_registry_uri(uri)
        with _reaching():
            self._client = mlflow.MlflowClient()

    @_reaching()
    def names(self, *, prompts: bool = False) -> list[str]:
        search = partial(self._client.search_registered_models, _PROMPTS if prompts else None)
        return sorted({model.name for model in _all(search)})

    def model(self, name: str) -> Any:
        return self._client.get_registered_model(name)

    def versions(self, name: str) -> dict[int, Any]:
        # A filter has no escapes, so a name that cannot be quoted is looked for among all.
        quote = next((mark for mark in "'\"" if mark not in name and "\\" not in name), None)
        search = partial(self._client.search_model_versions, quote and f"name={quote}{name}{quote}")
        found = {int(each.version): each for each in _all(search) if each.name == name}
        return dict(sorted(found.items()))

    def run(self, version: Any, notify: Notify) -> Run:
        return read_run(self._client, version.run_id, model_id(version), notify)

    def download(self, version: Any, folder: Path) -> str:
        """Not by its `models:/` URI, to which MLflow 2 adds a file and some names do not lead."""
        uri = (
            f"models:/{version.name}/{version.version}"  # These hand out credentials only so.
            if self.uri.startswith(("databricks", "uc:"))
            else self._client.get_model_version_download_uri(version.name, version.version)
        )
        found: str = mlflow.artifacts.download_artifacts(uri, dst_path=str(folder))
        return found


def model_id(version: Any) -> str | None:
    return getattr(version, "model_id", None) or logged_model_id(version.source or "")


def _all(search: Callable[..., Any]) -> Iterator[Any]:
    page = search(max_results=_PAGE)
    yield from page
    while page.token:
        page = search(max_results=_PAGE, page_token=page.token)
        yield from page
