from itertools import pairwise

from modelyard.web import graph
from modelyard.web.pages import versions
from tests.support import exports
from tests.support.building import Builder, as_bytes
from tests.support.corpus import CASES, describe
from tests.support.registry import M


def edges(files):
    leaves, found = graph.flow(describe(files).layers)
    return sorted(
        f"{leaves[a].name or leaves[a].type}>{leaves[b].name or leaves[b].type}" for a, b in found
    )


def test_containers_are_opened_up():
    build = Builder()
    a, b, c, d = (build.layer("Tanh", name) for name in "abcd")
    branches = build.layer("ConcatTable", "fork", [build.layer("Sequential", "left", [b, c]), d])
    model = build.layer("Sequential", "net", [a, branches, build.layer("CAddTable", "sum")])
    assert edges({"m": as_bytes(model)}) == ["a>b", "a>d", "b>c", "c>sum", "d>sum"]


def test_a_graph_keeps_its_own_edges():
    model = exports.parse(
        "g (float x) => (float y) { [a] p = Relu(x) [b] q = Abs(x) [c] y = Add(p, q) }"
    )
    assert {"a>c", "b>c"} <= set(found := edges({"m.onnx": model.SerializeToString()}))
    assert "a>b" not in found


def test_no_boxes_overlap_in_any_model_of_the_corpus():
    for case in CASES:
        if picture := graph.draw(describe(case.files).layers):
            boxes = sorted((y, x) for x, y, _ in picture.boxes)
            pairs = pairwise(boxes)
            assert all(y1 < y2 or x2 - x1 >= graph.WIDTH for (y1, x1), (y2, x2) in pairs), case


def test_a_later_page_knows_its_containers(local, monkeypatch):
    build = Builder()
    branches = [build.layer("Tanh", name) for name in "abcde"]
    local.publish(as_bytes(build.layer("ConcatTable", "fork", branches)))
    monkeypatch.setattr(versions, "GRAPH_LAYERS", 3)
    cursor = local.read(f"{M}/versions/1/layers", limit=3)["next_cursor"]
    page = local.get(f"{local.url}{M}/versions/1/graph", params={"cursor": cursor}).text
    assert (page.count('class="box'), '<path d=""/>' in page) == (3, True)
