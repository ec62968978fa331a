from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from modelyard.api.dependencies import (
    MODEL,
    VERSION,
    Caller,
    Ctx,
    Name,
    NamespaceName,
    Ref,
    Strict,
    Text,
    Window,
)
from modelyard.api.preconditions import Expected, tagged
from modelyard.api.threads import look_up
from modelyard.domain.description import Layer, Tensor
from modelyard.domain.paging import Page
from modelyard.domain.search import parse_words
from modelyard.domain.versions import EditedVersion, Model, Version
from modelyard.services.versions import edits, queries

router = APIRouter(tags=["Models and versions"])


class ModelIn(Strict):
    description: str | None = None
    tags: dict[str, str | None] = Field({})


class VersionIn(ModelIn):
    metrics: dict[str, float | None] = Field({})


@router.get("/models")
def list_models(
    ctx: Ctx,
    actor: Caller,
    window: Window,
    namespace: NamespaceName | None = None,
    q: Annotated[Text, Query(description="Words to find in the name or description.")] = "",
    empty: Annotated[bool, Query(description="Include models that have no version.")] = False,
) -> Page[Model]:
    """Models, by name."""
    return queries.list_models(ctx, actor, window, namespace, parse_words(q), empty=empty)


@router.get(MODEL)
def get_model(ctx: Ctx, actor: Caller, name: Name, response: Response) -> Model:
    return tagged(response, queries.get_model(ctx, actor, name))


@router.get(MODEL + "/versions")
def list_versions(ctx: Ctx, actor: Caller, name: Name, window: Window) -> Page[Version]:
    """A model's versions, newest first."""
    return queries.list_versions(ctx, actor, name, window)


@router.get(VERSION)
async def get_version(ctx: Ctx, actor: Caller, name: Name, ref: Ref, response: Response) -> Version:
    return tagged(response, await look_up(ctx, queries.get_version, ctx, actor, name, ref))


@router.get(VERSION + "/layers")
def list_layers(ctx: Ctx, actor: Caller, name: Name, ref: Ref, window: Window) -> Page[Layer]:
    """Layers, each before those inside it."""
    return queries.list_layers(ctx, actor, name, ref, window)


@router.get(VERSION + "/tensors")
def list_tensors(ctx: Ctx, actor: Caller, name: Name, ref: Ref, window: Window) -> Page[Tensor]:
    return queries.list_tensors(ctx, actor, name, ref, window)


@router.put(MODEL, status_code=201)
def create_model(
    ctx: Ctx, actor: Caller, name: Name, response: Response, body: ModelIn | None = None
) -> Model:
    """Make a model that has no version yet. A push makes its model by itself."""
    edit = edits.Edit(**(body or ModelIn()).model_dump())
    return tagged(response, edits.create_model(ctx, actor, name, edit))


@router.patch(MODEL)
def edit_model(
    ctx: Ctx, actor: Caller, name: Name, body: ModelIn, expected: Expected, response: Response
) -> Model:
    """Tags are merged with those there are; null removes one."""
    return tagged(
        response, edits.edit_model(ctx, actor, name, edits.Edit(**body.model_dump()), expected)
    )


@router.patch(VERSION)
def edit_version(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    ref: Ref,
    body: VersionIn,
    expected: Expected,
    response: Response,
) -> EditedVersion:
    """Tags and metrics are merged with those there are; null removes one."""
    edit = edits.Edit(**body.model_dump())
    return tagged(response, edits.edit_version(ctx, actor, name, ref, edit, expected))
