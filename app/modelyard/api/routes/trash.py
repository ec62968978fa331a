from fastapi import APIRouter
from pydantic import Field

from modelyard.api.dependencies import (
    MODEL,
    NAMESPACE,
    VERSION,
    Caller,
    Ctx,
    FullName,
    Name,
    NamespaceName,
    Ref,
    Strict,
    Window,
    whole,
)
from modelyard.domain.names import MAX_NUMBER, ModelName
from modelyard.domain.paging import Page
from modelyard.domain.retention import Expiring, Retention
from modelyard.domain.trash import Trashed
from modelyard.domain.versions import Model, Version
from modelyard.services.versions import retention, trash

router = APIRouter(tags=["Trash and retention"])


class RetentionIn(Strict):
    keep_last: int | None = Field(None, ge=1, le=MAX_NUMBER)
    keep_days: int | None = Field(None, ge=1, le=36_500)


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


@router.get(NAMESPACE + "/retention")
def list_retention(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Page[Retention]:
    return whole(retention.list_rules(ctx, actor, namespace))


@router.put(NAMESPACE + "/retention")
def set_retention(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, body: RetentionIn, dry_run: bool = False
) -> Expiring:
    return Expiring(
        retention.set_rule(ctx, actor, namespace, body.keep_last, body.keep_days, dry_run)
    )


@router.delete(NAMESPACE + "/retention", status_code=204)
def remove_retention(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> None:
    retention.remove_rule(ctx, actor, namespace)


@router.put(MODEL + "/retention")
def set_model_retention(
    ctx: Ctx, actor: Caller, name: Name, body: RetentionIn, dry_run: bool = False
) -> Expiring:
    return Expiring(retention.set_rule(ctx, actor, name, body.keep_last, body.keep_days, dry_run))


@router.delete(MODEL + "/retention", status_code=204)
def remove_model_retention(ctx: Ctx, actor: Caller, name: Name) -> None:
    retention.remove_rule(ctx, actor, name)
