from typing import Annotated

from fastapi import APIRouter, Query

from modelyard.api.dependencies import (
    MODEL,
    VERSION,
    Caller,
    Ctx,
    FullName,
    Name,
    NamespaceName,
    Ref,
    Text,
    Window,
)
from modelyard.api.preconditions import Expected
from modelyard.domain.paging import Page
from modelyard.domain.search import parse_words
from modelyard.domain.trash import Trashed, TrashFilter
from modelyard.domain.versions import Model, Version
from modelyard.services.versions import trash

router = APIRouter(tags=["Trash and retention"])
Force = Annotated[bool, Query(description="Also if a rollback or an adapter needs the version.")]


@router.delete(VERSION, status_code=204)
def delete_version(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, expected: Expected, force: Force = False
) -> None:
    """Move a version that has no alias to the trash."""
    trash.delete(ctx, actor, name, ref, expected, force=force)


@router.post(VERSION + "/restore")
def restore_version(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> Version:
    return trash.restore_version(ctx, actor, name, ref)


@router.post(VERSION + "/purge", status_code=204)
def purge_version(ctx: Ctx, actor: Caller, name: Name, ref: Ref, expected: Expected) -> None:
    """Destroy a version that is in the trash."""
    trash.purge(ctx, actor, name, ref, expected)


@router.delete(MODEL, status_code=204)
def delete_model(
    ctx: Ctx, actor: Caller, name: Name, expected: Expected, force: Force = False
) -> None:
    """Move all versions of a model that has no alias to the trash."""
    trash.delete(ctx, actor, name, None, expected, force=force)


@router.post(MODEL + "/restore")
def restore_model(ctx: Ctx, actor: Caller, name: Name, expected: Expected) -> Model:
    """Bring back what was deleted last."""
    return trash.restore_model(ctx, actor, name, expected)


@router.get("/trash")
def list_trash(
    ctx: Ctx,
    actor: Caller,
    window: Window,
    model: FullName | None = None,
    namespace: NamespaceName | None = None,
    deleted_by: Text = "",
    q: Annotated[Text, Query(description="Words to find in the model's name.")] = "",
) -> Page[Trashed]:
    """What was deleted last comes first."""
    return trash.list_trash(
        ctx, actor, TrashFilter(model, namespace, deleted_by, parse_words(q)), window
    )
