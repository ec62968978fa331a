"""MLflow allows names that we do not. Each gets one of ours, and a tag keeps its spelling."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from modelyard.domain.mlflow import tags
from modelyard.domain.names import LATEST, MAX_NAME_LENGTH, MAX_NUMBER, parse_new_ref
from modelyard.domain.versions import Model, Version
from modelyard.errors import InvalidRequest

NONE, STAGING, PRODUCTION, ARCHIVED = STAGES = ("None", "Staging", "Production", "Archived")
STAGE_ALIASES = {PRODUCTION: "production", STAGING: "staging"}

_LONGEST = 256  # As in MLflow's tables.
_HASH_LENGTH = 8


def model_names(namespace: str, name: str) -> list[str]:
    """Where a model may be: under a plain name, or, if another model has that, a unique one."""
    if not name.strip() or len(name) > _LONGEST or "/" in name:
        raise InvalidRequest(
            f"{name[:100]!r} is not a model's name: use 1 to {_LONGEST} characters, without '/'"
        )
    room = MAX_NAME_LENGTH - len(namespace) - 1
    # What is left of a name in another script, such as `v2`, is not a name for it.
    plain = "" if re.search(r"[^\W\x00-\x7f]", _unaccented(name)) else _plain(name, room)
    return [f"{namespace}/{each}" for each in (plain, _unique(name, room)) if each]


def model_name(model: Model) -> str:
    """What MLflow calls a model."""
    return model.tags.get(tags.NAME, model.name.partition("/")[2])


def spellings(model_tags: Mapping[str, str]) -> dict[str, str]:
    """How MLflow spells those of our aliases that it spells differently."""
    return {
        key.removeprefix(tags.ALIAS): value
        for key, value in model_tags.items()
        if key.startswith(tags.ALIAS)
    }


def alias_name(alias: str, spelled: Mapping[str, str]) -> str:
    """Our name for one of MLflow's aliases. `spelled` is from `spellings`."""
    if known := next((ours for ours, theirs in spelled.items() if theirs == alias), None):
        return known
    if alias.lower() == LATEST:
        return LATEST
    for attempt in (alias, f"mlflow-{alias}"):
        with suppress(InvalidRequest):
            return parse_new_ref("alias", attempt)
    return unique_alias(alias)


def unique_alias(alias: str) -> str:
    return _unique(alias, MAX_NAME_LENGTH)


def parse_stage(text: str) -> str:
    if text.capitalize() not in STAGES:
        raise InvalidRequest(f"{text[:100]!r} is not a stage: use one of {', '.join(STAGES)}")
    return text.capitalize()


def stages_of(version: Version) -> list[str]:
    """Only an alias puts a version in use, so that no tag leads round a gate."""
    resting = ARCHIVED if version.tags.get(tags.STAGE) == ARCHIVED else NONE
    return [s for s, alias in STAGE_ALIASES.items() if alias in version.aliases] or [resting]


def parse_number(version: str | int) -> int:
    """Never an alias: MLflow downloads in many requests, between which one might move."""
    text = str(version).strip()
    if not re.fullmatch(r"[0-9]{1,10}", text) or int(text) > MAX_NUMBER:
        raise InvalidRequest(f"a model version is a number, not {text[:100]!r}")
    return int(text)


def _unaccented(name: str) -> str:
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))


def _plain(name: str, room: int) -> str:
    joined = re.sub(r"[^a-z0-9._]+", "-", _unaccented(name).lower())
    return re.sub(r"\.+", ".", joined)[:room].strip("._-")


def _unique(name: str, room: int) -> str:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:_HASH_LENGTH]
    return f"{_plain(name, max(room - _HASH_LENGTH - 1, 0)) or 'mlflow'}-{digest}"
