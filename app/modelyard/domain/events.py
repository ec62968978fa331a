"""The audit log, and the webhooks that pass it on."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

EventType = Literal[
    "version.created",
    "version.edited",
    "version.approved",
    "version.approval_withdrawn",
    "version.trashed",
    "version.restored",
    "version.purged",
    "version.inspected",
    "model.created",
    "model.edited",
    "model.deleted",
    "alias.moved",
    "alias.removed",
    "gate.set",
    "gate.removed",
    "retention.set",
    "retention.removed",
    "namespace.created",
    "namespace.edited",
    "namespace.removed",
    "member.set",
    "member.removed",
    "group.set",
    "group.removed",
    "trust_rule.set",
    "trust_rule.removed",
    "webhook.created",
    "webhook.removed",
    "webhook.redelivered",
    "token.created",
    "token.exchanged",
    "token.revoked",
    "user.set",
    "user.removed",
    "issuer.set",
    "issuer.removed",
    "catalog.rebuilt",
    "damage.found",
]

SYSTEM = "(modelyard)"
"""The actor of what the server does by itself. No user can have this name."""


@dataclass(frozen=True, slots=True)
class Event:
    id: int
    time: datetime
    type: str
    actor: str
    namespace: str | None
    model: str | None
    version: int | None
    data: dict[str, Any]


@dataclass(frozen=True, slots=True)
class EventFilter:
    namespace: str | None = None
    model: str | None = None
    version: int | None = None
    type: str | None = None
    actor: str | None = None
    user: str | None = None
    """The person concerned, such as the one whose role changed."""
    after: datetime | None = None
    before: datetime | None = None


@dataclass(frozen=True, slots=True)
class Webhook:
    id: int
    url: str
    types: list[str]
    """Empty for all."""
    created_at: datetime


@dataclass(frozen=True, slots=True)
class NewWebhook(Webhook):
    secret: str
    """Shown only this once."""


@dataclass(frozen=True, slots=True)
class Attempt:
    time: datetime
    status: int | None
    error: str | None


@dataclass(frozen=True, slots=True)
class Delivery:
    id: int
    event: int
    state: Literal["pending", "delivered", "failed"]
    due_at: datetime | None
    attempts: list[Attempt]

    @property
    def outcome(self) -> str | None:
        """Of the last attempt."""
        return next((each.error or str(each.status) for each in reversed(self.attempts)), None)
