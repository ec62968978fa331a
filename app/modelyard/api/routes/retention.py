from typing import Annotated

from fastapi import APIRouter, Query, Response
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
from modelyard.api.preconditions import Expected, tagged
from modelyard.domain.names import MAX_NUMBER
from modelyard.domain.paging import Page
from modelyard.domain.retention import Expiring, Retention
from modelyard.services.versions import retention

router = APIRouter(tags=["Trash and retention"])

Future = Annotated[bool, Query(description="Also if the model does not exist yet.")]


class RetentionIn(Strict):
    keep_last: int | None = Field(None, ge=1, le=MAX_NUMBER)
    keep_days: int | None = Field(None, ge=1, le=36_500)


@router.get(NAMESPACE + "/retention")
def list_retention(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, response: Response
) -> Page[Retention]:
    """The rules of the namespace and of its models. The ETag is that of the namespace's own."""
    rules = retention.list_rules(ctx, actor, namespace)
    if own := next((rule for rule in rules if rule.model is None), None):
        tagged(response, own)
    return whole(rules)


@router.put(NAMESPACE + "/retention")
def set_retention(
    ctx: Ctx,
    actor: Caller,
    namespace: NamespaceName,
    body: RetentionIn,
    expected: Expected,
    dry_run: bool = False,
) -> Expiring:
    return Expiring(
        retention.set_rule(ctx, actor, namespace, body.keep_last, body.keep_days, dry_run, expected)
    )


@router.delete(NAMESPACE + "/retention", status_code=204)
def remove_retention(ctx: Ctx, actor: Caller, namespace: NamespaceName, expected: Expected) -> None:
    retention.remove_rule(ctx, actor, namespace, expected)


@router.get(MODEL + "/retention")
def get_model_retention(ctx: Ctx, actor: Caller, name: Name, response: Response) -> Retention:
    return tagged(response, retention.get_rule(ctx, actor, name))


@router.put(MODEL + "/retention")
def set_model_retention(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    body: RetentionIn,
    expected: Expected,
    dry_run: bool = False,
    future: Future = False,
) -> Expiring:
    return Expiring(
        retention.set_rule(
            ctx, actor, name, body.keep_last, body.keep_days, dry_run, expected, future=future
        )
    )


@router.delete(MODEL + "/retention", status_code=204)
def remove_model_retention(ctx: Ctx, actor: Caller, name: Name, expected: Expected) -> None:
    retention.remove_rule(ctx, actor, name, expected)
