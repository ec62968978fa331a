"""People, tokens, rules and webhooks. A `subject` is a namespace, or one `team/model`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

from modelyard.client.base import Connection
from modelyard.domain.access import (
    Actor,
    Issuer,
    Member,
    Namespace,
    NewToken,
    Token,
    TrustRule,
    Usage,
    User,
)
from modelyard.domain.events import Delivery, Event, NewWebhook, Webhook
from modelyard.domain.names import parse_name
from modelyard.domain.promotion import Gate, Rules
from modelyard.domain.retention import Expiring, Retention

T = TypeVar("T")


class Administration(Connection):
    def me(self) -> Actor:
        return self.http.call(Actor, "GET", "/me")

    def events(self, **filters: Any) -> Iterator[Event]:
        """With the filters of `GET /events`, newest first."""
        return self.http.items(Event, "/events", **filters)

    def users(self) -> Iterator[User]:
        return self.http.items(User, "/users")

    def set_user(self, user: str, **fields: Any) -> User:
        """The fields are `kind`, `admin` and `email`."""
        return self._put(User, "/users", user, fields)

    def remove_user(self, user: str) -> None:
        self._delete("/users", user)

    def tokens(self, user: str | None = None) -> Iterator[Token]:
        return self.http.items(Token, "/tokens", user=user)

    def create_token(
        self,
        name: str = "",
        user: str | None = None,
        namespace: str | None = None,
        role: str | None = None,
        expires_at: datetime | str | None = None,
    ) -> NewToken:
        body = {
            "name": name,
            "user": user,
            "namespace": namespace,
            "role": role,
            "expires_at": expires_at,
        }
        return self.http.call(NewToken, "POST", "/tokens", body=body)

    def revoke_token(self, token_id: int) -> None:
        self._delete("/tokens", token_id)

    def namespaces(self) -> Iterator[Namespace]:
        return self.http.items(Namespace, "/namespaces")

    def set_namespace(self, namespace: str, **fields: Any) -> Namespace:
        """The fields are `open` and `quota`."""
        return self._put(Namespace, "/namespaces", namespace, fields)

    def usage(self, namespace: str) -> Usage:
        return self.http.call(Usage, "GET", f"{self._namespace(namespace)}/usage")

    def members(self, namespace: str) -> Iterator[Member]:
        return self.http.items(Member, f"{self._namespace(namespace)}/members")

    def set_member(self, namespace: str, user: str, role: str) -> Member:
        return self._put(Member, f"{self._namespace(namespace)}/members", user, {"role": role})

    def remove_member(self, namespace: str, user: str) -> None:
        self._delete(f"{self._namespace(namespace)}/members", user)

    def issuers(self) -> Iterator[Issuer]:
        return self.http.items(Issuer, "/issuers")

    def set_issuer(self, name: str, url: str) -> Issuer:
        return self._put(Issuer, "/issuers", name, {"url": url})

    def remove_issuer(self, name: str) -> None:
        self._delete("/issuers", name)

    def trust_rules(self, namespace: str) -> Iterator[TrustRule]:
        return self.http.items(TrustRule, f"{self._namespace(namespace)}/trust-rules")

    def set_trust_rule(
        self,
        namespace: str,
        name: str,
        issuer: str,
        claims: Mapping[str, str],
        audience: str = "modelyard",
        role: str = "writer",
    ) -> TrustRule:
        body = {"issuer": issuer, "claims": claims, "audience": audience, "role": role}
        return self._put(TrustRule, f"{self._namespace(namespace)}/trust-rules", name, body)

    def remove_trust_rule(self, namespace: str, name: str) -> None:
        self._delete(f"{self._namespace(namespace)}/trust-rules", name)

    def gates(self, subject: str) -> Iterator[Gate]:
        return self.http.items(Gate, f"{self._subject(subject)}/gates")

    def set_gate(self, subject: str, alias: str, rules: Rules) -> Gate:
        return self._put(Gate, f"{self._subject(subject)}/gates", alias, rules)

    def remove_gate(self, subject: str, alias: str) -> None:
        self._delete(f"{self._subject(subject)}/gates", alias)

    def retention(self, namespace: str) -> Iterator[Retention]:
        return self.http.items(Retention, f"{self._namespace(namespace)}/retention")

    def set_retention(
        self,
        subject: str,
        keep_last: int | None = None,
        keep_days: int | None = None,
        *,
        dry_run: bool = False,
    ) -> Expiring:
        path, body = (
            f"{self._subject(subject)}/retention",
            {"keep_last": keep_last, "keep_days": keep_days},
        )
        return self.http.call(Expiring, "PUT", path, {"dry_run": dry_run}, body, repeatable=True)

    def remove_retention(self, subject: str) -> None:
        self._delete(self._subject(subject), "retention")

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

    def _put(self, kind: type[T], collection: str, name: str, body: object) -> T:
        return self.http.call(
            kind, "PUT", f"{collection}/{parse_name('name', name)}", body=body, repeatable=True
        )

    def _delete(self, collection: str, name: str | int) -> None:
        self.http.send("DELETE", f"{collection}/{parse_name('name', str(name))}")
