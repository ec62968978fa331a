"""All that api/protocol.py assumes of uvicorn's internals. Run these before raising its bound."""

import os
from contextlib import suppress

import pytest

from tests.support.programs import wait_until
from tests.support.registry import M, raw_request, running


@pytest.fixture
def impatient(local_settings):
    local_settings.client_timeout = 1
    with running(local_settings) as registry:
        yield registry


def test_a_client_that_never_finishes_its_headers_is_dropped(impatient):
    with raw_request(impatient.url, "GET /healthz HTTP/1.1\r\nHost") as unfinished:
        assert unfinished.recv(100) == b""


def test_a_client_that_stops_reading_is_dropped(impatient):
    impatient.publish(os.urandom(40 << 20), format="opaque")
    memory = impatient.ctx.memory
    with raw_request(impatient.url, f"GET /api/v1{M}/versions/1/content HTTP/1.1\r\nAUTH\r\n\r\n"):
        wait_until(lambda: memory.sending.held)
        wait_until(lambda: memory.sending.held == memory.clients.held == 0, 10)


def test_headers_without_end_are_refused(local):
    with raw_request(local.url, "GET /healthz HTTP/1.1\r\nX: ") as connection:
        with suppress(ConnectionError):
            for _ in range(400):
                connection.sendall(b"x" * (1 << 16))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert local.get("/me", headers={"X": "x" * 1_100_000}).status_code == 400
