import socket

import pytest

from modelyard.services.events import deliveries, outbound
from tests.support.corpus import model_bytes
from tests.support.peers import Receiver
from tests.support.programs import Server, wait_until
from tests.support.registry import Api, problem

HOOKS = "/namespaces/team/webhooks"


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def subscribe_and_push(api, url):
    api.call("PUT", "/namespaces/team")
    hook = api.call("POST", HOOKS, url=url, types=["version.created"])
    api.publish(model_bytes("mlp"))
    return f"{HOOKS}/{hook['id']}/deliveries"


def latest(api, log, state):
    return wait_until(
        lambda: next((d for d in api.items(log)[:1] if d["state"] == state and d["attempts"]), None)
    )


def test_retries_end_and_a_redelivery_keeps_the_id(registry, receiver, monkeypatch):
    monkeypatch.setattr(deliveries, "RETRY_SECONDS", (0, 0))
    receiver.status, receiver.headers = 307, {"Location": f"{receiver.url}/elsewhere"}
    log = subscribe_and_push(registry, receiver.url)
    failed = latest(registry, log, "failed")
    assert (
        [attempt["status"] for attempt in failed["attempts"]]
        == [307] * len(receiver.requests)
        == [307] * 3
    )

    receiver.status = 204
    registry.call("POST", f"{log}/{failed['id']}/redeliver")
    assert latest(registry, log, "delivered")["event"] == failed["event"]
    assert len({headers["webhook-id"] for headers, _ in receiver.requests}) == 1


def test_a_delivery_that_is_due_outlives_a_kill(environment, receiver):
    receiver.status = 500
    with (
        Server(environment | {"MODELYARD_WEBHOOK_NETWORKS": "127.0.0.1"}) as server,
        Api(server.url) as api,
    ):
        log = subscribe_and_push(api, receiver.url)
        latest(api, log, "pending")
        server.kill()
        receiver.status = 200
        server.start()
        assert latest(api, log, "delivered")["attempts"][-1]["status"] == 200


@pytest.mark.parametrize(
    "address",
    [
        *(
            "127.0.0.1",
            "10.1.2.3",
            "192.168.0.1",
            "169.254.1.1",
            "100.64.0.1",
            "0.0.0.0",
            "224.0.0.1",
        ),
        *("::1", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::7f00:1", "2002:a00:1::"),
    ],
)
def test_which_addresses_are_private(address):
    assert not outbound.is_allowed(address, [])
    assert outbound.is_allowed("1.2.3.4", [])


def test_loopback_is_refused_unless_it_is_allowed(local, receiver):
    local.ctx.settings.webhook_networks = []
    port = receiver.url.rpartition(":")[2]
    for host in ("127.0.0.1", "localhost", "2130706433"):
        assert "private" in problem(local.post(HOOKS, json={"url": f"http://{host}:{port}"}), 400)
    for url in ("file:///x", f"http://user:secret@127.0.0.1:{port}", "http://127.0.0.1:99999"):
        assert "must be http" in problem(local.post(HOOKS, json={"url": url}), 400)


def test_the_address_is_checked_again_when_it_is_used(local, receiver, monkeypatch):
    local.ctx.settings.webhook_networks = []
    resolve, answers = socket.getaddrinfo, [None]

    def rebinding(host, *arguments, **options):
        if host == "hook.test" and answers:
            raise socket.gaierror(answers.pop())
        return resolve("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", rebinding)
    log = subscribe_and_push(local, receiver.url.replace("127.0.0.1", "hook.test"))
    assert "private" in latest(local, log, "pending")["attempts"][0]["error"]
    assert receiver.requests == []


def test_a_waiting_delivery_can_be_sent_again_at_once(local, receiver, monkeypatch):
    monkeypatch.setattr(deliveries, "RETRY_SECONDS", (3600,))
    receiver.status = 500
    log = subscribe_and_push(local, receiver.url)
    waiting = latest(local, log, "pending")
    receiver.status = 200
    local.call("POST", f"{log}/{waiting['id']}/redeliver")
    latest(local, log, "delivered")
    assert [(each["state"], each["due_at"]) for each in local.items(log)] == [
        ("delivered", None),
        ("failed", None),
    ]
