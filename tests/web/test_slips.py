"""A mistake keeps the form and its values, and is explained in the page's own words."""

import pytest
from playwright.sync_api import expect

from modelyard.web import wording
from tests.support.messages import distinct_model
from tests.web.conftest import control, mistake, press, sign_in, unfold


def test_compare_and_roll_back(page, site):
    site.add(distinct_model(1))
    site.add(distinct_model(2), alias="prod")
    sign_in(page, site, f"{site.model}/compare?from=7&to=2")
    assert "has no version 7" in mistake(page.get_by_label("From"))
    expect(page.get_by_label("From")).to_have_value("7")
    page.get_by_label("From").fill(" @1")
    press(page, "Compare")
    expect(page.locator(".sides thead a")).to_have_text(["@1", "@2"])

    page.goto(site.url + site.model)
    press(page, "Roll back prod")
    assert "no earlier version" in mistake(page.get_by_label("Alias"))


def test_a_form_keeps_its_values(page, site):
    page.allowed += ["400", "ERR_INTERNET_DISCONNECTED"]
    site.add(distinct_model(1), tag="old=1")
    sign_in(page, site, site.model)
    editing, said = unfold(page, "Edit this version"), page.locator("output")
    tags, metrics = editing.get_by_label("Tags"), editing.get_by_label("Metrics")
    for field, text, why in (
        (tags, "nameless", "Write “nameless” as name=value."),
        (metrics, "acc=high", "“acc” must be a number."),
    ):
        field.fill(text)
        control(page, "Save the version").click()
        assert mistake(field) == why
        expect(field).to_be_focused()
        field.fill("a=1")

    page.context.set_offline(True)
    control(page, "Save the version").click()
    expect(said).to_contain_text("The server cannot be reached")
    page.context.set_offline(False)
    page.context.clear_cookies()
    control(page, "Save the version").click()
    expect(said).to_contain_text("You are signed out")
    sign_in(page.context.new_page(), site)
    press(page, "Save the version")
    assert [site.read(f"{site.model}/versions/1")[key] for key in ("tags", "metrics")] == [
        {"a": "1"},
        {"a": 1},
    ]

    page.goto(site.url + site.space)
    adding = unfold(page, "Add a gate")
    adding.get_by_label("Alias").fill("..")
    control(page, "Add the gate").click()
    assert "Use letters" in mistake(adding.get_by_label("Alias"))
    adding.get_by_label("Alias").fill("prod")
    adding.get_by_label("Metrics").fill("f1>0.9")
    control(page, "Add the gate").click()
    assert "with >= or <=" in mistake(adding.get_by_label("Metrics"))


def test_an_older_tab_signs_out_but_acts_for_no_other_user(page, site):
    sign_in(page, site, "/tokens")
    sign_in(page.context.new_page(), site.colleague("other", "reader"))
    control(page, "Create a token").click()
    expect(page.locator("output")).to_contain_text(f"now signed in as other.{site.team}")
    press(page, "Sign out")
    page.goto(site.url + site.space)
    assert page.url == f"{site.url}/sign-in?next=%2Fnamespaces%2F{site.team}"


def test_an_unknown_address_is_a_page_for_a_browser_alone(page, site):
    page.allowed.append("404")
    assert page.goto(f"{site.url}/nope").status == 404
    expect(page.get_by_role("heading")).to_have_text("There is nothing here")
    assert site.get(f"{site.url}/nope").json()["code"] == "not_found"
    assert site.get("/nope", headers={"Accept": "text/html"}).json()["code"] == "not_found"


def test_the_reference_can_try_a_change(page, site):
    sign_in(page, site)
    page.goto(f"{site.url}/docs")
    operation = page.locator("[id$=create_token]")
    operation.get_by_role("button").first.click()
    operation.get_by_role("button", name="Try it out").click()
    operation.locator("textarea").fill("{}")
    with page.expect_response("**/api/v1/tokens") as answer:
        operation.get_by_role("button", name="Execute").click()
    assert answer.value.status == 201


@pytest.mark.parametrize(
    ("value", "text"),
    [(154296.0, "154,296"), (99999.7, "100,000"), (0.123456, "0.12346"), (1e-7, "1e-07")],
)
def test_numbers(value, text):
    assert wording.number(value) == text
