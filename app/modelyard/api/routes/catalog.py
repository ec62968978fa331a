from fastapi import APIRouter

from modelyard.api.dependencies import MODEL, VERSION, Caller, Ctx, Name, Ref, Window
from modelyard.domain.description import Layer, Tensor
from modelyard.domain.names import parse_name
from modelyard.domain.paging import Page
from modelyard.domain.versions import Model, Version
from modelyard.services import browsing

router = APIRouter(tags=["Catalog"])


@router.get("/models")
def list_models(ctx: Ctx, actor: Caller, window: Window, namespace: str = "") -> Page[Model]:
    """Models, by name."""
    return browsing.list_models(
        ctx, actor, window, namespace and parse_name("namespace", namespace)
    )


@router.get(MODEL)
def get_model(ctx: Ctx, actor: Caller, name: Name) -> Model:
    return browsing.get_model(ctx, actor, name)


@router.get(MODEL + "/versions")
def list_versions(ctx: Ctx, actor: Caller, name: Name, window: Window) -> Page[Version]:
    """A model's versions, newest first."""
    return browsing.list_versions(ctx, actor, name, window)


@router.get(VERSION)
def get_version(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> Version:
    return browsing.get_version(ctx, actor, name, ref)


@router.get(VERSION + "/layers")
def list_layers(ctx: Ctx, actor: Caller, name: Name, ref: Ref, window: Window) -> Page[Layer]:
    """Layers, each before those inside it."""
    return browsing.list_layers(ctx, actor, name, ref, window)


@router.get(VERSION + "/tensors")
def list_tensors(ctx: Ctx, actor: Caller, name: Name, ref: Ref, window: Window) -> Page[Tensor]:
    return browsing.list_tensors(ctx, actor, name, ref, window)
