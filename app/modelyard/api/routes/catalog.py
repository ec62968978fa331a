from typing import Annotated

from fastapi import APIRouter, Query

from modelyard.api.dependencies import MODEL, VERSION, Caller, Ctx, Name, Ref, Window
from modelyard.domain.description import Layer, Tensor
from modelyard.domain.diff import Diff
from modelyard.domain.names import parse_name, parse_version
from modelyard.domain.paging import Page
from modelyard.domain.versions import Model, Version
from modelyard.services import browsing, comparing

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


@router.get(MODEL + "/diff")
def get_diff(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    old: Annotated[str, Query(alias="from", description="A ref, or `team/model@ref`.")],
    new: Annotated[str, Query(alias="to", description="A ref, or `team/model@ref`.")] = "latest",
    movement: Annotated[bool, Query(description="Measure how far changed tensors moved.")] = False,
) -> Diff:
    """What changed, and whether callers of `from` can call `to`."""
    return comparing.diff(ctx, actor, parse_version(old, name), parse_version(new, name), movement)
