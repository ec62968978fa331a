"""Each page, and each part that a page loads, for a model of 5,000 layers among 100,000 versions.

Run `python -m benchmarks.pages`, and add `postgres` for that catalog. The time is the best of nine,
as the client sees it. The CPU time is the mean of the server's and PostgreSQL's together.
"""

import sys
from contextlib import ExitStack

import numpy as np
import psutil
from onnx import TensorProto, helper, numpy_helper

from benchmarks.contenders import Modelyard
from benchmarks.timing import heading, ms, row, seconds
from tests.support.programs import Postgres

RUNS = 9
MODEL, VERSION = "/models/big/net", "/models/big/net/versions/1"
LAYER = "/encoder/layer.99/part.4/MatMul"
PATHS = (
    *("/", "/?q=m0042", "/?q=nowhere", "/?tag=stage=trained&order=most"),
    *("/?namespace=seed&min_parameters=0&max_parameters=999999", "/?show=versions"),
    *("/?show=versions&namespace=seed&tag=stage=trained", "/?show=versions&sort=-size"),
    *("/usage", "/upload", "/namespaces", "/namespaces/seed", "/users", "/tokens", "/trash"),
    *("/audit", "/models/seed/m000003/versions", MODEL, f"{MODEL}/timeline"),
    *(f"{VERSION}/{tab}" for tab in ("files", "lineage", "tensors", "tensors?q=w999")),
    *(f"{VERSION}/{tab}" for tab in ("layers", "layers/9", "layers?q=relu", "graph")),
    *(f"{VERSION}/graph.json", f"{VERSION}/layer?layer={LAYER}"),
    *(f"{MODEL}/compare{part}?from=1&to=2" for part in ("", "/changes", "/movement")),
    f"{MODEL}/promote?alias=prod&version=1",
)


def deep_model(tuned):
    """500 parts of ten nodes, named as PyTorch's exporter would. The last `tuned` have changed."""
    nodes, weights, last = [], [], "x"
    for part in range(500):
        values = np.random.default_rng(part).random((8, 8), np.float32) + (part >= 500 - tuned)
        weights.append(numpy_helper.from_array(values, f"w{part}"))
        for step, kind in enumerate(["MatMul", *["Relu"] * 9]):
            name = f"/encoder/layer.{part // 5}/part.{part % 5}/{kind}{f'_{step}' if step else ''}"
            inputs = [last] if step else [last, f"w{part}"]
            nodes.append(helper.make_node(kind, inputs, [last := f"{name}_output"], name))
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, ["n", 8]) for n in ("x", last))
    graph = helper.make_graph(nodes, "net", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def measure(server, sql=None):
    mains = [psutil.Process(each.process.pid) for each in (server, sql) if each]

    def cpu():
        times = [each.cpu_times() for main in mains for each in (main, *main.children())]
        return sum(
            each.user + each.system + each.children_user + each.children_system for each in times
        )

    heading("Page", "Time", "CPU time")
    for path in PATHS:

        def fetch(path=path):
            server.http.get(server.url + path).raise_for_status()

        fetch()
        before = cpu()
        best = min(seconds(fetch) for _ in range(RUNS))
        row(f"`{path}`", ms(best), ms((cpu() - before) / RUNS))


if __name__ == "__main__":
    with ExitStack() as stack:
        sql = stack.enter_context(Postgres()) if sys.argv[1:] else None
        server = stack.enter_context(Modelyard(1, sql and sql.new_database()))
        server.seed(10_000, 10)
        for tuned in (0, 20):
            server.push_small("big/net", deep_model(tuned))
        measure(server, sql)
