"""Tags hold what MLflow knows and Modelyard has no field for, beside the user's own tags."""

import re
from collections.abc import Mapping
from typing import TypeVar

from modelyard.domain.options import MAX_VALUE_LENGTH

T = TypeVar("T")

# Of a model.
NAME = "mlflow.name"
ALIAS = "mlflow.alias."  # Followed by our alias; the value is MLflow's spelling of it.
IMPORTED_NUMBERS = "mlflow.imported_numbers"
# Of a version.
NUMBER = "mlflow.version"
STAGE = "mlflow.stage"
SOURCE = "mlflow.source"
RUN_ID = "mlflow.run_id"
RUN_LINK = "mlflow.run_link"
MODEL_ID = "mlflow.model_id"
# Of both.
CREATED = "mlflow.creation_timestamp"
IMPORTED_STATE = "mlflow.imported_state"

_OURS = {NAME, IMPORTED_NUMBERS, NUMBER, STAGE, SOURCE, RUN_ID, RUN_LINK, MODEL_ID}
_OURS |= {CREATED, IMPORTED_STATE}
_ESCAPE = "mlflow.tag."  # Before a user's key that is one of ours.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def fit(text: str, longest: int = MAX_VALUE_LENGTH) -> str:
    """As much of a text as the registry keeps."""
    return _CONTROL.sub("", text).strip()[:longest].strip()


def stored(tags: Mapping[str, T]) -> dict[str, T]:
    """The user's tags under the keys that they have here. `shown` is the way back."""
    keyed = ((key.strip(), value) for key, value in tags.items())
    return {_ESCAPE + key if _is_ours(key) else key: value for key, value in keyed}


def shown(tags: Mapping[str, str]) -> dict[str, str]:
    return {
        key.removeprefix(_ESCAPE): value
        for key, value in tags.items()
        if key.startswith(_ESCAPE) or not _is_ours(key)
    }


def _is_ours(key: str) -> bool:
    return key in _OURS or key.startswith((ALIAS, _ESCAPE))
