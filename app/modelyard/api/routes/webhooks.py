from fastapi import APIRouter
from pydantic import Field

from modelyard.api.dependencies import (
    NAMESPACE,
    Caller,
    Ctx,
    Id,
    NamespaceName,
    Strict,
    Text,
    Window,
)
from modelyard.api.preconditions import Expected
from modelyard.domain.events import Delivery, EventType, NewWebhook, Webhook
from modelyard.domain.paging import Page
from modelyard.services.events import webhooks

router = APIRouter(tags=["Events and webhooks"])


WEBHOOK = NAMESPACE + "/webhooks/{webhook}"


class WebhookIn(Strict):
    url: Text
    types: list[EventType] = Field([], description="Empty for all.")


@router.get(NAMESPACE + "/webhooks")
def list_webhooks(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, window: Window
) -> Page[Webhook]:
    return webhooks.list_webhooks(ctx, actor, namespace, window)


@router.post(NAMESPACE + "/webhooks", status_code=201)
def create_webhook(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, body: WebhookIn
) -> NewWebhook:
    return webhooks.create(ctx, actor, namespace, body.url, sorted(set(body.types)))


@router.delete(WEBHOOK, status_code=204)
def remove_webhook(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, webhook: Id, expected: Expected
) -> None:
    webhooks.remove(ctx, actor, namespace, webhook, expected)


@router.get(WEBHOOK + "/deliveries")
def list_deliveries(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, webhook: Id, window: Window
) -> Page[Delivery]:
    return webhooks.list_deliveries(ctx, actor, namespace, webhook, window)


@router.post(WEBHOOK + "/deliveries/{delivery}/redeliver", status_code=201)
def redeliver(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, webhook: Id, delivery: Id
) -> Delivery:
    return webhooks.redeliver(ctx, actor, namespace, webhook, delivery)
