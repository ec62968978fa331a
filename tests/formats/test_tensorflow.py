"""TensorFlow's own formats, and TensorFlow Lite."""

import io
import zipfile

import pytest

from modelyard.domain.description import Port
from modelyard.errors import InvalidModel
from modelyard.formats.tensorflow import table
from tests.support import models
from tests.support.corpus import describe, inspect

SAVED = models.CASES["tensorflow/saved_model"].files
INDEX, DATA = "variables/variables.index", "variables/variables.data-00000-of-00001"


@pytest.mark.parametrize("name", ["tensorflow/saved_model", "tflite/float", "tflite/int8"])
def test_the_signature(name):
    model = describe(models.CASES[name].files)
    assert model.inputs == [Port("x", "float32", [None, 4])]
    assert model.outputs == [Port("scores", "float32", [None, 20])]
    assert model.parameter_count == 100


def test_functions_are_listed_without_their_serial_numbers():
    layers = {layer.path: layer for layer in describe(SAVED).layers}
    assert [edge.layer for edge in layers["__inference_serve/Relu"].inputs] == [
        "__inference_serve/add"
    ]


@pytest.mark.parametrize("path", [INDEX, DATA])
def test_every_flipped_bit_of_the_variables_is_refused(path):
    footer = 48 + 5 + 30 if path == INDEX else 0  # It and an empty block before it go unused.
    for at in range(len(SAVED[path]) - footer):
        data = bytearray(SAVED[path])
        data[at] ^= 1
        with pytest.raises(InvalidModel, match="variables"):
            describe(SAVED | {path: bytes(data)})


@pytest.mark.parametrize("path", [INDEX, DATA])
def test_a_missing_file_is_named(path):
    with pytest.raises(InvalidModel, match=f"{path} is missing"):
        describe({name: data for name, data in SAVED.items() if name != path})


def test_an_index_block_may_be_compressed():
    # By Snappy's description: a literal "xab", a copy of 4 from 2 back, and one of 3 from 7 back.
    packed = b"\x0a\x08xab\x01\x02\x0a\x07\x00\x01"
    data = memoryview(packed + table.checksum([packed]).to_bytes(4, "little"))
    assert table._block(data, 0, len(packed) - 1) == b"xabababxab"


def test_a_checkpoint_without_a_graph():
    model = describe({path: SAVED[path] for path in (INDEX, DATA)})
    assert (model.details["form"], model.parameter_count) == ("checkpoint", 100)


@pytest.mark.parametrize("name", ["float", "int8", "buffers_outside", "custom"])
def test_operators_are_those_of_the_interpreter(name):
    case = models.CASES[f"tflite/{name}"]
    assert [layer.type for layer in describe(case.files).layers[1:]] == case.expected["operators"]


def test_where_buffers_lie_changes_no_fingerprint():
    cases = (models.CASES[f"tflite/{name}"] for name in ("float", "buffers_outside"))
    assert len({inspect(case.files).fingerprint for case in cases}) == 1


def test_labels_after_the_model_must_be_whole():
    stream = io.BytesIO(models.content("tflite/float"))
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert describe({"m.tflite": stream.getvalue()}).parameter_count == 100
    with pytest.raises(InvalidModel, match="truncated"):
        describe({"m.tflite": stream.getvalue()[:-30]})


def test_a_saved_model_without_its_graph_is_no_checkpoint():
    with pytest.raises(InvalidModel, match=r"saved_model\.pb is missing"):
        describe({path: data for path, data in SAVED.items() if path != "saved_model.pb"})
