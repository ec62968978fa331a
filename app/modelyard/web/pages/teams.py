"""Namespaces, users and tokens, and what is set on them."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import NAMESPACE, Caller, Ctx, Id, NamespaceName, Text
from modelyard.domain.access import Role
from modelyard.domain.events import EventType
from modelyard.domain.gates import Rules
from modelyard.domain.paging import Window
from modelyard.services.access import groups, namespaces, tokens, users
from modelyard.services.aliases import gates
from modelyard.services.events import webhooks
from modelyard.web.address import ROWS
from modelyard.web.rendering import render

router = APIRouter()

_OF_THE_SERVER = ("user.", "issuer.", "catalog.", "token.created", "token.revoked")
_SENT = [name for name in get_args(EventType) if not name.startswith(_OF_THE_SERVER)]


@router.get("/namespaces")
def namespaces_page(ctx: Ctx, actor: Caller, request: Request, cursor: str = "") -> Response:
    page = namespaces.list_namespaces(ctx, actor, Window(ROWS, cursor))
    return render(request, "namespaces", actor, page=page)


@router.get(NAMESPACE)
def namespace_page(
    ctx: Ctx, actor: Caller, request: Request, namespace: NamespaceName, cursor: str = ""
) -> Response:
    whose = ctx, actor, namespace
    shown = {"team": namespaces.get_namespace(*whose), "gates": gates.list_gates(*whose)}
    if actor.has(Role.MAINTAINER, namespace):
        shown["members"] = namespaces.list_members(*whose, Window(ROWS, cursor))
        shown["groups"] = groups.list_groups(*whose)
        shown["hooks"] = webhooks.list_webhooks(*whose, Window()).items
    sso = bool(ctx.settings.oidc_issuer)
    return render(request, "namespace", actor, no_rules=Rules(), types=_SENT, sso=sso, **shown)


@router.get(NAMESPACE + "/webhooks/{webhook}")
def webhook_page(
    ctx: Ctx,
    actor: Caller,
    request: Request,
    namespace: NamespaceName,
    webhook: Id,
    cursor: str = "",
) -> Response:
    which = ctx, actor, namespace, webhook
    page, events = webhooks.list_deliveries_with_events(*which, Window(ROWS, cursor))
    hook = webhooks.get_webhook(*which)
    return render(request, "webhook", actor, team=namespace, hook=hook, page=page, events=events)


@router.get("/users")
def users_page(
    ctx: Ctx, actor: Caller, request: Request, q: Text = "", cursor: str = ""
) -> Response:
    page = users.list_users(ctx, actor, Window(ROWS, cursor), q)
    return render(request, "users", actor, page=page)


@router.get("/tokens")
def tokens_page(ctx: Ctx, actor: Caller, request: Request, cursor: str = "") -> Response:
    page = tokens.list_tokens(ctx, actor, None, Window(ROWS, cursor))
    return render(request, "tokens", actor, page=page)
