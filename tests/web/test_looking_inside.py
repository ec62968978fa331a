import itertools
import re

import onnx
import pytest
from playwright.sync_api import expect

from modelyard.formats.registry import FORMATS
from modelyard.services.versions import browsing
from modelyard.web import outline
from tests.support import exports
from tests.support.building import Builder, as_bytes
from tests.support.corpus import CASES, FIXTURES, contents
from tests.support.registry import M
from tests.web.conftest import TRANSFORMER, control, press, sign_in

QUERY = "/encoder/layer.4/attention/query/MatMul"


def boxes(page):
    return page.locator(".viewport .box:not(.frame)")


def overlapping(page):
    places = boxes(page).evaluate_all("all => all.map(box => box.getBoundingClientRect().toJSON())")
    return [
        (a, b)
        for a, b in itertools.combinations(places, 2)
        if min(a["right"], b["right"]) > max(a["left"], b["left"])
        and min(a["bottom"], b["bottom"]) > max(a["top"], b["top"])
    ]


def test_a_transformer_opens_on_one_screen_and_unfolds(page, site):
    site.add(TRANSFORMER)
    sign_in(page, site, f"{site.model}/versions/1/graph")
    expect(boxes(page)).to_have_count(11)
    for box in boxes(page).all():
        expect(box).to_be_in_viewport(ratio=0.99)
    for name in ("input input_ids, int64[batch, length]", "output hidden"):
        expect(page.get_by_role("img", name=name)).to_be_visible()
    assert page.locator(".edges path").count() == 2 + 6 + 6 + 1

    block = page.get_by_role("button", name="encoder / layer.2", exact=True)
    block.click()
    expect(page.get_by_role("button", name="layer.2 / attention")).to_be_visible()
    block.locator("text").click()
    expect(boxes(page)).to_have_count(11)

    page.get_by_label("Find a node").fill("layer.4 query matmul")
    page.keyboard.press("Enter")
    expect(page.locator(".box.marked")).to_be_in_viewport()
    assert overlapping(page) == []
    (node,) = (each for each in onnx.load_from_string(TRANSFORMER).graph.node if each.name == QUERY)
    panel = page.locator("#panel")
    expect(panel.locator("li")).to_contain_text([node.input[0].split("_output")[0], node.input[1]])
    expect(panel.get_by_label("Histogram")).to_be_visible()

    node_box, width = (
        page.locator(".box.marked"),
        page.locator(".box.marked").bounding_box()["width"],
    )
    control(page, "Zoom in").click()
    before = node_box.bounding_box()
    assert before["width"] > 1.2 * width
    page.mouse.move(before["x"] + 5, before["y"] + 5)
    page.mouse.down()
    page.mouse.move(before["x"] + 5, before["y"] + 105, steps=3)
    page.mouse.up()
    assert round(node_box.bounding_box()["y"] - before["y"]) == 100

    panel.locator("li a").first.click()
    expect(page.locator(".box.marked")).to_have_accessible_name(re.compile("before / Add_1"))
    page.goto(f"{site.url}{site.model}/versions/1/graph?layer=/encoder/layer.0/attention/Softmax")
    expect(panel).to_contain_text(re.compile(r"Attributes\s+axis\s*-1"))


def test_layers_and_tensors_are_searched_and_lead_to_each_other(page, site):
    site.add(TRANSFORMER)
    sign_in(page, site, f"{site.model}/versions/1/tensors")
    page.get_by_label("Search tensors").fill("LAYER.4 query matmul")
    press(page, "Search")
    expect(page.get_by_label("Histogram")).to_be_visible()
    press(page, "Show its layer")
    expect(page.locator(".tree [aria-current]")).to_be_in_viewport()
    expect(page.locator("#panel")).to_contain_text(QUERY)
    press(page, "Show in the graph")
    expect(page.locator(".box.marked")).to_have_accessible_name(re.compile("query / MatMul"))
    press(page, "Show in Tensors")
    expect(page.locator(".tensors > li")).to_have_count(1)

    page.goto(f"{site.url}{site.model}/versions/1/layers")
    page.locator("summary", has_text="layer.5").click()
    page.locator("details[open] > div > details", has_text="mlp").last.locator("summary").click()
    expect(page.get_by_text("mlp.1")).to_be_visible()
    page.get_by_label("Search layers").fill("softmax")
    press(page, "Search")
    expect(page.locator(".tree .leaf")).to_have_count(6)


def test_what_is_not_known_is_said(page, site):
    site.add(
        exports.parse(
            "g (float[2] x) => (float[2] y) { [a] p = custom.Op(x) [b] y = Abs(p) }"
        ).SerializeToString()
    )
    sign_in(page, site, f"{site.model}/versions/1/graph")
    page.get_by_role("button", name="a", exact=True).click()
    expect(page.locator(".box.marked")).to_contain_text("shape unknown")
    expect(page.locator("#panel li")).to_have_text("x an input of the model")


