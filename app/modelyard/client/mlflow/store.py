"""MLflow's registry store for `modelyard://NAMESPACE`. MLflow names the methods and arguments."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import mlflow
from mlflow.exceptions import RestException
from mlflow.store.model_registry.abstract_store import AbstractStore

from modelyard.client.mlflow import aliases, entities, pushing, search
from modelyard.client.mlflow.session import client, translating
from modelyard.domain.clock import now
from modelyard.domain.mlflow import names, tags
from modelyard.domain.mlflow.view import SCHEME, Fields, View, milliseconds
from modelyard.domain.names import LATEST, parse_name
from modelyard.domain.versions import Model, Version
from modelyard.errors import Conflict, InvalidModel, InvalidRequest, NotFound, Unsupported

log = logging.getLogger(__name__)

_KEEP_INVALID = "keep-invalid"
_FEW_MODELS = 10  # For more, a request each costs more than it spares.
_PROMPT_TAG = "mlflow.prompt.is_prompt"
_NO_PROMPTS = "keep prompts in MLflow, through MlflowClient(registry_uri=...)"


class RegistryStore(AbstractStore):
    @translating()
    def __init__(self, store_uri: str, tracking_uri: str | None) -> None:
        super().__init__()
        uri = urlsplit(store_uri.strip())
        if not uri.netloc or uri.path.strip("/") or uri.query not in ("", _KEEP_INVALID):
            raise InvalidRequest(
                f"write the registry's URI as {SCHEME}://NAMESPACE or "
                f"{SCHEME}://NAMESPACE?{_KEEP_INVALID}; the server's address goes in MODELYARD_URL"
            )
        self._namespace = parse_name("namespace", uri.netloc)
        self._keep_invalid, self._tracking_uri = bool(uri.query), tracking_uri

    @property
    def _view(self) -> View:
        return View(client(), self._namespace)

    def _model(self, model: Model) -> Any:
        return entities.model(next(self._view.with_latest([model])))

    def _version(self, model: Model, version: Version) -> Any:
        return entities.version(self._view.version_fields(model, version))

    def _find(self, name: str, number: str | int) -> tuple[Model, Version]:
        model = self._view.find(name)
        return model, self._view.version(model, number)

    def _edit(self, name: str, number: str | int, **changes: Any) -> Any:
        model = self._view.find(name)
        edited = client().edit(f"{model.name}@{names.parse_number(number)}", **changes)
        return self._version(model, edited)

    def _run(self, run_id: str | None, model_id: str | None) -> pushing.Run:
        if not (run_id or model_id):
            return pushing.Run()
        return pushing.read_run(mlflow.MlflowClient(self._tracking_uri), run_id, model_id, _warn)

    def _run_metrics(self, version: Version) -> dict[str, float]:
        return self._run(version.tags.get(tags.RUN_ID), version.tags.get(tags.MODEL_ID)).metrics

    # Models

    @translating()
    def create_registered_model(
        self,
        name: str,
        tags: Iterable[Any] | None = None,
        description: str | None = None,
        deployment_job_id: str | None = None,
    ) -> Any:
        _refuse_job(deployment_job_id)
        said = _model_tags(name, tags)
        for _ in range(2):  # Another job may make this model, or take its name, at the same time.
            with suppress(NotFound):
                self._view.find(name)
                break
            with suppress(Conflict):
                ours = pushing.free_name(client(), self._namespace, name)
                return self._model(client().create_model(ours, description or "", said))
        message = f"Registered Model (name={name}) already exists."
        raise RestException({"error_code": "RESOURCE_ALREADY_EXISTS", "message": message})

    @translating()
    def get_registered_model(self, name: str) -> Any:
        return self._model(self._view.find(name))

    @translating()
    def update_registered_model(
        self, name: str, description: str | None, deployment_job_id: str | None = None
    ) -> Any:
        _refuse_job(deployment_job_id)
        return self._model(client().describe(self._view.find(name).name, description))

    @translating()
    def delete_registered_model(self, name: str) -> None:
        aliases.delete(client(), self._view.find(name), None)

    @translating()
    def set_registered_model_tag(self, name: str, tag: Any) -> None:
        client().describe(self._view.find(name).name, tags=_user_tags([tag]))

    @translating()
    def delete_registered_model_tag(self, name: str, key: str) -> None:
        client().describe(self._view.find(name).name, tags=tags.stored({key: None}))

    @translating()
    def get_latest_versions(self, name: str, stages: list[str] | None = None) -> list[Any]:
        return list(map(entities.version, self._view.latest(self._view.find(name), stages or ())))

    # Versions

    @translating()
    def create_model_version(
        self,
        name: str,
        source: str,
        run_id: str | None = None,
        tags: Iterable[Any] | None = None,
        run_link: str | None = None,
        description: str | None = None,
        local_model_path: str | None = None,
        model_id: str | None = None,
    ) -> Any:
        model, source = self._view.find(name), str(source)
        model_id = model_id or pushing.logged_model_id(source)
        if source.startswith("runs:/"):
            run_id = run_id or source.removeprefix("runs:/").partition("/")[0]
        parent = self._registered(source)
        run = pushing.Run(run_id, metrics=parent.metrics) if parent else self._run(run_id, model_id)
        said = _user_tags(tags) | pushing.lineage(source, run.id, run_link, model_id) | _stamp()
        with tempfile.TemporaryDirectory() as folder:
            files = local_model_path or self._download(parent, source, folder)
            try:
                version = pushing.push(
                    client(),
                    model.name,
                    files,
                    self._keep_invalid,
                    _warn,
                    description=description,
                    tags=said,
                    metrics=run.metrics,
                    source=parent.source if parent else run.source,
                    parents=[f"{parent.model}@{parent.number}"] if parent else [],
                )
            except InvalidModel as error:
                raise InvalidModel(
                    f"{pushing.defect(error)} (to store such a model uninspected, register it "
                    f"with {SCHEME}://{self._namespace}?{_KEEP_INVALID})"
                ) from None
        for warning in version.warnings:
            _warn(warning)
        return self._version(model, version)

    def _registered(self, source: str) -> Version | None:
        """The version of this registry that a source names. MLflow would ask its default one."""
        name, _, number = source.removeprefix("models:/").partition("/")
        if source.startswith("models:/") and number.isdecimal():
            with suppress(NotFound):
                return self._find(name, number)[1]
        return None

    def _download(self, parent: Version | None, source: str, folder: str) -> str:
        uri = _location(parent) if parent else source
        found: str = mlflow.artifacts.download_artifacts(
            uri, dst_path=folder, tracking_uri=self._tracking_uri
        )
        return found

    @translating()
    def get_model_version(self, name: str, version: str | int) -> Any:
        return self._version(*self._find(name, version))

    @translating()
    def get_model_version_download_uri(self, name: str, version: str | int) -> str:
        return _location(self._find(name, version)[1])

    @translating()
    def update_model_version(self, name: str, version: str | int, description: str) -> Any:
        return self._edit(name, version, description=description)

    @translating()
    def delete_model_version(self, name: str, version: str | int) -> None:
        aliases.delete(client(), self._view.find(name), names.parse_number(version))

    @translating()
    def set_model_version_tag(self, name: str, version: str | int, tag: Any) -> None:
        self._edit(name, version, tags=_user_tags([tag]))

    @translating()
    def delete_model_version_tag(self, name: str, version: str | int, key: str) -> None:
        self._edit(name, version, tags=tags.stored({key: None}))

    # Aliases and stages

    @translating()
    def set_registered_model_alias(self, name: str, alias: str, version: str | int) -> None:
        if not alias.strip() or alias.lower() == LATEST:
            raise InvalidRequest(f"{alias!r} cannot be an alias")
        aliases.set_alias(client(), *self._find(name, version), alias, self._run_metrics)

    @translating()
    def delete_registered_model_alias(self, name: str, alias: str) -> None:
        aliases.remove_alias(client(), self._view.find(name), alias)

    @translating()
    def get_model_version_by_alias(self, name: str, alias: str) -> Any:
        model = self._view.find(name)
        return self._version(model, self._view.aliased(model, alias))

    @translating()
    def transition_model_version_stage(
        self, name: str, version: str | int, stage: str, archive_existing_versions: bool
    ) -> Any:
        (model, found), stage = self._find(name, version), names.parse_stage(stage)
        aliases.transition(client(), found, stage, archive_existing_versions, self._run_metrics)
        return self._version(model, self._view.version(model, version))

    def get_model_version_stages(self, name: str, version: str | int) -> list[str]:
        return list(names.STAGES)

    # Searches

    @translating()
    def search_registered_models(
        self,
        filter_string: str | None = None,
        max_results: int | None = None,
        order_by: list[str] | None = None,
        page_token: str | None = None,
    ) -> Any:
        models = {names.model_name(each): each for each in client().registered(self._namespace)}
        brief = [entities.model(self._view.model_fields(each)) for each in models.values()]
        page = search.page(search.models(brief, filter_string, order_by), max_results, page_token)
        page[:] = map(entities.model, self._view.with_latest([models[each.name] for each in page]))
        return page

    @translating()
    def search_model_versions(
        self,
        filter_string: str | None = None,
        max_results: int | None = None,
        order_by: list[str] | None = None,
        page_token: str | None = None,
    ) -> Any:
        found = {(f["name"], int(f["version"])): f for f in self._candidates(filter_string)}
        # MLflow compares and sorts versions as numbers, and its servers answer with text.
        numbered = [entities.version(f | {"version": number}) for (_, number), f in found.items()]
        passed = search.versions(numbered, filter_string, order_by)
        page = search.page(passed, max_results, page_token)
        page[:] = [entities.version(found[each.name, each.version]) for each in page]
        return page

    def _candidates(self, filter_string: str | None) -> Iterator[Fields]:
        """The versions that may pass a filter. The server narrows them by name, run or tag."""
        view, wanted = self._view, search.required(filter_string, "name")
        if wanted is not None:
            for name in wanted:
                with suppress(NotFound, InvalidRequest):
                    model = view.find(name)
                    yield from (
                        view.version_fields(model, v) for v in client().versions(model.name)
                    )
            return
        models = {each.name: each for each in client().registered(self._namespace)}
        named = {names.model_name(each): each for each in models.values() if each.latest}
        alike = search.like(filter_string, list(named))
        if len(alike) < min(len(named), _FEW_MODELS):
            for model in (named[name] for name in alike):
                yield from (view.version_fields(model, v) for v in client().versions(model.name))
            return
        runs = search.required(filter_string, "run_id")
        demanded = search.required_tags(filter_string)
        for terms in [[]] if runs is None else [[f"{tags.RUN_ID}={run}"] for run in runs]:
            for version in client().search(namespace=self._namespace, tag=terms + demanded):
                if version.model in models:
                    yield view.version_fields(models[version.model], version)


def _refusal(method: str, advice: str) -> Callable[..., None]:
    @translating()
    def refuse(*_: Any, **__: Any) -> None:
        raise Unsupported(f"Modelyard does not support {method}; {advice}")

    return refuse


for _topic, _advice in {
    "rename": "make the model anew with `modelyard copy`",
    "prompt": _NO_PROMPTS,
    "webhook": "use its own, with `modelyard webhooks`",
}.items():
    for _method in dir(AbstractStore):
        if _topic in _method and not _method.startswith("_"):
            setattr(RegistryStore, _method, _refusal(_method, _advice))


def _refuse_job(deployment_job_id: str | None) -> None:
    if deployment_job_id:
        raise Unsupported("Modelyard does not support deployment_job_id; use a webhook")


def _user_tags(given: Iterable[Any] | None) -> dict[str, str]:
    said = {tag.key: tags.fit(tag.value, len(tag.value)) for tag in given or ()}
    if _PROMPT_TAG in said:
        raise Unsupported(f"Modelyard does not support prompts; {_NO_PROMPTS}")
    return tags.stored(said)


def _model_tags(name: str, given: Iterable[Any] | None) -> dict[str, str]:
    return _user_tags(given) | {tags.NAME: tags.fit(name)}


def _stamp() -> dict[str, str]:
    """Each registration makes a version, so it must not look like a retry of the one before."""
    return {tags.CREATED: str(milliseconds(now()))}


def _location(version: Version) -> str:
    """By number, so that a download is of one version whatever moves meanwhile."""
    return f"{SCHEME}://{version.model}/{version.number}"


def _warn(text: str) -> None:
    log.warning("Modelyard: %s", text)
