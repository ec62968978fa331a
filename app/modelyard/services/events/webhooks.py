"""Managing a namespace's webhooks."""

import base64
import secrets

from modelyard.catalog import events, webhooks
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Role
from modelyard.domain.events import Delivery, Event, NewWebhook, Webhook
from modelyard.domain.paging import Page, Window
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import Conflict, NotFound
from modelyard.runtime.context import Context
from modelyard.services.access import permissions
from modelyard.services.events import outbound

MAX_WEBHOOKS = 50


def create(ctx: Context, actor: Actor, namespace: str, url: str, types: list[str]) -> NewWebhook:
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.MAINTAINER, namespace)
    host = outbound.check_target(url, ctx.settings.webhook_networks)
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    with ctx.db.write() as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        if webhooks.page(tx, namespace_id, Window(MAX_WEBHOOKS - 1)).next_cursor:
            raise Conflict(f"a namespace can have at most {MAX_WEBHOOKS} webhooks")
        # Only the host: the rest of such a URL is often a secret.
        events.record(tx, "webhook.created", actor.name, namespace, host=host, types=types)
        return webhooks.add(tx, namespace_id, url, types, secret)


def remove(
    ctx: Context,
    actor: Actor,
    namespace: str,
    webhook_id: int,
    expected: Precondition = UNCONDITIONAL,
) -> None:
    with ctx.db.write() as tx:
        expected.check("the webhook", _require(tx, actor, namespace, webhook_id))
        webhooks.remove(tx, webhook_id)
        events.record(tx, "webhook.removed", actor.name, namespace, id=webhook_id)


def list_webhooks(ctx: Context, actor: Actor, namespace: str, window: Window) -> Page[Webhook]:
    with ctx.db.read() as db:
        return webhooks.page(
            db, permissions.namespace_id(db, actor, Role.MAINTAINER, namespace), window
        )


def list_deliveries(
    ctx: Context, actor: Actor, namespace: str, webhook_id: int, window: Window
) -> Page[Delivery]:
    with ctx.db.read() as db:
        _require(db, actor, namespace, webhook_id)
        return webhooks.delivery_page(db, webhook_id, window)


def get_webhook(ctx: Context, actor: Actor, namespace: str, webhook_id: int) -> Webhook:
    with ctx.db.read() as db:
        return _require(db, actor, namespace, webhook_id)


def list_deliveries_with_events(
    ctx: Context, actor: Actor, namespace: str, webhook_id: int, window: Window
) -> tuple[Page[Delivery], dict[int, Event]]:
    page = list_deliveries(ctx, actor, namespace, webhook_id, window)
    with ctx.db.read() as db:
        return page, webhooks.events_of(db, page.items)


def redeliver(
    ctx: Context, actor: Actor, namespace: str, webhook_id: int, delivery_id: int
) -> Delivery:
    """A delivery that is still being tried ends, and the new one takes its place."""
    with ctx.db.write() as tx:
        _require(tx, actor, namespace, webhook_id)
        if (earlier := webhooks.find_delivery(tx, webhook_id, delivery_id)) is None:
            raise NotFound(f"the webhook has no delivery {delivery_id}", missing="delivery")
        events.record(
            tx, "webhook.redelivered", actor.name, namespace, id=webhook_id, event=earlier.event
        )
        webhooks.give_up(tx, delivery_id)
        return webhooks.add_delivery(tx, webhook_id, earlier.event)


def _require(db: Connection, actor: Actor, namespace: str, webhook_id: int) -> Webhook:
    namespace_id = permissions.namespace_id(db, actor, Role.MAINTAINER, namespace)
    if (found := webhooks.find(db, namespace_id, webhook_id)) is None:
        raise NotFound(f"{namespace} has no webhook {webhook_id}", missing="webhook")
    return found
