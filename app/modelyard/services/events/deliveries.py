"""Sends the outbox as Standard Webhooks: at least once, with retries that back off."""

import base64
import hmac
import http.client
from datetime import timedelta

from pydantic_core import to_json

from modelyard import __version__
from modelyard.catalog import events, store_link, webhooks
from modelyard.catalog.webhooks import Due
from modelyard.domain.clock import now
from modelyard.domain.events import Attempt
from modelyard.errors import InvalidRequest
from modelyard.runtime.context import Context, logging_failure
from modelyard.services.events import outbound

RETRY_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000, 86_400)
CLAIM_TIME = timedelta(seconds=3 * outbound.TIMEOUT_SECONDS)
SENDERS = 8


class Dispatcher:
    """Each webhook has at most one sender in a process, so a dead receiver holds up no other."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._busy: set[int] = set()

    def dispatch(self) -> None:
        while len(self._busy) < SENDERS and (due := self._claim(busy=list(self._busy))):
            self._busy.add(due.webhook_id)
            self._ctx.senders.submit(self._drain, due)

    def _claim(self, busy: list[int], only: int | None = None) -> Due | None:
        while not self._ctx.stopping.is_set():
            with self._ctx.db.read() as db:
                due = webhooks.next_due(db, busy, only)
            if due is None:
                break
            with self._ctx.db.write() as tx:
                if webhooks.claim(tx, due.id, CLAIM_TIME):
                    return due
        return None

    def _drain(self, first: Due) -> None:
        due: Due | None = first
        with logging_failure("sending a webhook"):
            while due and self._send(due):
                due = self._claim([], first.webhook_id)
        self._busy.discard(first.webhook_id)

    def _send(self, due: Due) -> bool:
        ctx = self._ctx
        with ctx.db.read() as db:
            event, origin = events.get(db, due.event_id), store_link.get(db).store_id[:8]
        body = to_json({"type": event.type, "timestamp": event.time, "data": event})
        # The same for each attempt, so that receivers can drop repeats. A restored catalog gives
        # ids out again; the time tells those events apart.
        message_id = f"msg_{origin}_{event.id}_{int(event.time.timestamp())}"
        started, status, error = now(), None, None
        try:
            headers = _headers(due.secret, message_id, int(started.timestamp()), body)
            status = outbound.post(due.url, body, headers, ctx.settings.webhook_networks)
        except (OSError, http.client.HTTPException, InvalidRequest) as failure:
            error = f"{type(failure).__name__}: {failure}"[:300]

        delivered = status is not None and 200 <= status < 300
        waits = () if delivered or status == 410 else RETRY_SECONDS[len(due.attempts) :]
        again = now() + timedelta(seconds=waits[0]) if waits else None
        state = "delivered" if delivered else "pending" if again else "failed"
        with ctx.db.write() as tx:
            webhooks.note_attempt(tx, due, Attempt(started, status, error), state, again)
        return delivered


def _headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "Content-Type": "application/json",
        "User-Agent": f"Modelyard/{__version__}",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
