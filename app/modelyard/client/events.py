"""The audit log and webhooks."""

from collections.abc import Iterator, Sequence
from typing import Any

from modelyard.client.base import Connection
from modelyard.domain.events import Delivery, Event, NewWebhook, Webhook


class Events(Connection):
    def events(self, **filters: Any) -> Iterator[Event]:
        """With the filters of `GET /events`, newest first."""
        return self.http.items(Event, "/events", **filters)

    def webhooks(self, namespace: str) -> Iterator[Webhook]:
        return self.http.items(Webhook, f"{self._namespace(namespace)}/webhooks")

    def create_webhook(self, namespace: str, url: str, types: Sequence[str] = ()) -> NewWebhook:
        return self.http.call(
            NewWebhook,
            "POST",
            f"{self._namespace(namespace)}/webhooks",
            body={"url": url, "types": types},
        )

    def remove_webhook(self, namespace: str, webhook_id: int) -> None:
        self._delete(f"{self._namespace(namespace)}/webhooks", webhook_id)

    def deliveries(self, namespace: str, webhook_id: int) -> Iterator[Delivery]:
        return self.http.items(
            Delivery, f"{self._namespace(namespace)}/webhooks/{webhook_id}/deliveries"
        )

    def redeliver(self, namespace: str, webhook_id: int, delivery_id: int) -> Delivery:
        path = (
            f"{self._namespace(namespace)}/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver"
        )
        return self.http.call(Delivery, "POST", path)
