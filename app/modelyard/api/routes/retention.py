from fastapi import APIRouter
from pydantic import Field

from modelyard.api.dependencies import (
    MODEL,
    NAMESPACE,
    Caller,
    Ctx,
    Name,
    NamespaceName,
    Strict,
    whole,
)
from modelyard.domain.names import MAX_NUMBER
from modelyard.domain.paging import Page
from modelyard.domain.retention import Expiring, Retention
from modelyard.services.versions import retention

router = APIRouter(tags=["Trash and retention"])


class RetentionIn(Strict):
    keep_last: int | None = Field(None, ge=1, le=MAX_NUMBER)
    keep_days: int | None = Field(None, ge=1, le=36_500)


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
