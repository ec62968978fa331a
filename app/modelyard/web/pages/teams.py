from typing import get_args

from fastapi import APIRouter, Request, Response

from modelyard.api.dependencies import NAMESPACE, Caller, Ctx, NamespaceName, Window
from modelyard.api.filters import EventQuery
from modelyard.domain import paging
from modelyard.domain.access import Role
from modelyard.domain.events import EventType
from modelyard.domain.promotion import Rules
from modelyard.services.access import namespaces, tokens, users
from modelyard.services.aliases import gates
from modelyard.services.events import audit, webhooks
from modelyard.services.versions import trash
from modelyard.web.forms import filters
from modelyard.web.rendering import render

router = APIRouter()


@router.get("/namespaces")
def namespaces_page(ctx: Ctx, actor: Caller, request: Request, window: Window) -> Response:
    return render(request, "namespaces", actor, page=namespaces.list_namespaces(ctx, actor, window))


@router.get(NAMESPACE)
def namespace_page(
    ctx: Ctx, actor: Caller, request: Request, namespace: NamespaceName, window: Window
) -> Response:
    team, members, hooks = namespaces.get_namespace(ctx, actor, namespace), None, []
    if actor.has(Role.MAINTAINER, namespace):
        members = namespaces.list_members(ctx, actor, namespace, window)
        hooks = [
            (hook, webhooks.list_deliveries(ctx, actor, namespace, hook.id, paging.Window(5)).items)
            for hook in webhooks.list_webhooks(ctx, actor, namespace, paging.Window()).items
        ]
    guards = {"gates": gates.list_gates(ctx, actor, namespace), "no_rules": Rules()}
    return render(request, "namespace", actor, team=team, members=members, hooks=hooks, **guards)


@router.get("/users")
def users_page(ctx: Ctx, actor: Caller, request: Request, window: Window) -> Response:
    return render(request, "users", actor, page=users.list_users(ctx, actor, window))


@router.get("/tokens")
def tokens_page(ctx: Ctx, actor: Caller, request: Request, window: Window) -> Response:
    return render(request, "tokens", actor, page=tokens.list_tokens(ctx, actor, None, window))


@router.get("/trash")
def trash_page(ctx: Ctx, actor: Caller, request: Request, window: Window) -> Response:
    return render(request, "trash", actor, page=trash.list_trash(ctx, actor, None, window))


@router.get("/audit")
def audit_page(ctx: Ctx, actor: Caller, request: Request) -> Response:
    query = filters(request, EventQuery)
    page = audit.list_events(ctx, actor, query.parse(), query.window)
    return render(request, "audit", actor, page=page, types=get_args(EventType))
