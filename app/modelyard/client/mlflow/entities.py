"""The view's answers as MLflow's objects."""

import inspect
from typing import Any

from mlflow.entities import model_registry

from modelyard.domain.mlflow.view import Fields

# MLflow 2 knows no `model_id`.
_VERSION_FIELDS = inspect.signature(model_registry.ModelVersion).parameters


def version(fields: Fields) -> Any:
    known = {name: value for name, value in fields.items() if name in _VERSION_FIELDS}
    tags = [model_registry.ModelVersionTag(**tag) for tag in fields["tags"]]
    return model_registry.ModelVersion(**known | {"tags": tags})


def model(fields: Fields) -> Any:
    parts = {
        "latest_versions": list(map(version, fields["latest_versions"])),
        "tags": [model_registry.RegisteredModelTag(**tag) for tag in fields["tags"]],
        "aliases": [model_registry.RegisteredModelAlias(**each) for each in fields["aliases"]],
    }
    return model_registry.RegisteredModel(**fields | parts)
