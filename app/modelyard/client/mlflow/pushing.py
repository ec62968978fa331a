"""From MLflow's models and runs to ours, for the plugin and for the import."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from mlflow.exceptions import MlflowException

from modelyard.client import Client
from modelyard.domain.mlflow import names, tags
from modelyard.domain.options import MAX_PAIRS, MAX_PAIRS_LENGTH, Source
from modelyard.domain.versions import Version
from modelyard.errors import Conflict, InvalidModel, NotFound, sample

Notify = Callable[[str], object]

# MLflow registers a version whatever its run. Any other error may pass, so it fails the push.
_NO_SUCH_RUN = ("RESOURCE_DOES_NOT_EXIST", "PERMISSION_DENIED", "INVALID_PARAMETER_VALUE")


@dataclass(frozen=True)
class Run:
    """What the tracking server knows of how a model was made."""

    id: str | None = None
    user: str = ""
    source: Source | None = None
    metrics: dict[str, float] = field(default_factory=dict)


def read_run(tracking: Any, run_id: str | None, model_id: str | None, notify: Notify) -> Run:
    """MLflow 3 also keeps metrics for each logged model, and those come before the run's."""
    logged = run = None
    if model_id and hasattr(tracking, "get_logged_model"):
        logged = _if_there(tracking.get_logged_model, model_id, notify)
    if run_id := run_id or (logged and logged.source_run_id):
        run = _if_there(tracking.get_run, run_id, notify)
    own = sorted((logged and logged.metrics) or (), key=lambda each: (each.step, each.timestamp))
    found = (run.data.metrics if run else {}) | {each.key: each.value for each in own}
    metrics = _storable(found)
    if left := [key for key in found if key.strip() not in metrics]:
        notify(f"metrics that are not finite, or too many, stay in MLflow: {sample(left)}")
    if not run:
        return Run(run_id, metrics=metrics)
    code = [run.data.tags.get(f"mlflow.source.git.{key}") for key in ("repoURL", "commit")]
    user = run.data.tags.get("mlflow.user") or run.info.user_id
    return Run(run_id, user, Source(*code) if any(code) else None, metrics)


def _if_there(get: Callable[[str], Any], key: str, notify: Notify) -> Any:
    try:
        return get(key)
    except MlflowException as error:
        if error.error_code not in _NO_SUCH_RUN:
            raise
        notify(f"the metrics of {key} cannot be read: {error.message}")
        return None


def _storable(metrics: Mapping[str, float]) -> dict[str, float]:
    """Past the limits, those with the shortest names: a total comes before one for each class."""
    kept, room = dict[str, float](), MAX_PAIRS_LENGTH
    for key in sorted((k for k, v in metrics.items() if math.isfinite(v)), key=len)[:MAX_PAIRS]:
        if (room := room - len(key) - len(str(metrics[key]))) >= 0:
            kept[key.strip()] = metrics[key]
    return kept


def lineage(
    source: str | None, run_id: str | None, run_link: str | None, model_id: str | None
) -> dict[str, str]:
    """The tags that say where in MLflow a version came from."""
    if source and (urlsplit(source).password or urlsplit(source).query):
        source = None  # It may hold a secret, and would not work without it.
    said = {
        tags.SOURCE: source,
        tags.RUN_ID: run_id,
        tags.RUN_LINK: run_link,
        tags.MODEL_ID: model_id,
    }
    return {key: value for key, value in said.items() if value}


def logged_model_id(source: str) -> str | None:
    """`models:/ID` names a logged model; a registered one has a '/' or '@' after its name."""
    rest = source.removeprefix("models:/").rstrip("/")
    return rest if source.startswith("models:/") and not {"/", "@"} & set(rest) else None


def free_name(client: Client, namespace: str, name: str, claimed: Container[str] = ()) -> str:
    """Our name for a model that is not here yet."""
    for candidate in names.model_names(namespace, name):
        try:
            if names.model_name(client.model(candidate)) == tags.fit(name):
                raise Conflict(f"{candidate} was made just now")
        except NotFound:
            if candidate not in claimed:
                return candidate
    raise Conflict(f"other models of {namespace} have the names that {name!r} could get")


def defect(error: InvalidModel) -> str:
    """Without the server's advice to push it as opaque, which MLflow's users do in other ways."""
    return error.detail.partition("; to store files that")[0]


def push(
    client: Client, model: str, files: str, keep_invalid: bool, notify: Notify, **options: Any
) -> Version:
    try:
        return client.push(model, files, everything=True, **options).version
    except InvalidModel as error:
        if not keep_invalid:
            raise
        notify(f"kept as opaque, since {defect(error)}")
    return client.push(model, files, everything=True, format="opaque", **options).version
