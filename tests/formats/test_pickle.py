import bz2
import collections
import contextlib
import gzip
import io
import json
import os
import pickle
import pickletools
import tracemalloc
import zipfile

import numpy as np
import pytest

from modelyard.errors import InvalidModel
from modelyard.formats.pickle import opcodes
from tests.support import exports, models
from tests.support.corpus import describe, inspect


class Calls:
    def __init__(self, function, *args):
        self.call = function, args

    def __reduce__(self):
        return self.call


def code(data, name="m.pkl"):
    return [each.partition(": ")[2] for each in describe({name: data}).code]


@pytest.mark.parametrize("protocol", range(6))
def test_code_is_listed_and_not_run(protocol, tmp_path):
    data = pickle.dumps({"a": [Calls(os.mkdir, str(tmp_path / "ran"))]}, protocol)
    assert code(data) == ["posix.mkdir"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", range(6))
def test_plain_values_are_no_code(protocol):
    cycle = []
    cycle.append(cycle)
    values = [cycle, {1}, frozenset("a"), b"\xff" * 2000, bytearray(3), "猫\ud800" * 900, 2**9000]
    values += [1.5, None, True, 1j, collections.OrderedDict(a=()), np.eye(2), np.float32(1)]
    assert code(pickle.dumps(values, protocol)) == []


@pytest.mark.parametrize(
    ("data", "names"),
    [
        (b"(S'x'\nios\ngetenv\n.", ["os.getenv"]),
        (b"\x80\x02cos\ngetenv\n0N.", ["os.getenv"]),
        (b"\x80\x04\x8c\x02os\x940\x8c\x05numpy0h\x00\x8c\x06getenv\x93.", ["os.getenv"]),
        (b"\x80\x04\x8c\x05numpy\x8c\x0edtype.__base__\x93.", ["numpy.dtype.__base__"]),
        (b"\x80\x02cnumpy\ndtype\n}b.", ["numpy.dtype.__setstate__"]),
        (b"\x80\x02\x82\x01.", ["copyreg.extension"]),
        (b"\x80\x02N.\x80\x02cos\ngetenv\n.", ["os.getenv"]),
    ],
    ids=["inst", "dropped", "memo", "attribute", "changed class", "extension", "second pickle"],
)
def test_every_way_to_import_is_seen(data, names):
    assert code(data) == names


def test_every_opcode_is_known():
    for opcode in pickletools.opcodes:
        walker = opcodes.Walker(memoryview(b"NN(NN" + opcode.code.encode("latin-1") + b"\0" * 9))
        with pytest.raises(InvalidModel) if opcode.name != "STOP" else contextlib.nullcontext():
            walker.load()
        assert walker.position > 5 or opcode.name == "NEXT_BUFFER", opcode.name


def test_code_inside_the_values_of_a_joblib_array_is_seen():
    hidden = b"cos\ngetenv\n."
    wrapper = {"shape": (len(hidden),), "dtype": np.dtype("u1"), "order": "C"}
    state = pickletools.optimize(pickle.dumps(wrapper, 2))[2:-1]
    crafted = b"\x80\x02cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81" + state + b"b" + hidden
    assert code(crafted + b".") == ["os.getenv"]


def test_settings_are_attributes_and_compression_changes_no_fingerprint():
    plain, packed = (
        inspect(f) for f in (models.CASES[f"pickle/joblib_{k}"].files for k in ("plain", "xz"))
    )
    assert plain.fingerprint == packed.fingerprint
    root = packed.description.layers[0]
    assert (root.type, root.attributes["C"]) == ("LogisticRegression", 2.0)
    steps = describe(models.CASES["pickle/pipeline"].files).layers[2:]
    assert [each.type for each in steps] == ["StandardScaler", "LogisticRegression"]


def test_what_is_no_array_still_changes_the_fingerprint():
    assert len({inspect({"m.pkl": pickle.dumps({"a": [n]})}).fingerprint for n in (1, 2)}) == 2


@pytest.mark.parametrize("protocol", [3, 5])
def test_arrays_in_any_order(protocol):
    arrays = {"f": np.arange(6.0).reshape(2, 3).T, "big": np.arange(3, dtype=">i4")}
    files = {"m.pkl": pickle.dumps(arrays, protocol)}
    np.testing.assert_equal(models.arrays(describe(files), files), arrays)


def test_a_stray_pickle_is_not_the_model():
    files = {
        "labels.pkl": pickle.dumps(["a"]),
        "deep/m.onnx": exports.classifier().SerializeToString(),
    }
    assert describe(files).format == "onnx"


def test_skops_lists_what_it_would_import():
    source, stream = zipfile.ZipFile(io.BytesIO(models.content("pickle/skops"))), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name == "schema.json":
                data = json.dumps(json.loads(data) | {"__module__": "ours", "__class__": "Model"})
            target.writestr(name, data)
    assert code(stream.getvalue(), "upload") == ["ours.Model"]


def test_objects_that_share_one_long_state_are_read_in_bounded_time():
    state = b"}q\0(" + b"X\1\0\0\0aN" * 100_000 + b"u0cargparse\nNamespace\nq\1"
    assert code(b"\x80\x02" + state + b"(" + b"h\1)\x81h\0b" * 20_000 + b"l.") == []


def test_limits(monkeypatch):
    with pytest.raises(InvalidModel, match="unpacks to over"):
        describe({"m.pkl": bz2.compress(pickle.dumps(bytes(17 << 20)))})
    assert code(gzip.compress(b"\x80\x02N" + b"\x85" * 100_000 + b".")) == []
    monkeypatch.setattr(opcodes, "MAX_OPCODES", 100)
    with pytest.raises(InvalidModel, match="over 100 opcodes"):
        describe({"m.pkl": pickle.dumps(list(range(200)))})


def frame(body):
    return b"\x95" + len(body).to_bytes(8, "little") + body


@pytest.mark.parametrize(
    "body", [frame(b"J\0\0\0") + b"\0.", frame(frame(b"N") + b"."), frame(b"N.N.")]
)
def test_frames_that_python_could_read_otherwise_are_refused(body):
    with pytest.raises(InvalidModel, match="does not keep to its frames"):
        code(b"\x80\x04" + body)


@pytest.mark.parametrize("protocol", [4, 5])
def test_values_may_lie_between_frames(protocol):
    assert code(pickle.dumps([bytes(100_000), *map(str, range(30_000))], protocol)) == []


def test_memo_entries_take_little_memory():
    tracemalloc.start()
    try:
        opcodes.Walker(memoryview(b"N" + b"\x94" * 50_000 + b".")).load()
        assert tracemalloc.get_traced_memory()[1] < 20 * 50_000
    finally:
        tracemalloc.stop()
