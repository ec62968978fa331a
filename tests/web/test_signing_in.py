import re

import httpx
import pytest

from modelyard.catalog import tables
from modelyard.domain import clock
from tests.support.corpus import model_bytes
from tests.support.peers import IdentityProvider
from tests.support.programs import TOKEN, Server
from tests.support.registry import M, problem, running


def csrf(response):
    return re.search(r'name="csrf" value="(\w+)"', response.text)[1]


def sign_in(visitor, token=TOKEN, **fields):
    return visitor.post(
        "/sign-in", data={"token": token, "csrf": csrf(visitor.get("/sign-in"))} | fields
    )


@pytest.fixture
def visitor(registry):
    with httpx.Client(base_url=registry.url) as client:
        yield client


def test_the_cookie_is_guarded_and_changes_need_the_pages_token(registry, visitor):
    assert sign_in(visitor, csrf="guess").status_code == 403
    assert sign_in(visitor, "wrong").status_code == 401
    entered = sign_in(visitor, next="//elsewhere.example")
    assert entered.headers["location"] == "/elsewhere.example"
    assert re.search("HttpOnly.*SameSite=lax", entered.headers["set-cookie"])
    home = visitor.get("/")
    assert "default-src 'none'" in home.headers["content-security-policy"]
    problem(visitor.put("/api/v1/users/x"), 403)
    assert (
        visitor.put(
            "/api/v1/users/x", headers={"X-CSRF-Token": visitor.get("/session").json()["csrf"]}
        ).status_code
        == 200
    )
    problem(registry.with_token(visitor.cookies["modelyard"]).get("/me"), 401)

    kept = httpx.Cookies(visitor.cookies)
    visitor.post("/sign-out", headers={"X-CSRF-Token": visitor.get("/session").json()["csrf"]})
    visitor.cookies = kept
    assert visitor.get("/").status_code == 303


def test_a_browser_has_its_tokens_rights_and_ends_with_it(registry, visitor):
    registry.publish(model_bytes("mlp"), "/models/secret/base")
    registry.publish(model_bytes("mlp"), parent="secret/base@1")
    made = registry.call("POST", "/tokens", namespace="team", role="reader")
    sign_in(visitor, made["token"])
    for path in ("/", M, f"{M}/versions/1", "/namespaces", "/namespaces/team", "/audit", "/trash"):
        assert "secret" not in visitor.get(path).raise_for_status().text
    assert visitor.get("/models/secret/base").status_code == 404
    assert visitor.get("/users").status_code == 403
    registry.call("DELETE", f"/tokens/{made['id']}")
    assert visitor.get(M).status_code == 303

    sign_in(visitor)
    assert "secret/base@1" in visitor.get(M).text
    with registry.ctx.db.write() as tx:
        tx.execute(tables.sign_ins.update().values(expires_at=clock.now()))
    assert visitor.get(M).status_code == 303


def test_the_link_that_the_server_prints_works_once():
    with Server() as server, httpx.Client(follow_redirects=True) as first:
        link = re.search(r"http\S+code=(\S+)", server.log())
        assert httpx.get(server.url, headers={"Cookie": f"modelyard={link[1]}"}).status_code == 303
        assert "Push the first model" in first.get(link[0]).text
        assert httpx.get(link[0]).status_code == 401
        assert server.log().count(link[1]) == 1


def test_a_single_sign_on_must_come_back_with_this_browsers_state(local_settings):
    with (
        IdentityProvider() as provider,
        running(local_settings.model_copy(update={"oidc_issuer": provider.url})) as registry,
        httpx.Client(base_url=registry.url) as browser,
    ):
        registry.call("PUT", "/users/member", subject="one")
        provider.person = {"sub": "one"}
        at_provider = browser.get("/sign-in/provider").headers["location"]
        back = httpx.URL(browser.get(at_provider).headers["location"])
        flow = httpx.Cookies(browser.cookies)
        assert browser.get(back.copy_set_param("state", "another")).status_code == 401
        assert httpx.get(back).status_code == 401
        browser.cookies = flow
        assert browser.get(back).status_code == 303
