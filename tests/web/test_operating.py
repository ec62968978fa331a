import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.messages import distinct_model
from tests.support.peers import Receiver
from tests.support.programs import wait_until
from tests.web.conftest import control, mistake, press, sign_in, unfold


def test_a_delivery_that_got_500_is_sent_again(page, site):
    with Receiver() as receiver:
        receiver.status = 500
        sign_in(page, site, site.space)
        adding = unfold(page, "Add a webhook")
        adding.get_by_label("URL").fill(receiver.url)
        for type in ("version.created", "alias.moved"):
            adding.get_by_label(type).check()
        press(page, "Add the webhook", "whsec_")
        (hook,) = site.items(f"{site.space}/webhooks")
        assert hook["types"] == ["alias.moved", "version.created"]
        for number in range(1, 7):
            site.add(distinct_model(number))
        log = f"{site.space}/webhooks/{hook['id']}/deliveries"
        wait_until(lambda: site.items(log)[-1]["attempts"])

        press(page, "Deliveries")
        rows = page.locator(".list > li")
        expect(rows).to_have_count(6)
        expect(rows.last).to_contain_text(
            re.compile(rf"version.created\s+{site.name}@1.*answered 500.*Next try", re.S)
        )
        receiver.status, oldest = 200, site.items(log)[-1]
        press(page, "Send again")
        wait_until(lambda: site.items(log)[0]["state"] == "delivered")
        assert site.items(log)[0]["event"] == oldest["event"]


def test_the_trash(page, site):
    keeper = site.colleague("keeper", "maintainer")
    for number, name in enumerate(("net", "net", "other", "other")):
        site.add(distinct_model(number), name)
    keeper.call("DELETE", f"/models/{site.team}/other/versions/1")
    sign_in(page, keeper, site.model)
    press(page, "Delete the model", f"Move every version of {site.name}")
    names = page.locator("td.long")
    expect(names).to_have_text([f"{site.name}@2", f"{site.name}@1", f"{site.team}/other@1"])
    expect(page.locator("tbody tr").first).to_contain_text(f"by keeper.{site.team}")
    page.get_by_label("Name contains").fill("NET")
    press(page, "Filter")
    expect(names).to_have_count(2)
    press(page, "Restore all")
    assert len(site.items(f"{site.model}/versions")) == 2

    page.allowed.append("404")
    page.goto(f"{site.url}/models/{site.team}/other/versions/1")
    press(page, "Restore")
    press(page, "Delete this version", f"{site.team}/other@1")
    press(page, "Purge", f"Destroy {site.team}/other@1 for good")
    expect(page.get_by_text("The trash is empty")).to_be_visible()


def test_the_audit_log_and_the_timeline(page, site):
    site.colleague("writer", "writer").publish(distinct_model(1), site.model)
    site.call("POST", f"{site.model}/versions/1/approvals")
    site.call("PUT", f"{site.space}/gates/prod", approvals=1)
    site.call("PUT", f"{site.space}/gates/prod", approvals=2)
    site.promote(1, override=True, reason="Urgent")
    site.call("PUT", f"{site.space}/members/writer.{site.team}", role="reader")
    sign_in(page, site, f"{site.model}/timeline")
    expect(page.locator(".timeline")).to_contain_text(
        re.compile(r"Urgent.*Approved by admin\s*overridden approvals: 1 of 2", re.S)
    )

    events = page.locator(".events > li")
    page.goto(f"{site.url}/audit?namespace={site.team}&type=gate.set")
    expect(events.first.locator(".details li")).to_have_text(["alias prod", "approvals 1 → 2"])
    page.goto(f"{site.url}/audit")
    page.get_by_label("Person concerned").fill(f"writer.{site.team}")
    press(page, "Filter")
    expect(events.first).to_contain_text("role writer → reader")
    expect(events.filter(has_text="alias.moved")).to_have_count(0)
    page.get_by_label("Before").fill("2020-01-01")
    press(page, "Filter")
    expect(events).to_have_text("No event matches.")


def test_users_and_the_last_maintainer(page, site):
    name = f"keeper.{site.team}"
    site.colleague("keeper", "maintainer")
    site.call("POST", "/tokens", user=name, name="laptop")
    site.call("PUT", f"/users/mail.{site.team}", email=f"{site.team}@example.com")
    sign_in(page, site, "/users")
    page.get_by_label("Search users").fill(f"{site.team}@EXAMPLE")
    press(page, "Search")
    expect(page.locator(".list > li")).to_have_count(1)
    unfold(page, "Change mail").get_by_label("Email").fill("")
    press(page, "Save")
    assert site.read(f"/users/mail.{site.team}")["email"] is None

    page.goto(site.url + site.space)
    page.get_by_label(f"Role of {name}", exact=True).select_option("reader")
    press(page, "Change the role", "This is the last maintainer")
    assert site.items(f"{site.space}/members") == [{"user": name, "role": "reader"}]
    page.goto(f"{site.url}/users?q={name}")
    press(page, f"Remove {name}", f"laptop ({name})")


def test_tokens(page, site):
    page.allowed.append("404")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    soon = (datetime.now(UTC) + timedelta(days=2)).isoformat()
    person = site.colleague("person", "writer", expires_at=soon)
    sign_in(page, person, "/tokens")
    page.get_by_label("Only in namespace").fill("nowhere")
    control(page, "Create a token").click()
    assert "no namespace nowhere" in mistake(page.get_by_label("Only in namespace"))

    page.get_by_label("Only in namespace").fill(site.team)
    page.get_by_label("Expires").fill("2099-01-01")
    control(page, "Create a token").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("sooner than you asked")
    control(page, "Copy").click()
    expect(control(page, "Copied")).to_be_visible()
    made = site.with_token(page.evaluate("navigator.clipboard.readText()"))
    assert made.read("/me")["only_namespace"] == site.team
    press(page, "Done")
    assert len(person.items("/tokens")) == 2
    press(page, "Revoke", "You are signed in with it")
    assert "/sign-in" in page.url


def test_only_what_the_sign_in_may_do_is_offered(page, site):
    for number in (1, 2):
        site.add(distinct_model(number), alias="prod")
    site.call("PUT", f"{site.space}/gates/prod", protected=True)
    changes = page.locator(
        "main :is([data-api], [action$=promote], [href*='/upload'], [href*=promote])"
    )
    narrowed = site.with_token(site.call("POST", "/tokens", role="reader")["token"])
    sign_in(page, narrowed)
    for path in ("/", site.model, f"{site.model}/versions/1", site.space, "/namespaces", "/trash"):
        page.goto(site.url + path)
        assert changes.count() == 0, path

    sign_in(page, site.colleague("writer", "writer"), site.model)
    expect(page.locator("#aliases")).not_to_contain_text(re.compile("Roll back|Remove"))
    page.goto(f"{site.url}{site.model}/versions/1")
    assert page.locator("#movable option").evaluate_all("all => all.map(o => o.value)") == [
        "staging"
    ]
    press(page, "Promote @1")
    press(page, "Promote to @1")
    assert site.read(site.model)["aliases"] == {"prod": 2, "staging": 1}
    press(page, "Remove staging", f"Remove the alias staging from {site.name}@1")
    assert site.read(site.model)["aliases"] == {"prod": 2}
