"""A request id, a log line and metrics for every request."""

import logging
import os
import re
import secrets
import time

import prometheus_client as prometheus
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from modelyard.logs import request_id

log = logging.getLogger("modelyard.requests")

_GIVEN_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 300)

# Labelled by route, never by model: /metrics is open, and names are private.
_REQUESTS = prometheus.Counter("modelyard_requests", "Requests", ["route", "status"])
_SECONDS = prometheus.Histogram(
    "modelyard_request_seconds", "Time to answer", ["route"], buckets=_BUCKETS
)
_RECEIVED = prometheus.Counter("modelyard_received_bytes", "Bytes of request bodies")
_SENT = prometheus.Counter("modelyard_sent_bytes", "Bytes of response bodies")


class Observer:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = next((value for name, value in scope["headers"] if name == b"x-request-id"), b"")
        identity = given.decode() if _GIVEN_ID.fullmatch(given) else secrets.token_hex(8)
        request_id.set(identity)
        started, status, received, sent = time.perf_counter(), 500, 0, 0

        async def counted_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            return message

        async def counted_send(message: Message) -> None:
            nonlocal status, sent
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", identity.encode())]
            sent += len(message.get("body", b""))
            await send(message)

        try:
            await self._app(scope, counted_receive, counted_send)
        finally:
            seconds, route = (
                time.perf_counter() - started,
                getattr(scope.get("route"), "name", "none"),
            )
            _REQUESTS.labels(route, status).inc()
            _SECONDS.labels(route).observe(seconds)
            for counter, count in ((_RECEIVED, received), (_SENT, sent)):
                if count:
                    counter.inc(count)
            # Without the query string, which can hold a sign-in code.
            fields = {"method": scope["method"], "path": scope["path"], "status": status}
            caller = scope.get("state", {}).get("caller")
            fields |= {"ms": round(seconds * 1000, 1), "actor": caller and caller.name}
            fields["client"] = (scope.get("client") or ("",))[0]
            log.info("request", extra={"fields": fields})


def exposition() -> bytes:
    """The sums over all workers, which share a folder of counters."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return prometheus.generate_latest()
    registry = prometheus.CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return prometheus.generate_latest(registry)
