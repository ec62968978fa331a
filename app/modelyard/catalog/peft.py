"""Adapters, such as PEFT's, which cannot be loaded without their base model."""

import sqlalchemy as sa

from modelyard.catalog.database import Connection
from modelyard.catalog.tables import aliases, models, parents, versions
from modelyard.domain.names import ModelName

_BASE, _ADAPTER = versions.alias(), versions.alias()
_ALIASED_CHILDREN = (
    sa.select(_BASE.c.number, _ADAPTER.c.card, models.c.name, aliases.c.name.label("alias"))
    .select_from(parents.join(_BASE, _BASE.c.id == parents.c.parent_id))
    .join(_ADAPTER, _ADAPTER.c.id == parents.c.version_id)
    .join(aliases, aliases.c.version_id == _ADAPTER.c.id)
    .join(models, models.c.id == _ADAPTER.c.model_id)
    .where(_BASE.c.model_id == sa.bindparam("model"), _ADAPTER.c.card.is_not(None))
)


def needing(db: Connection, model: ModelName, model_id: int) -> dict[int, tuple[ModelName, str]]:
    """For each version of a model that is the base of an adapter with an alias: one of those."""
    return {
        row.number: (ModelName.parse(row.name), row.alias)
        for row in db.execute(_ALIASED_CHILDREN, {"model": model_id})
        if row.card["adapter"] and str(model) in map(str.lower, row.card["base_models"][:1])
    }
