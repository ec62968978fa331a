"""Reading the catalog."""

from modelyard.catalog import contents, models, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor
from modelyard.domain.description import Layer, Tensor
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.versions import Model, Version
from modelyard.services.context import Context


def locate(db: Connection, actor: Actor, name: ModelName, ref: Ref) -> Located:
    """Resolve a ref for a caller who wants to read the version."""
    actor.require_admin()
    return versions.locate(db, name, ref)


def list_models(ctx: Context, actor: Actor, window: Window, namespace: str | None) -> Page[Model]:
    actor.require_admin()
    with ctx.db.read() as db:
        return models.page(db, window, namespace)


def get_model(ctx: Context, actor: Actor, name: ModelName) -> Model:
    actor.require_admin()
    with ctx.db.read() as db:
        return models.get(db, name)


def list_versions(ctx: Context, actor: Actor, name: ModelName, window: Window) -> Page[Version]:
    actor.require_admin()
    with ctx.db.read() as db:
        return versions.page(db, name, window)


def get_version(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Version:
    with ctx.db.read() as db:
        return versions.load(db, [locate(db, actor, name, ref).id])[0]


def list_layers(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, window: Window
) -> Page[Layer]:
    with ctx.db.read() as db:
        return contents.layer_page(db, locate(db, actor, name, ref).id, window)


def list_tensors(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, window: Window
) -> Page[Tensor]:
    with ctx.db.read() as db:
        return contents.tensor_page(db, locate(db, actor, name, ref).id, window)
