import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from modelyard.app import create_app
from modelyard.catalog import tables
from modelyard.domain import clock
from tests.support.corpus import model_bytes
from tests.support.programs import Server, wait_until
from tests.support.registry import Api, M, problem, running

MLP = model_bytes("mlp")
OPERATIONS = [
    (operation["operationId"], method.upper(), path.removeprefix("/api/v1"))
    for path, item in create_app().openapi()["paths"].items()
    for method, operation in item.items()
    if path.startswith("/api/v1") and path != "/api/v1/auth/oidc"
]
PARAMETERS = {"namespace": "team", "name": "net", "alias": "prod", "user": "someone", "path": "x"}
BODIES = {
    "set_alias": {"version": 1},
    "edit_model": {"description": ""},
    "set_member": {"role": "reader"},
    "set_group": {"role": "reader"},
    "set_issuer": {"url": "https://127.0.0.1"},
    "set_trust_rule": {"issuer": "ci", "claims": {"sub": "x"}},
    "create_webhook": {"url": "http://127.0.0.1:1"},
    "set_retention": {"keep_last": 1},
    "set_model_retention": {"keep_last": 1},
}
FOR_WRITERS = {
    *("push", "reweight", "quantize", "edit_model", "edit_version", "set_alias", "roll_back"),
    *("remove_alias", "approve", "withdraw_approval", "create_model"),
    *("begin_upload", "put_chunk", "put_packed_chunk", "commit_upload", "cancel_upload"),
}
MAINTAINERS_READ = {
    *("list_members", "get_member", "list_groups", "get_group"),
    *("list_trust_rules", "get_trust_rule", "list_webhooks", "get_webhook", "list_deliveries"),
}
FOR_ADMINS = {
    *("list_users", "get_user", "set_user", "remove_user", "list_user_dependents"),
    *("set_issuer", "remove_issuer"),
}


def attempt(client, name, method, path, /, **parameters):
    filled = re.sub(r"\{(\w+)\}", lambda found: (PARAMETERS | parameters).get(found[1], "1"), path)
    body = None if method in ("GET", "DELETE") else BODIES.get(name, {})
    return client.request(
        method, filled, json=body, params={"from": 1} if name == "get_diff" else None
    )


def test_every_route_of_a_namespace_takes_its_role(local):
    local.publish(MLP, alias="prod")
    outsider = local.user("outsider", "maintainer", "other")
    clients = {role: local.user(role, role) for role in ("reader", "writer")}
    narrowed = local.with_token(local.call("POST", "/tokens", role="reader")["token"])
    for name, method, path in OPERATIONS:
        if "{namespace}" not in path:
            continue
        hidden, absent = (
            attempt(outsider, name, method, path, namespace=n) for n in ("team", "none")
        )
        assert problem(hidden, 404) == problem(absent, 404).replace("none", "team"), name
        reads = method == "GET" and name not in MAINTAINERS_READ
        for client, allowed in (
            (clients["reader"], reads),
            (narrowed, reads),
            (clients["writer"], reads or name in FOR_WRITERS),
        ):
            status = attempt(client, name, method, path).status_code
            assert status in ((200, 201, 204, 400, 404, 409, 422) if allowed else (403,)), name


def test_no_other_route_tells_of_a_private_namespace(registry):
    registry.publish(MLP, "/models/other/open")
    registry.publish(MLP, alias="prod", parent="other/open@1")
    registry.publish(model_bytes("lenet"))
    registry.publish(MLP, "/models/other/child", parent="team/net@1")
    registry.delete(f"{M}/versions/2")
    outsider = registry.user("outsider", "maintainer", "other")
    for name, method, path in OPERATIONS:
        if name in FOR_ADMINS:
            problem(attempt(outsider, name, method, path), 403)
        elif method == "GET":
            for model in ("open", "child"):
                response = attempt(outsider, name, method, path, namespace="other", name=model)
                assert response.status_code < 500, name
                assert b"team" not in response.content, name
    assert (
        outsider.items("/versions", namespace="team")
        == outsider.items("/events", namespace="team")
        == []
    )
    assert outsider.read("/namespaces/other/usage")["versions"] == 2
    problem(outsider.get("/models/other/open/diff", params={"from": "team/net@1"}), 404)
    problem(outsider.push(MLP, "/models/other/open", parent="team/net@1"), 404)
    assert registry.items("/models/other/child/versions/1/parents") == [
        {"model": "team/net", "number": 1}
    ]


def test_an_open_namespace_can_be_read_by_all_who_are_signed_in(registry):
    registry.publish(MLP)
    registry.call("PUT", "/namespaces/elsewhere")
    visitor = registry.user("visitor")
    narrowed = registry.with_token(
        registry.call("POST", "/tokens", user="visitor", namespace="elsewhere")["token"]
    )
    registry.call("PUT", "/namespaces/team", open=True)
    assert visitor.get(f"{M}/versions/1/content").content == MLP
    assert len(visitor.items("/versions")) == len(visitor.items("/models")) == 1
    assert {event["type"] for event in visitor.items("/events")} == {"version.created"}
    problem(visitor.push(MLP), 403)
    problem(narrowed.get(M), 404)


def test_tokens_are_narrowed_expire_and_show_their_use(registry):
    registry.publish(MLP)
    soon = datetime.now(UTC) + timedelta(hours=1)
    person = registry.user("person", "writer", expires_at=soon.isoformat())
    made = person.call("POST", "/tokens", name="laptop", namespace="team", role="maintainer")
    assert datetime.fromisoformat(made["expires_at"]) == soon
    narrowed = registry.with_token(made["token"])
    problem(narrowed.delete(M), 403)
    problem(narrowed.post("/tokens"), 403)
    problem(person.post("/tokens", json={"user": "admin"}), 403)
    problem(person.delete("/tokens/1"), 404)
    wait_until(lambda: person.items("/tokens")[0]["last_used_at"])

    with registry.ctx.db.write() as tx:
        tx.execute(tables.tokens.update().filter_by(id=made["id"]).values(expires_at=clock.now()))
    assert "expired" in problem(narrowed.get(M), 401)
    registry.call("DELETE", "/users/person")
    problem(person.get(M), 401)


def test_a_revoked_token_stops_at_once_on_every_replica(settings):
    with running(settings) as one, running(settings) as other:
        made = one.call("POST", "/tokens")
        client = other.with_token(made["token"])
        assert client.get("/models").status_code == 200
        one.call("DELETE", f"/tokens/{made['id']}")
        problem(client.get("/models"), 401)


def test_an_admin_who_lost_the_token_makes_a_new_one():
    with Server({"MODELYARD_ADMIN_TOKEN": ""}) as server:
        file = server.folder / "modelyard-data/admin-token"
        lost = file.read_text().strip()
        subprocess.run(
            [sys.executable, "-m", "modelyard", "admin", "token"], cwd=server.folder, check=True
        )
        with Api(server.url, file.read_text().strip()) as api:
            assert api.read("/me")["admin"]
            problem(api.with_token(lost).get("/me"), 401)


def test_guessing_is_slowed_without_locking_out_good_tokens(local):
    local.read("/me")
    assert {local.with_token("stale").get("/me").status_code for _ in range(70)} == {401}
    answers = [
        local.get("/me", headers={"Authorization": f"Bearer {n}"}).status_code for n in range(70)
    ]
    assert answers == [401] * 59 + [429] * 11
    assert local.read("/me")["name"] == "admin"


def test_events_cannot_be_changed(registry):
    for change in (tables.events.delete(), tables.events.update().values(actor="other")):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"), registry.ctx.db.write() as tx:
            tx.execute(change)
