import re
from datetime import datetime, timedelta, timezone

from playwright.sync_api import expect

from modelyard.catalog import facets
from modelyard.web import address
from tests.support.corpus import model_bytes
from tests.support.messages import distinct_model
from tests.web.conftest import folder, mistake, press, sign_in, unfold


def found(page):
    return [name.partition("/")[2] for name in page.locator(".found .name").all_inner_texts()]


def facet(page, name):
    texts = page.get_by_role("region", name=name).get_by_role("link").all_inner_texts()
    return sorted(" ".join(text.split()) for text in texts)


def test_facets_count_and_combine(page, site):
    site.add(folder("mit", "fill-mask"), "a", tag=["data=x", "lang=en"], alias="prod")
    site.add(folder("apache-2.0", "fill-mask"), "b", tag="data=x")
    site.add(folder("gpl-3.0", "translation"), "c")
    site.add(model_bytes("lenet"), "d")
    site.call("PATCH", f"/models/{site.team}/a", description="# A\n\nFinds **cats**.\n\nMore.")
    sign_in(page, site.colleague("reader", "reader"))
    expect(page.locator("#total")).to_have_text("4 models")
    expect(page.locator(".found > li").first).to_contain_text(
        re.compile(r"prod @1\s+Finds cats\.\s+fill-mask\s*3.86K parameters.*mit\s*Changed", re.S)
    )
    assert facet(page, "Task") == ["fill-mask 2", "translation 1"]

    press(page, "mit 1")
    assert facet(page, "Licence") == ["apache-2.0 1", "gpl-3.0 1", "mit 1"]
    press(page, "gpl-3.0 1")
    assert (found(page), facet(page, "Task")) == (["a", "c"], ["fill-mask 1", "translation 1"])
    press(page, "translation 1")
    assert found(page) == ["c"]
    press(page, "Clear all")

    press(page, "data=x 2")
    unfold(page, "More filters").get_by_label("Tag").fill("lang=en")
    press(page, "Apply")
    expect(page.get_by_label("Filters in use")).to_contain_text(re.compile("data=x.*lang=en", re.S))
    page.get_by_role("searchbox").fill("CATS")
    press(page, "Search")
    assert found(page) == ["a"]
    press(page, "Show versions instead")
    assert found(page) == ["a@1"]

    page.goto(f"{site.url}/?q=quarterly")
    unfold(page, "Sort")
    press(page, "Name")
    assert found(page) == ["a", "b", "c"]
    press(page, "Under 1M 3")
    assert len(found(page)) == 3


def test_versions_sort_by_a_metric_that_is_shown(page, site):
    for number, score in enumerate((0.5, 0.9, 0.7), 1):
        metrics = ["a=1", "b=1", "c=1", f"f1={score}"]
        last = site.add(distinct_model(number), metric=metrics, description=f"try{number}")
    sign_in(page, site.colleague("reader", "reader"), "/?show=versions")
    unfold(page, "Sort")
    press(page, "Highest f1")
    assert found(page) == ["net@2", "net@3", "net@1"]
    expect(page.locator(".sorted")).to_have_text(["f1 0.9", "f1 0.7", "f1 0.5"])

    field = unfold(page, "More filters").get_by_label("Metric")
    field.fill("f1 is high")
    press(page, "Apply")
    assert "as in accuracy>=0.9" in mistake(field)
    expect(field).to_have_value("f1 is high")
    assert len(found(page)) == 3

    page.goto(f"{site.url}/?q=try1")
    assert found(page) == ["net@1"]
    page.goto(f"{site.url}{site.model}")
    press(page, last["fingerprint"][:16])
    expect(page.get_by_label("Filters in use")).to_contain_text("Fingerprint")

    day = datetime.fromisoformat(last["created_at"]).astimezone(timezone(timedelta(hours=9))).date()
    unfold(page, "More filters")
    for since, expected in ((day, ["net@3"]), (day + timedelta(1), [])):
        if not page.get_by_label("Pushed since").is_visible():
            unfold(page, "More filters")
        page.get_by_label("Pushed since").fill(str(since))
        press(page, "Apply")
        assert (found(page), f"{since}T00%3A00%3A00%2B09%3A00" in page.url) == (expected, True)


def test_each_order_pages_both_ways_and_counting_stops(page, registry, monkeypatch):
    monkeypatch.setattr(address, "ROWS", 2)
    monkeypatch.setattr(facets, "MOST_MODELS", 4)
    for name, files in zip("ecabd", ["mlp", "lenet", "mlp", "nhwc", "lenet"], strict=True):
        registry.publish(model_bytes(files), f"/models/team/{name}")
    sign_in(page, registry)
    expect(page.locator("#total")).to_have_text("4+ models")
    sizes = {each["name"][-1]: each["parameter_count"] for each in registry.items("/models")}
    fewest = "".join(sorted("ecabd", key=sizes.get))
    orders = {"changed": "dbace", "name": "abcde", "fewest": fewest, "most": fewest[::-1]}
    for order, expected in orders.items():
        page.goto(f"{registry.url}/?order={order}")
        seen = found(page)
        for step in ("Next", "Next", "Previous", "Previous"):
            press(page, step)
            seen += found(page)
        assert "".join(seen) == expected + expected[2:4] + expected[:2]
        expect(page.get_by_role("link", name="Previous")).to_have_count(0)


def test_a_models_latest_version_is_searched_in_each_catalog(registry):
    registry.publish(folder(), "/models/team/a", tag="data=x", metric="f1=1")
    registry.publish(model_bytes("mlp"), "/models/team/b", tag="data=y", metric="f1=0")
    for query in ("q=quarterly", "tag=data=x", "metric=f1>0.5", "license=mit&namespace=team"):
        text = registry.get(f"{registry.url}/?show=models&{query}").text
        assert re.findall(r'class="name"[^>]*>([^<]*)', text) == ["team/a"], query
