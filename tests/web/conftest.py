import itertools

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import installed
from tests.support.corpus import FIXTURES
from tests.support.programs import AWS_SETTINGS, Nginx, Server, find_program
from tests.support.registry import Api

TRANSFORMER = (FIXTURES / "transformer.onnx").read_bytes()
CARD = """---
license: {license}
pipeline_tag: {task}
---
# A small encoder

It reads **quarterly** filings. See [its settings](notes/settings.json).
"""

expect.set_options(timeout=20_000)
_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def browser():
    program = installed(lambda: find_program("chromium"))
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=program, args=[only_loopback])


@pytest.fixture(scope="package")
def deployment(postgres, minio):
    """On PostgreSQL and S3, behind the supplied nginx, with TLS and a path prefix."""
    environment = AWS_SETTINGS | minio.client_settings
    environment |= {
        "MODELYARD_DATABASE_URL": postgres.new_database(),
        "MODELYARD_STORAGE_URL": minio.new_store(),
        "MODELYARD_ROOT_PATH": "/registry",
        "MODELYARD_WEBHOOK_NETWORKS": "127.0.0.1/32",
    }
    with Server(environment) as server, installed(lambda: Nginx(server.url, tls=True)) as proxy:
        yield proxy.url


class Site(Api):
    """The admin's client, with a namespace and a model that are this test's own."""

    def __init__(self, url):
        super().__init__(url)
        self.team = f"team{next(_numbers)}x"
        self.name = f"{self.team}/net"
        self.space, self.model = f"/namespaces/{self.team}", f"/models/{self.name}"

    def add(self, files, name="net", **options):
        return self.publish(files, f"/models/{self.team}/{name}", **options)

    def colleague(self, name, role, **token):
        return self.user(f"{name}.{self.team}", role, self.team, **token)

    def promote(self, number, alias="prod", **body):
        self.call("PUT", f"{self.model}/aliases/{alias}", version=number, **body)


@pytest.fixture
def site(deployment):
    with Site(deployment) as api:
        api.call("PUT", api.space)
        yield api


@pytest.fixture
def page(browser):
    """A script's error fails the test, and so does a refused request that it does not allow for."""
    options = {"ignore_https_errors": True, "timezone_id": "Asia/Tokyo", "locale": "en-US"}
    with browser.new_context(**options, viewport={"width": 1366, "height": 860}) as context:
        page = context.new_page()
        page.errors, page.allowed = [], []
        page.on("console", lambda said: said.type == "error" and page.errors.append(said.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
    assert [text for text in page.errors if not any(map(text.__contains__, page.allowed))] == []


def folder(license="mit", task="feature-extraction", model=TRANSFORMER):
    card = CARD.format(license=license, task=task).encode()
    return {"model.onnx": model, "README.md": card, "notes/settings.json": b'{"width": 8}'}


def sign_in(page, api, path="/"):
    """As the user of a client."""
    page.context.clear_cookies()
    page.goto(api.url + path)
    page.get_by_label("Token").fill(api.headers["Authorization"].removeprefix("Bearer "))
    press(page, "Sign in")


def control(place, name):
    found = (place.get_by_role(role, name=name) for role in ("button", "link"))
    return next(found).or_(next(found)).last


def press(page, name, confirming=None):
    """Press a button or link that leads to a page, perhaps through a question with these words."""
    with page.expect_navigation():
        control(page, name).click()
        if confirming:
            expect(page.get_by_role("dialog")).to_contain_text(confirming)
            page.get_by_role("dialog").get_by_role("button").last.click()


def unfold(page, text):
    """Open a fold, and give it."""
    summary = page.locator("summary", has_text=text).first
    summary.click()
    return summary.locator("..")


def mistake(field):
    """What is said beside a field."""
    expect(field).to_have_attribute("aria-invalid", "true")
    return field.page.locator(f"#{field.get_attribute('aria-describedby')}").inner_text()
