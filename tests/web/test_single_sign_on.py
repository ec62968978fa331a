from contextlib import ExitStack

import httpx
import pytest

from modelyard.catalog import tables
from modelyard.domain import clock
from tests.conftest import installed
from tests.support.corpus import model_bytes
from tests.support.peers import IdentityProvider
from tests.support.programs import OidcProvider, Server
from tests.support.registry import Api, M, problem, running

VERIFIED = {"email": "Member@example.com", "email_verified": True}
EXISTING = {"If-Match": "*"}


class Browser(httpx.Client):
    @property
    def me(self):
        return self.get("/api/v1/me").json()

    def make_token(self, **body):
        csrf = self.get("/session").json()["csrf"]
        return self.post("/api/v1/tokens", json=body, headers={"X-CSRF-Token": csrf}).json()[
            "token"
        ]


@pytest.fixture
def provider():
    with IdentityProvider() as peer:
        yield peer


@pytest.fixture
def registry(settings, provider):
    changes = {"oidc_issuer": provider.url, "oidc_admin_group": "platform"}
    with running(settings.model_copy(update=changes)) as live:
        live.call("PUT", "/users/member", email="member@example.com")
        live.call("PUT", "/namespaces/team")
        yield live


@pytest.fixture
def enter(registry, provider):
    """A browser that has been to the provider, which knows the person by these claims."""
    with ExitStack() as stack:

        def visit(sub="one", info=None, **claims):
            provider.person, provider.info = {"sub": sub} | claims, {"sub": sub} | (info or {})
            browser = stack.enter_context(Browser(base_url=registry.url, follow_redirects=True))
            browser.landed = browser.get("/sign-in/provider", params={"next": "/trash"})
            return browser

        yield visit


def test_only_a_token_for_this_sign_in_with_a_verified_address_is_taken(enter):
    for claims in (
        {"email_verified": False},
        {"email_verified": None},
        {"email": "other@example.com"},
        {"nonce": "x"},
        {"aud": "x"},
        {"email_verified": None, "info": {"email": "own@example.com", "email_verified": True}},
        {"email_verified": None, "info": VERIFIED | {"sub": "another"}},
    ):
        browser = enter(**VERIFIED | claims)
        assert (browser.landed.status_code, browser.me.get("name")) == (401, None), claims
    browser = enter(**VERIFIED)
    assert (browser.landed.url.path, browser.me["name"]) == ("/trash", "member")


@pytest.mark.parametrize(
    "claims",
    [{"info": VERIFIED}, {"xms_edov": True}],
    ids=["verified at userinfo, as by Okta", "domain verified, as by Entra ID"],
)
def test_other_ways_to_vouch_for_an_address(enter, claims):
    assert enter(email="member@example.com", **claims).me["name"] == "member"


def test_an_address_finds_a_user_once_and_then_the_subject_does(registry, enter):
    first = enter(**VERIFIED)
    assert enter(email="renamed@example.com").me["name"] == "member"
    assert "signs in as someone else" in enter("successor", **VERIFIED).landed.text

    assert registry.call("PUT", "/users/member", email=None)["subject"] is None
    assert first.me["code"] == enter(**VERIFIED).me["code"] == "unauthenticated"


def test_without_a_verified_address_an_admin_names_the_subject(registry, enter):
    assert "your subject, which is A1-b" in enter("A1-b", email="member@example.com").landed.text
    problem(registry.put("/users/member", json={"subject": "A1-b"}), 409)
    registry.put("/users/member", json={"subject": "A1-b"}, headers=EXISTING)
    assert enter("A1-b").me["name"] == "member"
    assert "has the subject" in problem(registry.put("/users/new", json={"subject": "A1-b"}), 409)


def test_a_group_gives_a_role_for_as_long_as_both_hold(registry, enter):
    registry.publish(model_bytes("mlp"))
    registry.call("PUT", "/namespaces/team/groups/Research/Computer vision", role="writer")
    registry.call("PUT", "/namespaces/team/groups/staff", role="reader")
    assert enter(groups=["sales"]).landed.status_code == 401

    browser = enter(email="member@example.com", groups=["/Research/Computer vision", "staff"])
    assert (browser.me["name"], browser.me["memberships"]) == ("member-2", {"team": "writer"})
    assert registry.read("/users/member-2")["email"] is None
    laptop = registry.with_token(browser.make_token())
    registry.call("DELETE", "/namespaces/team/groups/Research/Computer vision")
    assert laptop.read("/me")["memberships"] == {"team": "reader"}

    enter(groups=[])
    problem(laptop.get(M), 404)
    enter(info={"groups": "staff"})
    assert laptop.read(M)["latest"] == 1
    with registry.ctx.db.write() as tx:
        tx.execute(tables.users.update().values(groups_until=clock.now()))
    problem(laptop.get(M), 404)


def test_a_group_makes_admins(registry, enter):
    browser = enter(preferred_username="Zoë..Müller@example.com", groups=["platform"])
    assert (browser.me["name"], browser.me["admin"]) == ("zoe-muller", True)
    given = registry.with_token(browser.make_token(user="member"))
    assert not enter(groups=[]).me["admin"]
    assert not browser.me["admin"]
    problem(given.get("/me"), 401)


def test_with_a_real_provider():
    server, secret = Server(), "a secret: with + and %"
    with installed(lambda: OidcProvider(f"{server.url}/sign-in/callback", secret)) as provider:
        server.environment["MODELYARD_OIDC_ISSUER"] = provider.url
        server.environment["MODELYARD_OIDC_CLIENT_SECRET"] = secret

        def enter(login):
            with Browser(base_url=server.url, follow_redirects=True) as browser:
                page = browser.get("/sign-in/provider")
                for prompt in ("login", "consent"):
                    form = {"prompt": prompt, "login": login, "password": "any"}
                    page = browser.post(page.url, data=form)
                return browser.me.get("name"), browser.me.get("memberships")

        with server, Api(server.url) as api:
            api.call("PUT", "/users/member", email="added@example.com")
            api.call("PUT", "/namespaces/team")
            api.call("PUT", "/namespaces/team/groups/research", role="writer")
            assert enter("added") == ("member", {})
            assert enter("researcher") == ("researcher", {"team": "writer"})
            assert enter("stranger") == (None, None)
