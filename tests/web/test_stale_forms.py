"""A change does what its author saw, or is refused."""

import pytest
from playwright.sync_api import expect

from tests.support.messages import distinct_model
from tests.web.conftest import control, mistake, press, sign_in, unfold


@pytest.fixture(autouse=True)
def _refusals(page):
    page.allowed += ["412", "409"]


def refused(page, name, confirming=False):
    control(page, name).click()
    if confirming:
        page.get_by_role("dialog").get_by_role("button").last.click()
    expect(page.locator("output").last).to_contain_text("has changed since you opened the page")


def test_a_rollback_goes_only_where_it_said(page, site):
    for number in (1, 2, 3):
        site.add(distinct_model(number), alias="prod" if number < 3 else "next")
    sign_in(page, site, site.model)
    press(page, "Roll back prod")
    site.promote(3)
    site.promote(2)
    refused(page, "Roll back to @1")
    assert site.read(site.model)["aliases"]["prod"] == 2


def test_an_override_waives_only_what_it_showed_and_never_by_enter(page, site):
    site.add(distinct_model(1), metric="f1=0.5")
    site.call("PUT", f"{site.space}/gates/prod", metrics=["f1>=0.9"])
    sign_in(page, site, f"{site.model}/promote?version=1&alias=prod")
    page.get_by_label("Reason").fill("Urgent")
    page.keyboard.press("Enter")
    control(page, "Override the gate").click()
    expect(page.get_by_role("dialog")).to_contain_text("although it fails: metric f1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    site.call("PUT", f"{site.space}/gates/prod", metrics=["f1>=0.9"], approvals=1)
    refused(page, "Override the gate", confirming=True)
    assert site.read(site.model)["aliases"] == {}

    page.reload()
    page.get_by_label("Reason").fill("Urgent")
    press(page, "Override the gate", "metric f1, approvals")
    assert site.read(site.model)["aliases"] == {"prod": 1}


def test_an_approval_is_of_what_was_shown_and_an_editor_is_told_of_its_end(page, site):
    author, version = site.colleague("author", "writer"), f"{site.model}/versions/1"
    author.publish(distinct_model(1), site.model, metric="f1=0.5")
    site.call("PUT", f"{site.space}/gates/prod", metrics=["f1>=0.1"], approvals=1)
    sign_in(page, site, version)
    author.call("PATCH", version, metrics={"f1": 0.99})
    refused(page, "Approve @1")
    assert site.items(f"{version}/approvals") == []
    page.reload()
    press(page, "Approve @1")

    sign_in(page, author, version)
    unfold(page, "Edit this version").get_by_label("Metrics").fill("f1=1")
    press(page, "Save the version", "the approval of admin was withdrawn")


def test_an_older_page_undoes_nothing(page, site):
    site.add(distinct_model(1))
    site.call("PUT", site.space, open=True)
    site.call("PUT", f"{site.space}/gates/prod", finite=True)
    sign_in(page, site, site.space)
    site.call("PUT", site.space, open=False)
    site.call("PUT", f"{site.space}/gates/prod", finite=True, approvals=2)

    unfold(page, "Change prod of all models")
    refused(page, "Save the gate")
    adding = unfold(page, "Add a gate")
    adding.get_by_label("Alias").fill("prod")
    control(page, "Add the gate").click()
    assert "exists already" in mistake(adding.get_by_label("Alias"))
    adding.get_by_label("Model").fill("Net")
    press(page, "Add the gate")
    gates = {gate["model"]: gate["rules"] for gate in site.items(f"{site.model}/gates")}
    assert (gates[None]["approvals"], gates[site.name]["approvals"]) == (2, 0)

    site.call("PUT", site.space, quota=10**9)
    page.get_by_label("Quota").fill("5GB")
    refused(page, "Save the quota")
    page.reload()
    page.get_by_label("All users may read it").check()  # Another form's field.
    page.get_by_label("Quota").fill("5GB")
    press(page, "Save the quota")
    assert [site.read(site.space)[key] for key in ("open", "quota")] == [False, 5 * 10**9]

    page.goto(site.url + site.model)
    site.call("PATCH", site.model, description="Newer")
    unfold(page, "Describe the model").get_by_label("Description").fill("Older")
    refused(page, "Save the description")
    expect(page.get_by_label("Description")).to_have_value("Older")
    assert site.read(site.model)["description"] == "Newer"


def test_adding_a_user_takes_over_no_account(page, site):
    name = f"sam.{site.team}"
    site.call("PUT", f"/users/{name}", admin=True)
    sign_in(page, site, "/users")
    adding = unfold(page, "Add a user")
    adding.get_by_label("Name").fill(name.title())
    adding.get_by_label("Email").fill("other@example.com")
    control(page, "Add the user").click()
    assert "exists already" in mistake(adding.get_by_label("Name"))
    assert [site.read(f"/users/{name}")[key] for key in ("admin", "email")] == [True, None]


def test_deleting_the_version_to_roll_back_to_is_asked_twice(page, site):
    for number in (1, 2):
        site.add(distinct_model(number), alias="prod")
    sign_in(page, site, f"{site.model}/versions/1")
    control(page, "Delete this version").click()
    page.get_by_role("dialog").get_by_role("button").last.click()
    expect(page.get_by_role("dialog")).to_contain_text("A rollback of prod would return to it")
    assert site.get(f"{site.model}/versions/1").status_code == 200
    press(page, "Delete it anyway")
    assert site.get(f"{site.model}/versions/1").status_code == 404
