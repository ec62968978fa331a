from fastapi import APIRouter

from modelyard.api.dependencies import (
    MODEL,
    VERSION,
    Caller,
    Ctx,
    FullName,
    Name,
    Ref,
    Window,
)
from modelyard.domain.names import ModelName
from modelyard.domain.paging import Page
from modelyard.domain.trash import Trashed
from modelyard.domain.versions import Model, Version
from modelyard.services.versions import trash

router = APIRouter(tags=["Trash and retention"])


@router.delete(VERSION, status_code=204)
def delete_version(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> None:
    """Move a version that has no alias to the trash."""
    trash.delete(ctx, actor, name, ref)


@router.post(VERSION + "/restore")
def restore_version(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> Version:
    return trash.restore_version(ctx, actor, name, ref)


@router.post(VERSION + "/purge", status_code=204)
def purge_version(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> None:
    """Destroy a version that is in the trash."""
    trash.purge(ctx, actor, name, ref)


@router.delete(MODEL, status_code=204)
def delete_model(ctx: Ctx, actor: Caller, name: Name) -> None:
    """Move all versions of a model that has no alias to the trash."""
    trash.delete(ctx, actor, name, None)


@router.post(MODEL + "/restore")
def restore_model(ctx: Ctx, actor: Caller, name: Name) -> Model:
    """Bring back what was deleted last."""
    return trash.restore_model(ctx, actor, name)


@router.get("/trash")
def list_trash(
    ctx: Ctx, actor: Caller, window: Window, model: FullName | None = None
) -> Page[Trashed]:
    return trash.list_trash(ctx, actor, ModelName.parse(model) if model else None, window)
