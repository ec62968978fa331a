import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support import exports
from tests.support.messages import distinct_model
from tests.support.peers import Receiver
from tests.web.conftest import TRANSFORMER, control, folder, sign_in

BY_LOOK = {"runOnly": ["color-contrast", "scrollable-region-focusable"]}


@pytest.fixture
def every_page(page, site):
    """Goes through the pages, with their folds open."""
    with Receiver() as receiver:
        hook = site.call("POST", f"{site.space}/webhooks", url=receiver.url)["id"]
        site.colleague("author", "writer").publish(
            folder(), site.model, alias="prod", metric="f1=1"
        )
        site.add(
            folder(model=exports.classifier().SerializeToString()),
            parent="1",
            metric="f1=0.5",
            tag=f"long={'x' * 200}",
        )
        site.add(distinct_model(3))
        site.call("DELETE", f"{site.model}/versions/3")
        site.call("PUT", f"{site.space}/gates/prod", metrics=["f1>=0.9"])
        model, version = site.model, f"{site.model}/versions/1"
        layer = "?layer=/encoder/layer.0/attention/query/MatMul"
        tabs = ("files", "files/README.md", f"layers{layer}", f"graph{layer}", "lineage")
        paths = (
            *(f"/?namespace={site.team}", f"/?model={site.name}&metric=x", "/upload", model),
            *(f"{version}/{tab}" for tab in (*tabs, "tensors?q=embeddings")),
            *(f"{model}/{tab}" for tab in ("versions", "versions/2", "versions/3", "timeline")),
            *(f"{model}/compare?from=1&to=2", f"{model}/promote?version=2&alias=prod"),
            *("/namespaces", site.space, f"{site.space}/webhooks/{hook}", f"/users?q={site.team}"),
            *("/tokens", f"/trash?namespace={site.team}", f"/audit?namespace={site.team}"),
            "/sign-in",
        )
        page.allowed.append("404")
        sign_in(page, site)

        def visit():
            for path in paths:
                page.goto(site.url + path, wait_until="networkidle")
                folds = page.locator("details:not(.menu, .tree *)")
                folds.evaluate_all("all => all.forEach(fold => fold.open = true)")
                yield path

        yield visit()


def test_nothing_serious_is_found_and_no_page_is_wider_than_a_phone(page, every_page):
    axe, faults = Axe(), []
    for path in every_page:
        for scheme, width, rules in (("dark", 360, BY_LOOK), ("light", 1366, {})):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 860})
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append((path, width, "too wide"))
            faults += [
                (path, width, fault["id"], fault["nodes"][0]["html"][:200])
                for fault in axe.run(
                    page, options={"resultTypes": ["violations"], **rules}
                ).response["violations"]
                if fault["impact"] in ("serious", "critical")
            ]
    assert not faults, "\n".join(map(str, faults))


def tab_to(page, target):
    for _ in range(120):
        if target.evaluate("target => target === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")


def follow(page, name):
    tab_to(page, control(page, name))
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_keyboard_alone(page, site, tmp_path):
    (tmp_path / "net.onnx").write_bytes(TRANSFORMER)
    sign_in(page, site, f"/upload?model={site.name}")
    page.on("filechooser", lambda chooser: chooser.set_files(tmp_path / "net.onnx"))
    tab_to(page, page.get_by_label("Choose files"))
    page.keyboard.press("Space")
    expect(page.locator("#chosen")).to_have_text("net.onnx")
    tab_to(page, control(page, "Upload"))
    page.keyboard.press("Enter")
    expect(page.locator("output")).to_contain_text("is valid")

    page.keyboard.press("/")
    with page.expect_navigation():
        page.keyboard.type(f"{site.team}\n")
    follow(page, "onnx 1")
    follow(page, site.name)
    follow(page, "Promote @1")
    follow(page, "Promote to @1")
    tab_to(page, control(page, "Remove prod"))
    page.keyboard.press("Enter")
    expect(control(page, "Cancel")).to_be_focused()
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert [move["version"] for move in site.items(f"{site.model}/history")] == [None, 1]

    follow(page, "Graph")
    tab_to(page, page.get_by_role("button", name="encoder / layer.1", exact=True))
    page.keyboard.press("Enter")
    node = page.get_by_role("button", name="encoder / layer.1 / Add", exact=True)
    tab_to(page, node)
    width = node.bounding_box()["width"]
    page.keyboard.press("+")
    assert node.bounding_box()["width"] > width
    page.keyboard.press("Enter")
    expect(page.locator("#panel")).to_be_focused()
    expect(page.locator("#panel")).to_contain_text(re.compile("/encoder/layer.1/Add.*Inputs", re.S))
    page.keyboard.press("Escape")
    expect(node).to_be_focused()
