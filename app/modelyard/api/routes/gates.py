from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BeforeValidator

from modelyard.api.dependencies import (
    MODEL,
    NAMESPACE,
    AliasName,
    Caller,
    Ctx,
    Name,
    NamespaceName,
    whole,
)
from modelyard.api.preconditions import Expected, tagged
from modelyard.api.routes.retention import Future
from modelyard.domain.gates import Gate, Rules, parse_metric_rule
from modelyard.domain.paging import Page
from modelyard.services.aliases import gates

router = APIRouter(tags=["Aliases and gates"])


def _read_metric_rules(body: Any) -> Any:
    """A rule may be written as on the command line."""
    if isinstance(body, dict) and isinstance(given := body.get("metrics"), list):
        return body | {
            "metrics": [parse_metric_rule(r) if isinstance(r, str) else r for r in given]
        }
    return body


RulesIn = Annotated[Rules, BeforeValidator(_read_metric_rules)]


@router.get(MODEL + "/gates")
def list_model_gates(ctx: Ctx, actor: Caller, name: Name) -> Page[Gate]:
    """The model's own gates, and those of its namespace. All of them hold."""
    return whole(gates.list_gates(ctx, actor, name))


@router.get(MODEL + "/gates/{alias}")
def get_model_gate(
    ctx: Ctx, actor: Caller, name: Name, alias: AliasName, response: Response
) -> Gate:
    return tagged(response, gates.get_gate(ctx, actor, name, alias))


@router.put(MODEL + "/gates/{alias}")
def set_model_gate(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    rules: RulesIn,
    expected: Expected,
    future: Future = False,
) -> Gate:
    return gates.set_gate(ctx, actor, name, alias, rules, expected, future=future)


@router.delete(MODEL + "/gates/{alias}", status_code=204)
def remove_model_gate(
    ctx: Ctx, actor: Caller, name: Name, alias: AliasName, expected: Expected
) -> None:
    gates.remove_gate(ctx, actor, name, alias, expected)


@router.get(NAMESPACE + "/gates")
def list_gates(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Page[Gate]:
    return whole(gates.list_gates(ctx, actor, namespace))


@router.get(NAMESPACE + "/gates/{alias}")
def get_gate(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, alias: AliasName, response: Response
) -> Gate:
    return tagged(response, gates.get_gate(ctx, actor, namespace, alias))


@router.put(NAMESPACE + "/gates/{alias}")
def set_gate(
    ctx: Ctx,
    actor: Caller,
    namespace: NamespaceName,
    alias: AliasName,
    rules: RulesIn,
    expected: Expected,
) -> Gate:
    return gates.set_gate(ctx, actor, namespace, alias, rules, expected)


@router.delete(NAMESPACE + "/gates/{alias}", status_code=204)
def remove_gate(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, alias: AliasName, expected: Expected
) -> None:
    gates.remove_gate(ctx, actor, namespace, alias, expected)
