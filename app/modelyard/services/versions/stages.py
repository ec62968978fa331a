"""The versions that MLflow shows with a model."""

from collections.abc import Sequence

from modelyard.catalog import stages, versions
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import ModelName
from modelyard.domain.versions import Version
from modelyard.runtime.context import Context
from modelyard.services.access import permissions


def newest(ctx: Context, actor: Actor, models: Sequence[ModelName]) -> list[Version]:
    with ctx.db.read(urgent=True) as db:
        for namespace in {model.namespace for model in models}:
            permissions.require(db, actor, Role.READER, namespace)
        return versions.load(db, stages.newest_ids(db, models))
