"""MLflow's aliases, stages and deletions, as moves of our aliases."""

from collections.abc import Callable
from contextlib import suppress

from modelyard.client import Client
from modelyard.domain.mlflow import names, tags
from modelyard.domain.mlflow.names import ARCHIVED, PRODUCTION, STAGE_ALIASES
from modelyard.domain.versions import Model, Version
from modelyard.errors import (
    Conflict,
    Forbidden,
    GateFailed,
    InvalidRequest,
    ModelyardError,
    NotFound,
)

RunMetrics = Callable[[Version], dict[str, float]]

_REASON = "From MLflow"


def set_alias(client: Client, model: Model, version: Version, alias: str, run: RunMetrics) -> None:
    spelled = names.spellings(model.tags)
    ours = names.alias_name(alias, spelled)
    _promote(client, version, ours, run)
    if spelled.get(ours, ours) != alias:
        client.describe(model.name, tags={tags.ALIAS + ours: None if ours == alias else alias})


def remove_alias(client: Client, model: Model, alias: str) -> None:
    with suppress(NotFound):  # Nor does MLflow mind.
        client.remove_alias(
            model.name, names.alias_name(alias, names.spellings(model.tags)), _REASON
        )


def transition(
    client: Client, version: Version, stage: str, archive_previous: bool, run: RunMetrics
) -> None:
    """The gate comes first, so that a refusal changes nothing."""
    if alias := STAGE_ALIASES.get(stage):
        previous = _promote(client, version, alias, run)
        if archive_previous and previous not in (None, version.number):
            client.edit(f"{version.model}@{previous}", tags={tags.STAGE: ARCHIVED})
    elif archive_previous:
        raise InvalidRequest(f"only Staging and Production archive other versions, not {stage}")
    for other in set(version.aliases) & set(STAGE_ALIASES.values()) - {alias}:
        try:
            _release(client, version.model, other, version.number)
        except Forbidden:
            if stage != PRODUCTION:  # That counts before Staging, so the version is there now.
                raise
    if version.tags.get(tags.STAGE) != (mark := ARCHIVED if stage == ARCHIVED else None):
        client.edit(f"{version.model}@{version.number}", tags={tags.STAGE: mark})


def delete(client: Client, model: Model, number: int | None) -> None:
    """A version, or for None the model. As in MLflow, aliases go too, unless one has a gate."""
    name = model.name if number is None else f"{model.name}@{number}"
    held = {alias: at for alias, at in model.aliases.items() if number in (None, at)}
    try:
        return _trash(client, name)  # Who may not delete learns that before an alias is gone.
    except Conflict:
        if not held:
            raise
    gates = (*client.gates(model.name), *client.gates(model.name.partition("/")[0]))
    if gated := {gate.alias for gate in gates if gate.model in (None, model.name)} & set(held):
        raise Conflict(
            f"{name} is in use as {', '.join(sorted(gated))}, which has a gate; "
            "move or delete the alias first"
        )
    try:
        for alias, at in held.items():
            _release(client, model.name, alias, at)
        return _trash(client, name)
    except BaseException:  # It stays, so it keeps its aliases.
        for alias, at in held.items():
            with suppress(ModelyardError):
                client.promote(f"{model.name}@{at}", alias, expected=None, reason=_REASON)
        raise


def _trash(client: Client, name: str) -> None:
    """MLflow knows no rollbacks, so code that clears out old versions must not stop at one."""
    try:
        client.delete(name)
    except Conflict as refusal:
        if "rollback_target_of" not in refusal.facts:
            raise
        client.delete(name, force=True)


def _release(client: Client, model: str, alias: str, number: int) -> None:
    """Remove an alias, unless someone has moved it since."""
    with suppress(NotFound, Conflict):
        client.remove_alias(model, alias, _REASON, expected=number)


def _promote(client: Client, version: Version, alias: str, run: RunMetrics) -> int | None:
    """Gives the number that the alias was at."""
    name = f"{version.model}@{version.number}"
    try:
        return client.promote(name, alias, reason=_REASON).previous
    except GateFailed as refusal:
        # Training code often registers a model first, and then logs how good it is.
        failed = [each["rule"] for each in refusal.facts["checks"] if not each["passed"]]
        judged = {rule.removeprefix("metric ") for rule in failed if rule.startswith("metric ")}
        found = run(version) if judged - set(version.metrics) else {}
        late = {key: found[key] for key in judged - set(version.metrics) if key in found}
        if not late:
            raise
    client.edit(name, metrics=late)
    return client.promote(name, alias, reason=_REASON).previous
