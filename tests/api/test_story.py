from standardwebhooks import Webhook

from tests.support.exports import classifier
from tests.support.peers import Issuer, Receiver
from tests.support.programs import wait_until
from tests.support.registry import M, problem


def test_from_a_ci_job_to_production_and_back(registry):
    lead, reviewer = registry.user("lead", "maintainer"), registry.user("reviewer", "writer")
    with Issuer() as issuer, Receiver() as receiver:
        issuer.trusted_by(registry)
        hook = lead.call(
            "POST", "/namespaces/team/webhooks", url=receiver.url, types=["alias.moved"]
        )
        lead.call("PUT", "/namespaces/team/gates/prod", compatible=True, approvals=1)
        stranger = registry.with_token(None)
        ci = registry.with_token(
            stranger.call("POST", "/auth/oidc", namespace="team", token=issuer.token())["token"]
        )

        for model in (classifier(), classifier("float[1, 40] x"), classifier(seed=1)):
            ci.publish(model.SerializeToString(), commit="abc123")
        assert "approvals: 0 of 1" in problem(ci.move(1), 409, "gate_failed")
        for number in (1, 2, 3):
            reviewer.call("POST", f"{M}/versions/{number}/approvals")
        assert ci.move(1, expected=None).json()["moved"]
        assert "from batch x 40 to 1x40" in problem(ci.move(2), 409, "gate_failed")
        assert ci.move(3, expected=1, reason="better").json()["moved"]
        assert lead.call("POST", f"{M}/aliases/prod/rollback", reason="latency")["version"] == 1
        assert registry.read(f"{M}/versions/prod")["number"] == 1

        wait_until(lambda: len(receiver.requests) == 3)
    payloads = [
        Webhook(hook["secret"]).verify(body, headers) for headers, body in receiver.requests
    ]
    assert [(p["type"], p["data"]["version"]) for p in payloads] == [
        ("alias.moved", n) for n in (1, 3, 1)
    ]
    history = [
        (m["actor"], m["previous"], m["version"], m["reason"]) for m in lead.items(f"{M}/history")
    ]
    assert history == [
        ("lead", 3, 1, "latency"),
        ("ci:team/main", 1, 3, "better"),
        ("ci:team/main", None, 1, ""),
    ]
    approvals = lead.items("/events", type="version.approved", model="team/net")
    assert [(event["actor"], event["version"]) for event in approvals] == [
        ("reviewer", n) for n in (3, 2, 1)
    ]
