import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import installed
from tests.support.programs import TOKEN, find_program


@pytest.fixture(scope="package")
def browser():
    program = installed(lambda: find_program("chromium"))
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[only_loopback])


@pytest.fixture
def page(browser):
    """Any console error fails the test, unless the test takes it out of `page.errors`."""
    with browser.new_context() as context:
        page = context.new_page()
        page.errors = []
        page.on("console", lambda said: said.type == "error" and page.errors.append(said.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert page.errors == []


def sign_in(page, url, token=TOKEN):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def press(page, name, within=None, confirm=False):
    """Press a button or link that leads to a page."""
    place = within or page
    control = place.get_by_role("button", name=name).or_(place.get_by_role("link", name=name))
    with page.expect_navigation():
        control.last.click()
        if confirm:
            page.get_by_role("dialog").get_by_role("button").last.click()
