"""The versions that MLflow's stages lead to."""

from collections.abc import Sequence

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.expressions import unindexed
from modelyard.catalog.tables import aliases, models, versions
from modelyard.domain.mlflow import names, tags
from modelyard.domain.names import ModelName
from modelyard.domain.states import LIVE

_MODELS = sa.select(models.c.id).where(models.c.name.in_(sa.bindparam("names", expanding=True)))
_IN_USE = sa.select(aliases.c.version_id).where(
    aliases.c.model_id.in_(_MODELS), aliases.c.name.in_(names.STAGE_ALIASES.values())
)
_STAGE = sa.func.coalesce(versions.c.tags[tags.STAGE].as_string(), names.NONE)
_RESTING = (
    sa.select(versions.c.model_id, sa.func.max(versions.c.number).label("number"))
    .where(versions.c.model_id.in_(_MODELS), unindexed(versions.c.state) == LIVE)
    # One that was imported in a stage whose alias another has is in neither of these.
    .where(_STAGE.in_((names.NONE, names.ARCHIVED)), versions.c.id.not_in(_IN_USE))
    .group_by(versions.c.model_id, _STAGE)
)
_NUMBERS = sa.union_all(
    _RESTING, sa.select(models.c.id, models.c.latest).where(models.c.id.in_(_MODELS))
).subquery()
_IDS = sa.union(
    _IN_USE,
    sa.select(versions.c.id).join(
        _NUMBERS,
        (versions.c.model_id == _NUMBERS.c.model_id) & (versions.c.number == _NUMBERS.c.number),
    ),
)


def newest_ids(db: Connection, wanted: Sequence[ModelName]) -> list[int]:
    """Of each model, the newest version in each stage, and the newest of all."""
    return list(db.execute(_IDS, {"names": list(map(str, wanted))}).scalars())
