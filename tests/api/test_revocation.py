"""Access ends when it is taken away."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import SecretStr
from typer.testing import CliRunner

from modelyard.cli import users as user_commands
from modelyard.errors import InvalidSetup, Unauthenticated
from modelyard.runtime.context import Context
from modelyard.services.access import tokens
from modelyard.services.upkeep import startup
from tests.support.corpus import model_bytes
from tests.support.programs import TOKEN
from tests.support.registry import M


def made_by(maker, **body):
    return maker.with_token(maker.call("POST", "/tokens", **body)["token"])


def token_id(client):
    return client.read("/me")["token_id"]


def works(*clients):
    return [client.get("/me").status_code == 200 for client in clients]


def revoked(registry):
    events = registry.items("/events", type="token.revoked")
    return sorted((event["data"]["id"], event["data"]["user"]) for event in events)


def second_admin(registry):
    registry.call("PUT", "/users/boss", admin=True)
    return made_by(registry, user="boss")


def test_tokens_end_with_the_token_that_made_them(registry):
    first = registry.user("person")
    child, sibling = made_by(first), made_by(registry, user="person")
    grandchild = made_by(child)
    ids = [token_id(each) for each in (first, child, grandchild)]
    assert [each["id"] for each in first.items(f"/tokens/{ids[0]}/dependents")] == ids[1:]
    sibling.call("DELETE", f"/tokens/{ids[0]}")
    assert works(first, child, grandchild, sibling) == [False, False, False, True]
    assert revoked(registry) == [(each, "person") for each in ids]


def test_a_request_that_was_let_in_before_the_revocation_makes_no_token(registry):
    made = registry.call("POST", "/tokens")
    actor = tokens.verify(registry.ctx, made["token"], "")
    registry.call("DELETE", f"/tokens/{made['id']}")
    with pytest.raises(Unauthenticated):
        tokens.create(registry.ctx, actor, "", None, None, None, None)


def test_no_token_slips_through_a_revocation(registry):
    maker = registry.user("person")
    path = f"/tokens/{token_id(maker)}"
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(
            lambda n: registry.delete(path) if n == 12 else maker.post("/tokens"), range(30)
        )
        assert {answer.status_code for answer in answers} <= {201, 204, 401}
    assert registry.items("/tokens", user="person") == []


def test_a_removed_user_takes_along_their_approvals_and_the_tokens_they_gave(registry, monkeypatch):
    registry.publish(model_bytes("mlp"))
    boss, bystander = second_admin(registry), registry.user("service")
    given = made_by(boss, user="service")
    ended = [(token_id(boss), "boss"), (token_id(given), "service")]
    boss.call("POST", f"{M}/versions/1/approvals")
    assert len(registry.items(f"{M}/versions/1/approvals")) == 1

    monkeypatch.setenv("MODELYARD_URL", registry.url)
    monkeypatch.setenv("MODELYARD_TOKEN", TOKEN)
    said = CliRunner().invoke(user_commands.app, ["users", "rm", "boss", "--dry-run", "--json"])
    assert [(each["id"], each["user"]) for each in json.loads(said.stdout)["revoked"]] == ended
    assert works(boss, given) == [True, True]
    assert "service" in CliRunner().invoke(user_commands.app, ["users", "rm", "boss"]).stdout

    assert works(boss, given, bystander) == [False, False, True]
    assert revoked(registry) == ended
    assert registry.items(f"{M}/versions/1/approvals") == []


def test_a_former_admin_loses_the_tokens_they_made_for_others(registry):
    boss = second_admin(registry)
    own, given = made_by(boss), made_by(boss, user="admin")
    registry.call("PUT", "/users/boss", admin=False)
    assert works(boss, own, given) == [True, True, False]


@pytest.mark.parametrize("keep", [False, True])
def test_a_new_admin_token_ends_what_the_old_one_made_unless_told(registry, keep):
    service = registry.user("service")
    tokens.ensure_admin_token(registry.ctx, renew=True, keep=keep)
    assert works(registry, service) == [False, keep]


@pytest.mark.parametrize("weak", ["a", "change-me-please", "a" * 40])
def test_an_admin_token_that_could_be_guessed_is_refused(local_settings, weak):
    local_settings.admin_token = SecretStr(weak)
    with closing(Context(local_settings)) as ctx, pytest.raises(InvalidSetup, match="guessed"):
        startup.prepare(ctx)


def test_a_weak_token_from_before_is_replaced_when_none_is_configured(local_settings, monkeypatch):
    local_settings.admin_token = SecretStr("a")
    with closing(Context(local_settings)) as ctx:
        with monkeypatch.context() as earlier:
            earlier.setattr(tokens, "_guessable", lambda _: False)
            startup.prepare(ctx)
        local_settings.admin_token = None
        assert startup.prepare(ctx)
        assert tokens.verify(ctx, local_settings.token_file.read_text().strip(), "").admin
        with pytest.raises(Unauthenticated):
            tokens.verify(ctx, "a", "")


def test_a_shortened_expiry_is_said(local):
    person = local.user("person", expires_at="2100-01-01")
    asked = ({}, {"expires_at": "2101-01-01"}, {"expires_at": "2099-01-01"})
    made = [person.call("POST", "/tokens", **body) for body in asked]
    assert [(each["expires_at"][:4], each["shortened"]) for each in made] == [
        ("2100", True),
        ("2100", True),
        ("2099", False),
    ]
