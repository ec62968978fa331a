from playwright.sync_api import expect

from tests.support import exports
from tests.support.corpus import FIXTURES, contents
from tests.support.messages import distinct_model
from tests.web.conftest import control, folder, press, sign_in, unfold

MARKUP = "\"'><script>alert(1)<\\script><img src=x onerror=alert(1)>"


def test_a_model_opens_on_what_is_in_prod(page, site):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    site.add(
        folder() | {"blob.dat": b"\0\1", "long.txt": "猫".encode() * 100_000}, metric="n=154296"
    )
    site.colleague("reviewer", "writer").call("POST", f"{site.model}/versions/1/approvals")
    site.promote(1, reason="It is ready")
    site.add(distinct_model(2))
    sign_in(page, site, site.model)
    expect(page.get_by_label("Model card").locator("strong")).to_have_text("quarterly")
    expect(page.locator("#aliases")).to_contain_text(f"Approved by reviewer.{site.team}")
    expect(page.get_by_text("154,296")).to_be_visible()
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert f'.pull("{site.name}@prod", "net")' in copied
    assert 'InferenceSession("net/model.onnx")' in copied

    press(page, "its settings")
    expect(page.locator("main pre")).to_have_text('{"width": 8}')
    press(page, "notes")
    expect(page.locator("td.long")).to_have_text(["settings.json"])
    press(page, "Files")
    expect(page.get_by_label("Storage")).to_contain_text("Shared with other versions")
    for name, said in (("blob.dat", "is not text"), ("long.txt", "only the start of the file")):
        page.goto(f"{site.url}{site.model}/versions/1/files/{name}")
        expect(page.get_by_text(said)).to_be_visible()
    with page.expect_download() as download:
        control(page, "Download the file").click()
    assert download.value.suggested_filename == "long.txt"


def test_the_code_that_loading_runs_is_named(page, site):
    version = site.add(contents(FIXTURES / "pickle/cloudpickle"))
    sign_in(page, site, site.model)
    assert version["code"]
    expect(page.locator(".note", has_text="runs code").locator("li")).to_have_text(version["code"])


def test_lineage_is_drawn_and_no_child_is_lost(page, site):
    site.add(distinct_model(0), "base")
    site.add(distinct_model(1), parent=f"{site.team}/base@1")
    for number in range(2, 24):
        site.add(distinct_model(number), parent="1", metric=f"m{number}={number}")
    sign_in(page, site, f"{site.model}/versions/1/lineage")
    picture = page.locator(".viewport")
    parent, own = (picture.get_by_label(f"{site.team}/{n}@1", exact=True) for n in ("base", "net"))
    assert parent.bounding_box()["x"] < own.bounding_box()["x"]
    expect(picture.get_by_label(f"All children of {site.name}@1")).to_be_visible()
    expect(page.locator("#relatives li")).to_have_count(22)
    with page.expect_navigation(url="**/base/versions/1"):
        parent.click()

    page.goto(f"{site.url}{site.model}/versions")
    expect(unfold(page, "Metric:").get_by_role("link")).to_have_count(22)
    press(page, "m9")
    expect(page.get_by_role("img", name="m9 from 9 to 9")).to_be_visible()


def test_users_text_stays_text(page, site):
    stored = "<script>alert(1)</script>"
    name = MARKUP.replace("\\", "")
    for classes in (10, 5):
        model = exports.classifier(outputs=f"float[n, {classes}] y", classes=classes, seed=classes)
        model.graph.node[1].name = model.graph.input[0].name = model.graph.node[0].input[0] = MARKUP
        model.graph.initializer[1].name = model.graph.node[2].input[1] = stored
        text = f"{stored} [x](javascript:alert(1)) ![x](//x/x) `{stored}`\n\n{MARKUP}"
        files = {f"{name}.onnx": model.SerializeToString(), "a.html": stored.encode()}
        said = {"description": text, "commit": stored, "run": "javascript:alert(1)"}
        site.add(
            files | {"README.md": f"`{stored}` {text}".encode()}, tag=f"k={stored}{classes}", **said
        )
    site.call("PATCH", site.model, description=stored)
    site.promote(1, reason=stored)
    site.call("PUT", f"{site.space}/gates/prod", tags=[f"k={stored}"])
    site.call("POST", "/tokens", name=stored)
    model, version = site.model, f"{site.model}/versions/2"
    site.colleague("colleague", "writer").call("POST", f"{version}/approvals", comment=stored)
    sign_in(page, site)

    tabs = ("", "/layers", "/graph", "/tensors", "/files", "/files/a.html", "/files/README.md")
    for path in (
        *(model, f"{model}/versions", f"{model}/timeline", *(version + tab for tab in tabs)),
        *(f"{version}/graph?layer={MARKUP}", f"{version}/layers?q={MARKUP}", f"/?q={MARKUP}"),
        *(f"{model}/compare?from=1", f"{model}/promote?version=2&alias=prod", f"/?tag={MARKUP}"),
        *(f"/?namespace={site.team}", site.space, "/tokens", "/audit", f"/upload?model={MARKUP}"),
    ):
        page.goto(site.url + path, wait_until="networkidle")
        active = page.locator("main :is(script, img, [onerror], [href^=javascript])")
        typed = page.locator("input").evaluate_all("all => all.map(each => each.value).join()")
        assert active.count() == 0, path
        assert "<script>alert" in page.locator("main").text_content() + typed, path


def test_a_model_with_no_version_is_listed_and_opens(page, site):
    site.call("PUT", site.model, description="Coming soon.")
    sign_in(page, site, f"/?namespace={site.team}")
    expect(page.locator(".found")).to_contain_text("No version yet")
    press(page, site.name)
    expect(page.get_by_role("heading", name="no version yet")).to_be_visible()
    for tab in ("versions", "timeline", "compare", "promote?alias=prod"):
        assert page.goto(f"{site.url}{site.model}/{tab}").status == 200, tab
