"""Reading the catalog."""

from modelyard.catalog import contents, inventory, lineage, models, namespaces, search, versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor, Role
from modelyard.domain.description import Layer, Tensor
from modelyard.domain.names import ModelName, Ref
from modelyard.domain.paging import Page, Window
from modelyard.domain.search import Search, tensor_terms
from modelyard.domain.versions import Model, Relative, Sharing, Version
from modelyard.runtime import costs
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.versions import pinning


def locate(db: Connection, actor: Actor, name: ModelName, ref: Ref) -> Located:
    """Resolve a ref for a caller who wants to read the version."""
    permissions.require(db, actor, Role.READER, name.namespace)
    return versions.locate(db, name, ref)


def lock(tx: Connection, actor: Actor, role: Role, name: ModelName, ref: Ref) -> Located:
    """Resolve a ref for a caller who wants to change what is said of the version."""
    permissions.require(tx, actor, role, name.namespace)
    models.lock(tx, name)
    return versions.locate(tx, name, ref)


def list_models(
    ctx: Context,
    actor: Actor,
    window: Window,
    namespace: str | None,
    words: list[str],
    empty: bool = False,
) -> Page[Model]:
    with ctx.db.read() as db:
        return models.page(db, namespaces.scope(db, actor), window, namespace, words, empty=empty)


def get_model(ctx: Context, actor: Actor, name: ModelName) -> Model:
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        return models.get(db, name)


def list_versions(ctx: Context, actor: Actor, name: ModelName, window: Window) -> Page[Version]:
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        return versions.page(db, name, window)


def search_versions(ctx: Context, actor: Actor, wanted: Search, window: Window) -> Page[Version]:
    with ctx.db.read() as db:
        return search.find(db, wanted, namespaces.scope(db, actor), window)


def list_relatives(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, window: Window, *, children: bool
) -> Page[Relative]:
    def fetch(db: Connection, version: Located, at: Window) -> Page[Relative]:
        allowed = namespaces.scope(db, actor)
        return lineage.relatives(db, version.id, allowed, at, children=children)

    return pinning.page(ctx, actor, name, ref, window, fetch)


def list_sharing(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, window: Window
) -> Page[Sharing]:
    def fetch(db: Connection, version: Located, at: Window) -> Page[Sharing]:
        terms = tensor_terms(each.info for each in contents.all_tensors(db, version.id))
        return search.sharing(db, version.id, terms, namespaces.scope(db, actor), at)

    with ctx.db.read() as db:
        rows = inventory.count(db, locate(db, actor, name, ref).id)
    with ctx.memory.work.claim(actor.name, costs.of_rows(rows)):
        return pinning.page(ctx, actor, name, ref, window, fetch)


def get_version(ctx: Context, actor: Actor, name: ModelName, ref: Ref) -> Version:
    with ctx.db.read(urgent=True) as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        return versions.get(db, name, ref)


def list_layers(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, window: Window
) -> Page[Layer]:
    return pinning.page(
        ctx,
        actor,
        name,
        ref,
        window,
        lambda db, version, at: contents.layer_page(db, version.id, at),
    )


def list_tensors(
    ctx: Context, actor: Actor, name: ModelName, ref: Ref, window: Window
) -> Page[Tensor]:
    return pinning.page(
        ctx,
        actor,
        name,
        ref,
        window,
        lambda db, version, at: contents.tensor_page(db, version.id, at),
    )
