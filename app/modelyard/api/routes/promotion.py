from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BeforeValidator, Field, StrictInt

from modelyard.api.dependencies import (
    MODEL,
    NAMESPACE,
    VERSION,
    AliasName,
    Caller,
    Ctx,
    Name,
    NamespaceName,
    Ref,
    Strict,
    Text,
    Time,
    Window,
    whole,
)
from modelyard.domain.names import parse_ref
from modelyard.domain.paging import Page
from modelyard.domain.promotion import Approval, Gate, Move, Promotion, Rules, parse_metric_rule
from modelyard.services.aliases import approvals, gates, moves

router = APIRouter(tags=["Aliases and gates"])

ALIAS = MODEL + "/aliases/{alias}"


class RollbackIn(Strict):
    expected: StrictInt | None = Field(
        None, description="If given, where the alias must be now; null for not set."
    )
    reason: Text = ""
    override: bool = Field(
        False, description="Pass a gate that fails. For maintainers, with a reason."
    )
    dry_run: bool = False

    def request(self, alias: str, dry_run: bool) -> moves.Request:
        expected = self.expected if "expected" in self.model_fields_set else ...
        return moves.Request(alias, expected, self.reason, self.override, dry_run or self.dry_run)


class AliasIn(RollbackIn):
    version: StrictInt | str = Field(description="Any ref.")


def _read_metric_rules(body: Any) -> Any:
    """A rule may be written as on the command line."""
    if isinstance(body, dict) and isinstance(given := body.get("metrics"), list):
        return body | {
            "metrics": [parse_metric_rule(r) if isinstance(r, str) else r for r in given]
        }
    return body


RulesIn = Annotated[Rules, BeforeValidator(_read_metric_rules)]


class ApprovalIn(Strict):
    comment: Text = ""


@router.put(ALIAS)
def set_alias(
    ctx: Ctx, actor: Caller, name: Name, alias: AliasName, body: AliasIn, dry_run: bool = False
) -> Promotion:
    """Point an alias at a version that passes its gates."""
    return moves.promote(
        ctx, actor, name, parse_ref(str(body.version)), body.request(alias, dry_run)
    )


@router.post(ALIAS + "/rollback")
def roll_back(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    body: RollbackIn | None = None,
    dry_run: bool = False,
) -> Promotion:
    """Return an alias to the version that had it before."""
    return moves.roll_back(ctx, actor, name, (body or RollbackIn()).request(alias, dry_run))


@router.get(ALIAS)
def get_alias(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    at: Annotated[Time | None, Query(description="Ask where it was at this time.")] = None,
) -> Move:
    """The move that put the alias where it is."""
    return moves.look_up(ctx, actor, name, alias, at)


@router.delete(ALIAS, status_code=204)
def remove_alias(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    expected: int | None = None,
    reason: Text = "",
) -> None:
    moves.remove(
        ctx, actor, name, moves.Request(alias, ... if expected is None else expected, reason)
    )


@router.get(MODEL + "/history")
def list_moves(
    ctx: Ctx, actor: Caller, name: Name, window: Window, alias: AliasName | None = None
) -> Page[Move]:
    """The moves of a model's aliases, newest first."""
    return moves.history(ctx, actor, name, alias, window)


@router.get(MODEL + "/gates")
def list_model_gates(ctx: Ctx, actor: Caller, name: Name) -> Page[Gate]:
    """The model's own gates, and those of its namespace. All of them hold."""
    return whole(gates.list_gates(ctx, actor, name))


@router.put(MODEL + "/gates/{alias}")
def set_model_gate(ctx: Ctx, actor: Caller, name: Name, alias: AliasName, rules: RulesIn) -> Gate:
    return gates.set_gate(ctx, actor, name, alias, rules)


@router.delete(MODEL + "/gates/{alias}", status_code=204)
def remove_model_gate(ctx: Ctx, actor: Caller, name: Name, alias: AliasName) -> None:
    gates.remove_gate(ctx, actor, name, alias)


@router.get(NAMESPACE + "/gates")
def list_gates(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Page[Gate]:
    return whole(gates.list_gates(ctx, actor, namespace))


@router.put(NAMESPACE + "/gates/{alias}")
def set_gate(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, alias: AliasName, rules: RulesIn
) -> Gate:
    return gates.set_gate(ctx, actor, namespace, alias, rules)


@router.delete(NAMESPACE + "/gates/{alias}", status_code=204)
def remove_gate(ctx: Ctx, actor: Caller, namespace: NamespaceName, alias: AliasName) -> None:
    gates.remove_gate(ctx, actor, namespace, alias)


@router.get(VERSION + "/approvals")
def list_approvals(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> Page[Approval]:
    return whole(approvals.list_approvals(ctx, actor, name, ref))


@router.post(VERSION + "/approvals")
def approve(
    ctx: Ctx, actor: Caller, name: Name, ref: Ref, body: ApprovalIn | None = None
) -> Page[Approval]:
    return whole(approvals.approve(ctx, actor, name, ref, body.comment if body else ""))


@router.delete(VERSION + "/approvals", status_code=204)
def withdraw_approval(ctx: Ctx, actor: Caller, name: Name, ref: Ref) -> None:
    approvals.withdraw_approval(ctx, actor, name, ref)
