from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.conftest import installed
from tests.support import exports
from tests.support.corpus import broken, model_bytes, write
from tests.support.programs import Nginx, Server
from tests.support.registry import Api, M
from tests.web.conftest import press, sign_in

MARKUP = "\"'><script>alert(1)<\\script><img src=x onerror=alert(1)>"


def upload(page, url, folder, metric=""):
    page.goto(f"{url}/upload")
    page.get_by_label("Choose a folder").set_input_files(folder)
    page.get_by_label("Model", exact=True).fill("team/net")
    page.get_by_label("Metrics").fill(metric)
    page.get_by_role("button", name="Upload").click()
    return page.locator("output")


def begin_promotion(page, url, number):
    page.goto(f"{url}{M}/versions/{number}")
    press(page, "Promote…")
    return page.locator("main")


@pytest.mark.parametrize("prefix", ["", "/registry"])
def test_from_sign_in_to_rollback(page, tmp_path, prefix):
    with ExitStack() as stack:
        url = stack.enter_context(Server({"MODELYARD_ROOT_PATH": prefix})).url
        url = stack.enter_context(installed(lambda: Nginx(url))).url if prefix else url
        api = stack.enter_context(Api(url))
        sign_in(page, f"{url}/")
        expect(page.get_by_text("Push the first model")).to_be_visible()

        for number, (classes, score) in enumerate(((10, 0.9), (5, 0.8), (10, 0.95)), 1):
            model = exports.classifier(
                outputs=f"float[n, {classes}] y", classes=classes, seed=number
            )
            files = {"net.onnx": model.SerializeToString(), "sub/猫.txt": b"", ".DS_Store": b"x"}
            outcome = upload(page, url, write(tmp_path / str(number), files), f"f1={score}")
            expect(outcome).to_contain_text(f"team/net@{number} is valid")
        assert [f["path"] for f in api.read(f"{M}/versions/1")["files"]] == [
            "net.onnx",
            "sub/猫.txt",
        ]

        page.goto(f"{url}/")
        expect(page.get_by_text("Saved by deduplication")).to_be_visible()
        page.get_by_text("Filters").click()
        page.get_by_label("Metric").fill("f1>0.92")
        press(page, "Search")
        expect(page.locator("tbody a")).to_have_text(["team/net@3"])

        page.goto(f"{url}{M}")
        press(page, "Compare")
        expect(page.locator("h2").first).to_have_text("Breaks callers")
        expect(page.get_by_text("reshaped")).to_be_visible()

        page.goto(f"{url}/namespaces/team")
        page.get_by_text("Set a gate").click()
        page.get_by_label("Alias").fill("prod")
        page.get_by_label("Metrics").fill("f1>=0.85")
        press(page, "Save the gate")
        page.get_by_text("Change prod on all models").click()
        page.get_by_label("No NaN").first.check()
        press(page, "Save the gate")
        expect(begin_promotion(page, url, 2)).to_contain_text("must be at least 0.85")
        expect(page.get_by_role("button", name="Promote")).to_have_count(0)
        for number in (1, 3):
            expect(begin_promotion(page, url, number)).to_contain_text("passed")
            press(page, f"Promote to @{number}")
        assert api.read(M)["aliases"] == {"prod": 3}
        press(page, "Roll back")
        press(page, "Roll back to @1")
        assert api.read(M)["aliases"] == {"prod": 1}

        page.goto(f"{url}{M}/versions/prod/tensors")
        expect(page.get_by_label("Histogram")).to_be_visible()
        page.goto(f"{url}/docs")
        expect(page.get_by_text("/api/v1/validate")).to_be_visible()
        page.goto(f"{url}/audit")
        press(page, "Sign out")
        page.goto(f"{url}{M}")
        assert page.url == f"{url}/sign-in?next=%2Fmodels%2Fteam%2Fnet"


def test_a_dropped_folder_is_uploaded_whole(page, local, tmp_path):
    # A browser lists a folder 100 entries at a time.
    files = {"net.bigdl": model_bytes("mlp")} | {f"notes/猫 {n}.txt": b"x" for n in range(150)}
    folder = write(tmp_path / "in", files | {".git/config": b"x"})
    sign_in(page, f"{local.url}/upload")
    drag = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    devtools, box = page.context.new_cdp_session(page), page.locator(".drop").bounding_box()
    for kind in ("dragEnter", "dragOver", "drop"):
        where = {"x": box["x"] + 5, "y": box["y"] + 5}
        devtools.send("Input.dispatchDragEvent", {"type": kind, "data": drag, **where})
    expect(page.locator("#chosen")).to_contain_text("(skipped: .git)")
    page.get_by_label("Model", exact=True).fill("team/net")
    page.get_by_role("button", name="Upload").click()
    expect(page.locator("output")).to_contain_text("team/net@1 is valid")
    assert {each["path"] for each in local.read(f"{M}/versions/1")["files"]} == set(files)


