from fastapi import APIRouter, Response
from pydantic import Field

from modelyard.api.dependencies import (
    NAMESPACE,
    Caller,
    Ctx,
    NamespaceName,
    PlainName,
    Strict,
    Text,
    Window,
    whole,
)
from modelyard.api.preconditions import Expected, tagged
from modelyard.domain.access import Issuer, NewToken, Role, TrustRule
from modelyard.domain.paging import Page
from modelyard.services.access import trust

router = APIRouter(tags=["CI identity"])


class IssuerIn(Strict):
    url: Text


class TrustRuleIn(Strict):
    issuer: PlainName
    audience: Text = "modelyard"
    claims: dict[Text, Text] = Field(max_length=50)
    role: Role = Role.WRITER


class ExchangeIn(Strict):
    namespace: NamespaceName
    token: str = Field(max_length=20_000)


@router.post("/auth/oidc", status_code=201)
def exchange_token(ctx: Ctx, body: ExchangeIn) -> NewToken:
    """Exchange a CI job's OIDC token, once for each namespace, for a token of that namespace."""
    return trust.exchange(ctx, body.namespace, body.token.strip())


@router.get("/issuers")
def list_issuers(ctx: Ctx, actor: Caller, window: Window) -> Page[Issuer]:
    return trust.list_issuers(ctx, actor, window)


@router.get("/issuers/{issuer}")
def get_issuer(ctx: Ctx, actor: Caller, issuer: PlainName, response: Response) -> Issuer:
    return tagged(response, trust.get_issuer(ctx, actor, issuer))


@router.put("/issuers/{issuer}")
def set_issuer(
    ctx: Ctx, actor: Caller, issuer: PlainName, body: IssuerIn, expected: Expected
) -> Issuer:
    return trust.set_issuer(ctx, actor, Issuer(issuer, body.url), expected)


@router.delete("/issuers/{issuer}", status_code=204)
def remove_issuer(ctx: Ctx, actor: Caller, issuer: PlainName, expected: Expected) -> None:
    trust.remove_issuer(ctx, actor, issuer, expected)


@router.get(NAMESPACE + "/trust-rules")
def list_trust_rules(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Page[TrustRule]:
    return whole(trust.list_rules(ctx, actor, namespace))


@router.get(NAMESPACE + "/trust-rules/{rule}")
def get_trust_rule(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, rule: PlainName, response: Response
) -> TrustRule:
    return tagged(response, trust.get_rule(ctx, actor, namespace, rule))


@router.put(NAMESPACE + "/trust-rules/{rule}")
def set_trust_rule(
    ctx: Ctx,
    actor: Caller,
    namespace: NamespaceName,
    rule: PlainName,
    body: TrustRuleIn,
    expected: Expected,
) -> TrustRule:
    return trust.set_rule(ctx, actor, namespace, TrustRule(rule, **body.model_dump()), expected)


@router.delete(NAMESPACE + "/trust-rules/{rule}", status_code=204)
def remove_trust_rule(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, rule: PlainName, expected: Expected
) -> None:
    trust.remove_rule(ctx, actor, namespace, rule, expected)
