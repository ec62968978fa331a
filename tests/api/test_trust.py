import time
from datetime import datetime

import jwt
import pytest

from modelyard.services.access import oidc
from tests.support.corpus import model_bytes
from tests.support.peers import Issuer
from tests.support.registry import problem


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


def exchange(registry, token, namespace="team"):
    return registry.with_token(None).post(
        "/auth/oidc", json={"namespace": namespace, "token": token}
    )


def test_a_token_is_exchanged_once_and_only_for_its_namespace(registry, issuer):
    token = issuer.trusted_by(registry).token()
    ci = registry.with_token(exchange(registry, token).json()["token"])
    assert "used before" in problem(exchange(registry, token), 401)
    assert ci.publish(model_bytes("mlp"))["created_by"] == "ci:team/main"
    problem(ci.push(model_bytes("mlp"), "/models/other/net"), 404)
    problem(ci.get("/namespaces/team/members"), 403)
    registry.call("DELETE", "/namespaces/team/trust-rules/main")
    problem(ci.get("/models"), 401)


def test_one_token_serves_in_each_namespace_that_trusts_it(registry, issuer):
    token = issuer.trusted_by(registry).token()
    registry.call("PUT", "/namespaces/base")
    rule = {"issuer": "ci", "claims": {"repository": "acme/net"}, "role": "reader"}
    registry.call("PUT", "/namespaces/base/trust-rules/main", **rule)
    statuses = [exchange(registry, token, name).status_code for name in ("base", "team") * 2]
    assert statuses == [201, 201, 401, 401]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PUT", "/namespaces/team/trust-rules/main", {"issuer": "ci", "claims": {"sub": "other"}}),
        ("PUT", "/issuers/ci", {"url": "https://127.0.0.1"}),
        ("DELETE", "/issuers/ci", {}),
    ],
)
def test_a_login_ends_with_the_trust_that_gave_it(registry, issuer, method, path, body):
    made = exchange(registry, issuer.trusted_by(registry).token()).json()
    ci = registry.with_token(made["token"])
    issuer.trusted_by(registry)
    assert ci.items("/models") == []
    registry.call(method, path, **body)
    problem(ci.get("/models"), 401)
    [event] = registry.items("/events", type="token.revoked")
    assert (event["data"]["id"], event["data"]["user"]) == (made["id"], "ci:team/main")


@pytest.mark.parametrize(
    ("rule", "ref_type", "protected", "status"),
    [
        ({}, "branch", "true", 201),
        ({}, "tag", "false", 403),
        ({}, "tag", "true", 201),
        ({"ref_type": "tag"}, "tag", "false", 201),
    ],
)
def test_a_gitlab_tag_does_not_pass_for_a_branch(local, issuer, rule, ref_type, protected, status):
    job = {"project_path": "acme/net", "ref": "main"}
    issuer.trusted_by(local, claims=job | rule)
    token = issuer.token(**job, ref_type=ref_type, ref_protected=protected)
    assert exchange(local, token).status_code == status


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"repository": "acme/other"}, 403),
        ({"ref": "refs/pull/1/merge"}, 403),
        ({"repository": None}, 403),
        ({"aud": "another-service"}, 403),
        ({"exp": int(time.time()) - 3600}, 401),
        ({"iss": "http://127.0.0.1:1"}, 401),
    ],
)
def test_claims_must_match(local, issuer, claims, status):
    problem(exchange(local, issuer.trusted_by(local).token(**claims)), status)


def test_the_signature_must_be_the_issuers(local, issuer, monkeypatch):
    claims = jwt.decode(issuer.trusted_by(local).token(), options={"verify_signature": False})
    header = {"kid": issuer.key_id}
    for key, algorithm in ((Issuer().key, "ES256"), (None, "none"), ("x" * 32, "HS256")):
        problem(exchange(local, jwt.encode(claims, key, algorithm, header)), 401)
    problem(exchange(local, "not a token"), 401)

    monkeypatch.setattr(oidc, "_REFRESH_SECONDS", 0)
    issuer.rotate()
    assert exchange(local, issuer.token()).status_code == 201


@pytest.mark.parametrize(
    "claims", [{}, {"ref": "refs/heads/main"}, {"repository": "*/net"}, {"sub": "repo:*"}]
)
def test_a_rule_that_trusts_everyone_is_refused(local, issuer, claims):
    issuer.trusted_by(local)
    problem(
        local.put("/namespaces/team/trust-rules/wide", json={"issuer": "ci", "claims": claims}), 400
    )


@pytest.mark.parametrize(("job_hours", "hours"), [(0.1, 1), (5, 5), (100, 24)])
def test_a_login_lasts_as_long_as_the_job_may(local, issuer, job_hours, hours):
    token = issuer.trusted_by(local).token(exp=int(time.time() + 3600 * job_hours))
    end = datetime.fromisoformat(exchange(local, token).json()["expires_at"])
    assert end.timestamp() - time.time() == pytest.approx(3600 * hours, abs=300)


def test_other_spellings_of_an_issuer_fetch_no_keys(local, issuer):
    assert exchange(local, issuer.trusted_by(local).token()).status_code == 201
    issuer.answer = lambda *_: (500, {}, None)
    assert exchange(local, issuer.token(iss=f"{issuer.url}///")).status_code == 201
