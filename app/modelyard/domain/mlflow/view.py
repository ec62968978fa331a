"""A namespace as MLflow sees it. Answers have the fields of MLflow's REST API."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, Protocol

from modelyard.domain.mlflow import names, tags
from modelyard.domain.versions import Model, Version
from modelyard.errors import InvalidRequest, ModelyardError, NotFound

SCHEME = "modelyard"
MAX_STAGED_MODELS = 20
EPOCH = datetime.fromtimestamp(0, timezone.utc)
MILLISECOND = timedelta(milliseconds=1)

Fields = dict[str, Any]

_ERROR_CODES = {
    "invalid_request": "INVALID_PARAMETER_VALUE",
    "invalid_model": "INVALID_PARAMETER_VALUE",
    "too_large": "INVALID_PARAMETER_VALUE",
    "unauthenticated": "UNAUTHENTICATED",
    "forbidden": "PERMISSION_DENIED",
    "not_found": "RESOURCE_DOES_NOT_EXIST",
    "conflict": "RESOURCE_CONFLICT",
    "precondition_failed": "RESOURCE_CONFLICT",
    "gate_failed": "INVALID_STATE",
    "unsupported": "NOT_IMPLEMENTED",
    "too_many_requests": "REQUEST_LIMIT_EXCEEDED",
    "quota_exceeded": "RESOURCE_EXHAUSTED",
    "storage_full": "RESOURCE_EXHAUSTED",
    "damaged_data": "DATA_LOSS",
    "digest_mismatch": "DATA_LOSS",
    "unavailable": "TEMPORARILY_UNAVAILABLE",
    "catalog_mismatch": "TEMPORARILY_UNAVAILABLE",
}


def error_fields(error: ModelyardError) -> dict[str, str]:
    return {"error_code": _ERROR_CODES.get(error.code, "INTERNAL_ERROR"), "message": error.detail}


class Catalog(Protocol):
    """What a view reads through: the client, or on the server its services."""

    def model(self, model: str) -> Model: ...
    def resolve(self, version: str) -> Version: ...
    def staged(self, models: Sequence[str]) -> list[Version]:
        """Of at most `MAX_STAGED_MODELS`, a few versions that include each stage's newest."""


@dataclass(frozen=True)
class View:
    catalog: Catalog
    namespace: str
    prefix: str = ""
    """Before each model's name, where the registry's URI does not name the namespace."""

    def find(self, name: str) -> Model:
        """The model that was registered under this name, or else one pushed under it."""
        pushed = None
        for candidate in names.model_names(self.namespace, name):
            with suppress(NotFound):
                model = self.catalog.model(candidate)
                if model.tags.get(tags.NAME) == tags.fit(name):
                    return model
                if tags.NAME not in model.tags and names.model_name(model) == name.lower():
                    pushed = model
        if pushed is None:
            raise NotFound(f"Registered Model with name={name} not found in {self.namespace}")
        return pushed

    def version(self, model: Model, number: str | int) -> Version:
        return self.catalog.resolve(f"{model.name}@{names.parse_number(number)}")

    def aliased(self, model: Model, alias: str) -> Version:
        ours = names.alias_name(alias, names.spellings(model.tags))
        try:
            return self.catalog.resolve(f"{model.name}@{ours}")
        except NotFound:
            # MLflow gives this code, and these words, so callers look for them.
            raise InvalidRequest(f"Registered model alias {alias[:100]} not found.") from None

    def latest(self, model: Model, stages: Sequence[str] = ()) -> list[Fields]:
        """The newest version in each of the stages, or in each that there is."""
        wanted = set(map(names.parse_stage, stages)) or names.STAGES
        (whole,) = self.with_latest([model])
        return [each for each in whole["latest_versions"] if each["current_stage"] in wanted]

    def with_latest(self, models: Sequence[Model]) -> Iterator[Fields]:
        for start in range(0, len(models), MAX_STAGED_MODELS):
            batch = models[start : start + MAX_STAGED_MODELS]
            filled = [model.name for model in batch if model.latest]
            found = sorted(self.catalog.staged(filled) if filled else (), key=lambda v: v.number)
            for model in batch:
                newest = {s: v for v in found if v.model == model.name for s in names.stages_of(v)}
                latest = [
                    self.version_fields(model, version) | {"current_stage": stage}
                    for stage, version in newest.items()
                ]
                yield self.model_fields(model) | {"latest_versions": latest}

    def model_fields(self, model: Model) -> Fields:
        aliases = _aliases(model, model.aliases)
        return {
            "name": self.prefix + names.model_name(model),
            "creation_timestamp": _created(model),
            "last_updated_timestamp": milliseconds(model.updated_at),
            "description": model.description,
            "latest_versions": [],
            "tags": _tags(model),
            "aliases": [{"alias": a, "version": str(model.aliases[o])} for a, o in aliases.items()],
        }

    def version_fields(self, model: Model, version: Version) -> Fields:
        return {
            "name": self.prefix + names.model_name(model),
            "version": str(version.number),
            "creation_timestamp": milliseconds(version.created_at),
            "last_updated_timestamp": milliseconds(version.created_at),
            "user_id": version.created_by,
            "current_stage": names.stages_of(version)[0],
            "status": "READY",
            "description": version.description,
            "source": version.tags.get(tags.SOURCE) or self._own_uri(model, version),
            "run_id": version.tags.get(tags.RUN_ID),
            "run_link": version.tags.get(tags.RUN_LINK, ""),
            "model_id": version.tags.get(tags.MODEL_ID),
            "tags": _tags(version),
            "aliases": list(_aliases(model, version.aliases)),
        }

    def _own_uri(self, model: Model, version: Version) -> str:
        return f"models:/{self.prefix}{names.model_name(model)}/{version.number}"


def entries(version: Version, folder: str) -> dict[str, int | None]:
    """The size of each thing in a folder, by its name. None stands for a folder."""
    prefix = f"{folder.strip('/')}/".lstrip("/")
    empty = (path.removeprefix(prefix) for path in version.empty_folders if path.startswith(prefix))
    found: dict[str, int | None] = dict.fromkeys(path.partition("/")[0] for path in empty)
    for path, file in version.listing(folder).items():
        found[path.removeprefix(prefix)] = file.size if file else None
    return dict(sorted(found.items()))


def milliseconds(time: datetime) -> int:
    return (time - EPOCH) // MILLISECOND


def _created(model: Model) -> int:
    imported = model.tags.get(tags.CREATED, "")
    plausible = imported.isdecimal() and len(imported) < 16
    return int(imported) if plausible else milliseconds(model.created_at)


def _tags(record: Model | Version) -> list[Fields]:
    return [{"key": key, "value": value} for key, value in tags.shown(record.tags).items()]


def _aliases(model: Model, aliases: Iterable[str]) -> dict[str, str]:
    """Ours, by MLflow's spelling. One whose spelling leads to another alias is left out."""
    spelled = names.spellings(model.tags)
    pairs = ((spelled.get(ours, ours), ours) for ours in aliases)
    return {theirs: ours for theirs, ours in pairs if names.alias_name(theirs, spelled) == ours}