def test_compare_shows_where_the_weights_moved(page, site):
    model = onnx.load_from_string(TRANSFORMER)
    weights = {node.name: node.input[-1] for node in model.graph.node if node.input}
    scales = {weights[QUERY]: 1.5, weights[QUERY.replace("4", "1")]: 1.1}
    for each in model.graph.initializer:
        if each.name in scales:
            each.raw_data = (onnx.numpy_helper.to_array(each) * scales[each.name]).tobytes()
    site.add(TRANSFORMER)
    site.add(model.SerializeToString())
    sign_in(page, site, site.model)
    press(page, "Compare")
    expect(page.get_by_role("heading", name="Compatible")).to_be_visible()
    expect(page.locator(".bars").first.locator("li")).to_have_text(
        ["encoder/layer.110.0%", "encoder/layer.450.0%"]
    )
    expect(page.locator("tr", has_text=weights[QUERY])).to_contain_text(QUERY)
    press(page, QUERY)
    expect(page.locator("#panel")).to_contain_text(weights[QUERY])


def edges(registry, files):
    number = registry.publish(files)["number"]
    graph = registry.get(f"{registry.url}{M}/versions/{number}/graph.json").json()
    names = [box["name"] for box in graph["boxes"]]
    return sorted(f"{names[a]}>{names[b]}" for a, b in graph["edges"])


def test_edges_go_on_inside_containers(local):
    build = Builder()
    a, b, c, d = (build.layer("Tanh", name) for name in "abcd")
    branches = build.layer("ConcatTable", "fork", [build.layer("Sequential", "left", [b, c]), d])
    model = build.layer("Sequential", "net", [a, branches, build.layer("CAddTable", "sum")])
    inner = [edge for edge in edges(local, as_bytes(model)) if "put" not in edge]
    assert inner == ["a>b", "a>d", "b>c", "c>sum", "d>sum"]


def test_each_model_of_a_folder_has_its_own_ports(local):
    text = "g (float x, float z) => (float y) { [a] p = Relu(x) [b] q = Abs(z) [c] y = Add(p, q) }"
    model = exports.parse(text).SerializeToString()
    assert edges(local, model) == ["a>c", "b>c", "c>y", "x>a", "z>b"]
    assert edges(local, {"one.onnx": model, "two.onnx": model}) == [
        *("a>c", "a>c", "b>c", "b>c", "c>one/y", "c>two/y"),
        *("one/x>a", "one/z>b", "two/x>a", "two/z>b"),
    ]


def test_a_long_chain_folds_into_runs_and_a_huge_one_is_listed(local, monkeypatch):
    steps = " ".join(f"[step{n}] v{n + 1} = Relu(v{n})" for n in range(100))
    local.publish(exports.parse(f"g (float v0) => (float v100) {{ {steps} }}").SerializeToString())
    version = f"{local.url}{M}/versions/1"
    drawn = local.get(f"{version}/graph.json").json()["boxes"]
    assert [box["leaves"] for box in drawn if box.get("leaves")] == [100, *[outline.RUN] * 3, 4]
    monkeypatch.setattr(browsing, "MOST_LAYERS", 50)
    assert local.get(f"{version}/graph.json").json() is None
    assert 'rel="next"' in local.get(f"{version}/layers").text


def test_nested_bigdl_models_are_drawn_without_overlaps(page, local):
    """Also holds the library that lays graphs out to what drawing.js asks of it."""
    nested = []
    for case in (each for each in CASES if each.release == "0.13.0"):
        version = f"{local.url}{M}/versions/{local.publish(case.files)['number']}"
        if any(box["holder"] for box in local.get(f"{version}/graph.json").json()["boxes"]):
            nested.append(version)
    assert nested[4:]
    sign_in(page, local)
    for version in nested[:5]:
        page.goto(f"{version}/graph")
        expect(boxes(page).first).to_be_visible()
        assert overlapping(page) == [], version


@pytest.mark.parametrize(
    "format", ["pytorch", "tensorflow", "keras", "tflite", "gguf", "xgboost", "lightgbm", "pickle"]
)
def test_each_formats_own_files_can_be_looked_into(local, format):
    for case in sorted(path for path in (FIXTURES / format).iterdir() if path.is_dir()):
        version = f"{local.url}{M}/versions/{local.publish(contents(case))['number']}"
        for tab in ("", "/files", "/layers", "/graph", "/tensors"):
            assert local.get(version + tab).status_code == 200, (case, tab)
        graph = local.get(f"{version}/graph.json").json()
        drawn = graph["boxes"] if graph else []
        for path in filter(None, (box.get("path") for box in drawn[:5])):
            assert local.get(f"{version}/layer", params={"layer": path}).status_code == 200, case
        if FORMATS[format].has_graph and any(box.get("type") for box in drawn[1:]):
            joined = {end for edge in graph["edges"] for end in edge}
            assert all(n in joined for n, box in enumerate(drawn) if box.get("port")), case
