"""Users and namespaces, and changes to what someone else has changed meanwhile."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from modelyard.client import Client
from modelyard.errors import Conflict
from tests.support.corpus import model_bytes
from tests.support.programs import TOKEN
from tests.support.registry import M, problem

MLP = model_bytes("mlp")
RULE = {"issuer": "ci", "claims": {"sub": "x"}}
RECORDS = {
    "/users/new": ({"admin": False}, {"admin": True}),
    "/namespaces/new": ({"open": True}, {"open": False}),
    "/namespaces/team/members/admin": ({"role": "reader"}, {"role": "writer"}),
    "/namespaces/team/groups/staff": ({"role": "reader"}, {"role": "writer"}),
    "/namespaces/team/trust-rules/main": (RULE, RULE | {"role": "reader"}),
    "/issuers/new": ({"url": "https://127.0.0.1/a"}, {"url": "https://127.0.0.1/b"}),
}
NEW = {"If-None-Match": "*"}


def seen(registry, path):
    return {"If-Match": registry.get(path).raise_for_status().headers["ETag"]}


def test_a_change_applies_only_to_the_state_that_was_seen(registry):
    registry.call("PUT", "/namespaces/team")
    registry.call("PUT", "/issuers/ci", url="https://127.0.0.1")
    for path, (first, second) in RECORDS.items():
        problem(registry.get(path), 404)
        problem(registry.put(path, json=first, headers={"If-Match": "*"}), 412)
        assert registry.put(path, json=first, headers=NEW).status_code == 200
        old = seen(registry, path)
        problem(registry.put(path, json=second, headers=NEW), 412)
        assert registry.put(path, json=second, headers=old).status_code == 200
        problem(registry.put(path, json=first, headers=old), 412)
        problem(registry.delete(path, headers=old), 412)
        assert second.items() <= registry.read(path).items()
        assert registry.delete(path, headers=seen(registry, path)).status_code == 204
        problem(registry.get(path), 404)

    path = f"/tokens/{registry.call('POST', '/tokens')['id']}"
    problem(registry.delete(path, headers={"If-Match": '"other"'}), 412)
    assert registry.delete(path, headers=seen(registry, path)).status_code == 204


def test_of_several_who_add_the_same_user_one_succeeds(registry):
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda _: registry.put("/users/sam", headers=NEW), range(6))
        assert sorted(answer.status_code for answer in answers) == [200] + [412] * 5


@pytest.mark.parametrize("email", ["sam@example.com", None])
def test_a_namesake_does_not_take_over_an_account(registry, email):
    before = registry.call("PUT", "/users/sam", admin=True, email=email)
    with Client(registry.url, TOKEN) as client:
        for name in ("Sam", "sam"):
            with pytest.raises(Conflict, match="sam exists already"):
                client.set_user(name, email="other.sam@example.com")
        for fields in ({"admin": False}, {}):
            with pytest.raises(Conflict, match="sam exists already"):
                client.set_user("Sam", **fields)
        assert registry.read("/users/sam") == before
        assert client.set_user("Sam", existing=True, email="S@example.com").email == "s@example.com"
        assert client.set_user("Sam", email="s@example.com").admin
        assert client.set_user("sam", email=None).email is None


def test_users_are_searched_by_name_and_email(registry):
    registry.call("PUT", "/users/build_bot")
    registry.call("PUT", "/users/sam", email="s.builder@example.com")
    for search, names in {
        " BUILD ": ["build_bot", "sam"],
        "sam example": ["sam"],
        "d_": ["build_bot"],
        "%": [],
    }.items():
        assert [user["name"] for user in registry.items("/users", search=search)] == names


def test_only_a_push_or_its_own_put_makes_a_namespace(registry):
    registry.call("PUT", "/issuers/ci", url="https://127.0.0.1")
    for method, path, body in (
        ("PUT", "/namespaces/taem/members/admin", {"role": "reader"}),
        ("PUT", "/namespaces/taem/groups/staff", {"role": "reader"}),
        ("PUT", "/namespaces/taem/trust-rules/main", RULE),
        ("PUT", "/namespaces/taem/gates/prod", {}),
        ("PUT", "/namespaces/taem/retention", {"keep_last": 1}),
        ("POST", "/namespaces/taem/webhooks", {"url": "http://127.0.0.1:1"}),
        ("POST", "/tokens", {"namespace": "taem"}),
    ):
        assert "no namespace taem" in problem(registry.request(method, path, json=body), 404)
    registry.publish(MLP)
    assert [each["name"] for each in registry.items("/namespaces")] == ["team"]


def test_a_removed_namespace_leaves_nothing_but_the_numbers_that_it_used(registry):
    registry.publish(MLP)
    maintainer = registry.user("keeper", "maintainer")
    narrowed = registry.with_token(registry.call("POST", "/tokens", namespace="team")["token"])
    registry.call("PUT", "/issuers/ci", url="https://127.0.0.1")
    registry.call("PUT", "/namespaces/team", open=True, quota="1GB")
    registry.call("PUT", "/namespaces/team/trust-rules/main", **RULE)
    registry.call("PUT", "/namespaces/team/groups/staff", role="reader")
    registry.call("PUT", "/namespaces/team/gates/prod", approvals=1)
    registry.call("PATCH", M, description="For the old team only")
    problem(maintainer.delete("/namespaces/team"), 403)
    for step in (("DELETE", f"{M}/versions/1"), ("POST", f"{M}/versions/1/purge")):
        assert "holds versions" in problem(registry.delete("/namespaces/team"), 409)
        registry.call(*step)
    registry.call("DELETE", "/namespaces/team")
    assert registry.items("/namespaces") == maintainer.items("/namespaces") == []
    problem(narrowed.get("/me"), 401)

    assert registry.publish(MLP, alias="prod")["number"] == 2
    assert (registry.read("/namespaces/team")["quota"], registry.read(M)["description"]) == (
        None,
        "",
    )
    problem(maintainer.get(M), 404)
    for kind in ("members", "groups", "trust-rules", "gates"):
        assert registry.items(f"/namespaces/team/{kind}") == []
    newcomer = registry.user("newcomer", "maintainer")
    assert "old team" in str(registry.items("/events"))
    assert "old team" not in str(seen := newcomer.items("/events"))
    assert {event["version"] for event in seen} == {None, 2}