def test_a_broken_upload_shows_its_cause(page, local, tmp_path):
    sign_in(page, local.url)
    expect(upload(page, local.url, write(tmp_path / "in", broken("empty")))).to_contain_text(
        "empty file"
    )
    assert "422" in page.errors.pop()


def test_editing_approving_deleting_and_managing(page, local):
    local.call("PUT", "/namespaces/team")
    local.user("author", "writer").publish(model_bytes("mlp"), tag=["a=1", "b=2"])
    sign_in(page, f"{local.url}{M}/versions/1")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_label("Description").fill("**Bold**")
    page.get_by_label("Tags").fill("b=3\nc=x=y")
    press(page, "Save")
    expect(page.locator("strong")).to_have_text("Bold")
    press(page, "Approve")
    assert local.read(f"{M}/versions/1")["tags"] == {"b": "3", "c": "x=y"}
    assert len(local.items(f"{M}/versions/1/approvals")) == 1
    press(page, "Delete this version", confirm=True)
    assert local.items("/models") == []
    press(page, "Restore")
    assert len(local.items("/models")) == 1

    page.goto(f"{local.url}/users")
    page.get_by_label("Name").fill("viewer")
    press(page, "Save")
    page.goto(f"{local.url}/namespaces/team")
    page.get_by_label("User", exact=True).fill("viewer")
    press(page, "Set the role")
    page.get_by_label("URL").fill("http://127.0.0.1:1/hook")
    page.get_by_role("button", name="Add the webhook").click()
    expect(page.locator("dialog code")).to_contain_text("whsec_")
    page.goto(f"{local.url}/tokens")
    page.get_by_label("User").fill("viewer")
    page.get_by_role("button", name="Create a token").click()
    viewer = local.with_token(page.locator("dialog code").inner_text())
    assert viewer.read("/me")["memberships"] == {"team": "reader"}


def test_users_text_stays_text(page, local):
    stored = "<script>alert(1)</script>"
    name = MARKUP.replace("\\", "")
    for classes in (10, 5):
        model = exports.classifier(outputs=f"float[n, {classes}] y", classes=classes)
        model.graph.node[1].name = model.graph.input[0].name = model.graph.node[0].input[0] = MARKUP
        model.graph.initializer[1].name = model.graph.node[2].input[1] = stored
        files = {
            f"{name}.onnx": model.SerializeToString(),
            "a.html": stored.encode(),
            "a.svg": b"<svg/>",
        }
        said = {"description": f"{stored} [x](javascript:alert(1)) ![x](//x/x)", "commit": stored}
        said |= {"tag": f"k={stored}{classes}", "metric": "f1=1", "run": "javascript:alert(1)"}
        local.publish(files, **said)
    local.call("PATCH", M, description=stored)
    local.move(1, reason=stored)
    local.call("PUT", "/namespaces/team/gates/prod", tags=[f"k={stored}"])
    local.call("POST", "/tokens", name=stored)
    local.user("colleague", "writer").call("POST", f"{M}/versions/2/approvals", comment=stored)
    sign_in(page, local.url)

    version = f"{M}/versions/2"
    for path in (
        *(M, version, f"{version}/layers", f"{version}/graph", f"{version}/tensors"),
        *(f"{M}/compare?from=1", f"{M}/promote?version=2&alias=prod", f"/?q={MARKUP}"),
        *("/namespaces/team", "/tokens", "/audit", f"/upload?model={MARKUP}"),
    ):
        page.goto(local.url + path)
        assert page.locator("main :is(script, img, [onerror], [href^=javascript])").count() == 0, (
            path
        )
        typed = page.locator("input").evaluate_all("all => all.map(each => each.value).join()")
        assert "<script>alert" in page.locator("main").text_content() + typed, path
    page.goto(local.url + version)
    for file in ("a.html", "a.svg"):
        with page.expect_download() as download:
            page.get_by_role("link", name=file).click()
        assert download.value.suggested_filename == file


def test_no_page_is_wider_than_a_phone(page, local):
    for _ in range(2):
        local.publish(
            model_bytes("lenet"), alias="prod", tag=f"long={'x' * 200}{_}", metric="f1=0.5"
        )
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, local.url)
    tabs = (f"{M}/versions/1{tab}" for tab in ("", "/layers", "/graph", "/tensors"))
    for path in ("/", M, *tabs, f"{M}/compare?from=1", "/upload", "/namespaces/team", "/audit"):
        page.goto(local.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
