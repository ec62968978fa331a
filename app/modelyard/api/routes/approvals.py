from fastapi import APIRouter

from modelyard.api.dependencies import (
    VERSION,
    Caller,
    Ctx,
    Name,
    Ref,
    Strict,
    Text,
    whole,
)
from modelyard.api.preconditions import Expected
from modelyard.domain.gates import Approval
from modelyard.domain.paging import Page
from modelyard.services.aliases import approvals

router = APIRouter(tags=["Aliases and gates"])


class ApprovalIn(Strict):
    comment: Text = ""


@router.get(VERSION + "/approvals")
def list_approvals(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> Page[Approval]:
    return whole(approvals.list_approvals(ctx, actor, name, ref))


@router.post(VERSION + "/approvals")
def approve(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    ref: Ref,
    expected: Expected,
    body: ApprovalIn | None = None,
) -> Page[Approval]:
    return whole(approvals.approve(ctx, actor, name, ref, body.comment if body else "", expected))


@router.delete(VERSION + "/approvals", status_code=204)
def withdraw_approval(ctx: Ctx, actor: Caller, name: Name, ref: Ref, expected: Expected) -> None:
    approvals.withdraw_approval(ctx, actor, name, ref, expected)
