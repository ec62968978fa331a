"""What we read from real files, against what real BigDL reports of them."""

import hashlib
from collections import Counter

import pytest

from modelyard.formats import bigdl, values
from tests.support.corpus import CASES, case, describe, inspect

FAITHFUL = [each for each in CASES if each.faithful]
RUN = [each for each in FAITHFUL if each.report["forward"] and not each.report["forward"]["error"]]


def modules(module):
    yield module
    for child in module["children"]:
        yield from modules(child)


def shapes_by_name(each, input_shapes):
    found = {}
    for layer in describe(each.files, input_shapes).layers:
        found[layer.name] = [*found.get(layer.name, ()), layer.output_shape]
    return found


def given_shapes(each):
    return [tuple(shape) for shape in each.report["forward"]["input_shapes"]]


def allows(inferred, real):
    if isinstance(inferred, list) and isinstance(real, list) and len(inferred) == len(real):
        return all(map(allows, inferred, real))
    return inferred in (None, real)


@pytest.mark.parametrize("each", FAITHFUL, ids=str)
def test_tensors_have_the_shapes_and_values_that_bigdl_loads(each):
    ours = {
        (array.shape, hashlib.sha256(b"".join(map(values.raw, values.blocks(array)))).hexdigest())
        for array in bigdl.tensors(bigdl.load(*each.paths)).values()
    }
    for module in modules(each.report["module"]):
        for tensor in module["parameters"] + module["buffers"]:
            assert tensor["shape"] is None or (tuple(tensor["shape"]), tensor["sha256"]) in ours


@pytest.mark.parametrize("each", RUN, ids=str)
def test_no_inferred_shape_differs_from_a_real_pass(each):
    exact, batched = shapes_by_name(each, given_shapes(each)), shapes_by_name(each, ())
    for module in modules(each.report["module"]):
        real, name = module["forward_shape"], module["name"]
        if real is not None and name in exact:  # BigDL renames the graph of a Keras model.
            assert real in exact[name] or not any(exact[name]), name
            assert any(allows(shape, real) for shape in batched[name]), name


def test_nearly_every_leaf_gets_its_shape():
    outcomes = Counter()
    for each in RUN:
        exact = shapes_by_name(each, given_shapes(each))
        for module in modules(each.report["module"]):
            if module["forward_shape"] is not None and not module["children"]:
                outcomes[module["forward_shape"] in exact[module["name"]]] += 1
    assert outcomes[True] / outcomes.total() > 0.98


@pytest.mark.parametrize("name", ["graph_static", "graph_indexed_edges", "graph_loop"])
def test_graph_edges(name):
    layers = describe(name).layers
    names = {layer.path: layer.name for layer in layers}
    ours = [
        [names[edge.layer], layer.name, None if edge.output is None else edge.output + 1]
        for layer in layers
        for edge in layer.inputs
    ]
    theirs = case(name).report["module"]["graph"]["edges"]
    assert sorted(ours, key=lambda edge: edge[1]) == sorted(theirs, key=lambda edge: edge[1])


def test_fingerprints():
    def of(name):
        return inspect(name).fingerprint

    assert of("lenet") == of("lenet_again") == of("lenet_resaved")
    assert len({of("lenet"), of("lenet_two_file")}) == 2
    assert len({of("finetune_base"), of("finetune_head"), of("finetune_new_head")}) == 3


@pytest.mark.parametrize("name", ["lstm", "gru", "birecurrent", "names_unnamed", "graph_static"])
def test_paths_and_tensor_names_hold_across_saves_and_releases(name):
    old, new = (describe(case(name, release).files) for release in ("0.13.0", "2.4.0"))
    assert [layer.path for layer in old.layers] == [layer.path for layer in new.layers]
    assert [tensor.name for tensor in old.tensors] == [tensor.name for tensor in new.tensors]


@pytest.mark.parametrize(
    ("release", "name", "kind"),
    [
        ("0.13.0", "keras_mlp", "keras.Dense"),
        ("2.4.0", "keras_mlp", "zoo.Dense"),
        ("zoo-0.11.2", "mlp", "zoo.Dense"),
    ],
)
def test_a_keras_model_shows_the_layers_of_its_author(release, name, kind):
    model = describe(case(name, release).files)
    authored = [layer for layer in model.layers if not layer.internal]
    assert [layer.path for layer in authored] == [".", "hidden", "Dropout_1", "out"]
    assert authored[1].type == kind
    assert [t.name for t in model.tensors] == [
        "hidden.weight",
        "hidden.bias",
        "out.weight",
        "out.bias",
    ]


def test_repeated_names_are_told_apart():
    names = [tensor.name for tensor in describe("names_duplicate").tensors]
    assert names[::2] == ["fc.weight", "Sequential_1/fc.weight", "Sequential_1/fc_2.weight"]


def test_details():
    compacted, separate = describe("compacted").details, describe("double_two_file").details
    assert (compacted["compacted"], compacted["weight_bytes"]) == (True, 67 * 4)
    assert (separate["compacted"], separate["gradient_bytes"]) == (False, 83 * 8)
    assert describe("quantized_linear").details["gradient_bytes"] == (8 + 3) * 4


def test_attributes_are_readable():
    def attributes(name):
        return {layer.path: layer.attributes for layer in describe(name).layers}

    methods = {
        path: each["init"]
        for path, each in attributes("keras_init_methods").items()
        if "init" in each
    }
    assert methods["random_normal"] == {"method": "RANDOM_NORMAL", "mean": 0.1, "stdv": 0.05}
    assert methods["const"] == {"method": "CONST", "value": 0.25}
    assert attributes("regularizers")["Linear_1"]["wRegularizer"] == {
        "type": "L1L2Regularizer",
        "l1": 0.03,
        "l2": 0.04,
    }
    assert attributes("quantized_linear")["fc1"]["weight"]["descriptor"] == "LinearWeight"
    assert attributes("scale")["Scale_1"]["cmul"] == {"layer": "Scale_1/cmul"}
